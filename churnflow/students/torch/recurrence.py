"""The recurrence of many bidirectional LSTMs, as one Triton kernel for each pass.

cuDNN launches several tiny kernels for each word. Here one program takes a few texts through all their words, for one
student and direction. Tensors are students by words by texts by directions by units, and gates have four times the
units, in torch's order: input, forget, candidate, output.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# The fewest rows that a tensor core multiplies.
_TEXTS = tl.constexpr(16)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _place(words: tl.tensor, texts: tl.tensor) -> tl.tuple:
    """This program's rows at the first word that it reads, the way to the next word, and which of the rows exist."""
    student, direction = tl.program_id(0).to(tl.int64), tl.program_id(1)
    own = tl.program_id(2) * _TEXTS + tl.arange(0, _TEXTS)[:, None]
    rows = ((student * words + direction * (words - 1)) * texts + own) * 2 + direction
    return rows, (1 - 2 * direction) * texts * 2, own < texts


@triton.jit
def _matrices(weights: tl.tensor, units: tl.constexpr) -> tl.tuple:
    """Each gate's, as outputs by inputs."""
    size, line = units * units, tl.arange(0, units)
    first = weights + (tl.program_id(0) * 2 + tl.program_id(1)) * 4 * size + line[:, None] * units + line[None, :]
    return tl.load(first), tl.load(first + size), tl.load(first + 2 * size), tl.load(first + 3 * size)


@triton.jit
def _load_gates(first: tl.tensor, units: tl.constexpr, exist: tl.tensor) -> tl.tuple:
    return (
        tl.load(first, exist, 0).to(tl.float32),
        tl.load(first + units, exist, 0).to(tl.float32),
        tl.load(first + 2 * units, exist, 0).to(tl.float32),
        tl.load(first + 3 * units, exist, 0).to(tl.float32),
    )


@triton.jit
def _store_gates(first: tl.tensor, units: tl.constexpr, exist: tl.tensor, gates: tl.tuple) -> None:
    for gate in tl.static_range(4):
        tl.store(first + gate * units, gates[gate], exist)


@triton.jit
def _forward(
    inputs: tl.tensor, weights: tl.tensor, gates: tl.tensor, cells: tl.tensor, states: tl.tensor,
    words: tl.constexpr, texts: tl.constexpr, units: tl.constexpr,
) -> None:  # fmt: skip
    rows, onward, exist = _place(words, texts)
    w_i, w_f, w_g, w_o = _matrices(weights, units)
    line = tl.arange(0, units)[None, :]
    cell, state = tl.zeros((_TEXTS, units), tl.float32), tl.zeros((_TEXTS, units), w_i.dtype)
    for word in tl.range(words, num_stages=3):
        at = (rows + word * onward) * units
        i, f, g, o = _load_gates(inputs + 4 * at + line, units, exist)
        i, f = tl.sigmoid(tl.dot(state, w_i.T, i)), tl.sigmoid(tl.dot(state, w_f.T, f))
        g, o = _tanh(tl.dot(state, w_g.T, g)), tl.sigmoid(tl.dot(state, w_o.T, o))
        cell = f * cell + i * g
        state = (o * _tanh(cell)).to(w_i.dtype)
        _store_gates(gates + 4 * at + line, units, exist, (i, f, g, o))
        tl.store(cells + at + line, cell, exist)
        tl.store(states + at + line, state, exist)


@triton.jit
def _backward(
    d_states: tl.tensor, weights: tl.tensor, gates: tl.tensor, cells: tl.tensor, d_inputs: tl.tensor,
    words: tl.constexpr, texts: tl.constexpr, units: tl.constexpr,
) -> None:  # fmt: skip
    """`d_` is the gradient with respect to what it names."""
    rows, onward, exist = _place(words, texts)
    w_i, w_f, w_g, w_o = _matrices(weights, units)
    line = tl.arange(0, units)[None, :]
    d_cell, d_state = tl.zeros((_TEXTS, units), tl.float32), tl.zeros((_TEXTS, units), tl.float32)
    cell = tl.load(cells + (rows + (words - 1) * onward) * units + line, exist, 0)
    for done in tl.range(words, num_stages=3):
        word = words - 1 - done
        at = (rows + word * onward) * units
        i, f, g, o = _load_gates(gates + 4 * at + line, units, exist)
        earlier = tl.load(cells + at - onward * units + line, tl.where(word > 0, exist, False), 0)
        squashed = _tanh(cell)
        d_state += tl.load(d_states + at + line, exist, 0)
        d_cell += d_state * o * (1 - squashed * squashed)
        d_i, d_f = (d_cell * g * i * (1 - i)).to(w_i.dtype), (d_cell * earlier * f * (1 - f)).to(w_i.dtype)
        d_g, d_o = (d_cell * i * (1 - g * g)).to(w_i.dtype), (d_state * squashed * o * (1 - o)).to(w_i.dtype)
        _store_gates(d_inputs + 4 * at + line, units, exist, (d_i, d_f, d_g, d_o))
        d_state = tl.dot(d_o, w_o, tl.dot(d_g, w_g, tl.dot(d_f, w_f, tl.dot(d_i, w_i))))
        d_cell, cell = d_cell * f, earlier


def _launch(kernel: Any, *tensors: Tensor) -> None:
    students, words, texts, directions, units = tensors[3].shape
    kernel[students, directions, triton.cdiv(texts, _TEXTS.value)](*tensors, words, texts, units, enable_fp_fusion=True)


class Recurrence(torch.autograd.Function):
    """From the inputs' part of every gate, and weights as students by directions by gates by units, to the states."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor) -> Tensor:
        inputs, weights, shape = inputs.contiguous(), weights.contiguous(), (*inputs.shape[:-1], weights.shape[-1])
        gates, states = torch.empty_like(inputs), inputs.new_empty(shape)
        cells = inputs.new_empty(shape, dtype=torch.float32)
        _launch(_forward, inputs, weights, gates, cells, states)
        context.save_for_backward(weights, gates, cells, states)
        return states

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, Tensor]:
        weights, gates, cells, states = context.saved_tensors
        _launch(_backward, d_states.contiguous(), weights, gates, cells, d_inputs := torch.empty_like(gates))
        # A word's gates have read the state of the word before it, or in the other direction of the word after it.
        pairs = (d_inputs[:, 1:, :, 0], states[:, :-1, :, 0]), (d_inputs[:, :-1, :, 1], states[:, 1:, :, 1])
        return d_inputs, torch.stack([d_own.flatten(1, 2).mT @ read.flatten(1, 2) for d_own, read in pairs], dim=1)
