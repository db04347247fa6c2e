"""A cohort of ReLU networks as one batch of matrix products.

The backward pass is written out: for networks this small, autograd's bookkeeping costs more than the sums.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from churnflow.runtime.scorers import Dense, Weights
from churnflow.students.base import Pupil
from churnflow.students.torch.step import Batch, logit_gradient

# Matrix kernels round differently at different addresses. Sizes in whole vectors give a student the
# same result wherever it stands in its cohort.
ROW_ALIGNMENT = 64
_ALIGNMENT = 16
_EVALUATION_ROWS = 1024


class Stacked:
    def __init__(self, widths: Sequence[int]) -> None:
        # Added units have no weights in or out, and so never gain any.
        padded = [widths[0], *(width + -width % _ALIGNMENT for width in widths[1:-1]), widths[-1]]
        self.real, self.shapes = _shapes(widths), _shapes(padded)
        self.sizes = [rows * columns for rows, columns in self.shapes.values()]

    def initial(self, pupils: Sequence[Pupil]) -> Tensor:
        rows = []
        for pupil in pupils:
            random, parts = np.random.default_rng(pupil.seed), []
            for name, shape in self.real.items():
                limit = self.real[name.replace("bias", "weight")][1] ** -0.5
                part = pupil.start[name].reshape(shape) if pupil.start else random.uniform(-limit, limit, shape)
                parts.append(np.pad(part, [(0, more) for more in np.subtract(self.shapes[name], shape)]).ravel())
            rows.append(np.concatenate([*parts, np.zeros(-sum(self.sizes) % ROW_ALIGNMENT)]))
        return torch.tensor(np.stack(rows), dtype=torch.float32)

    def bind(self, weights: Tensor, gradient: Tensor, live: list[int]) -> None:
        self.gradient, self.padding = gradient, gradient[:, sum(self.sizes) :].clone()
        parts = weights[:, : sum(self.sizes)].split(self.sizes, dim=1)
        self.parts = [part.unflatten(1, shape) for part, shape in zip(parts, self.shapes.values(), strict=True)]
        self.layers = list(zip(self.parts[::2], self.parts[1::2], strict=True))
        self.transposed = [weight.mT for weight, _ in self.layers]

    def _forward(self, x: Tensor) -> list[Tensor]:
        values = [x.T.expand(len(self.gradient), -1, -1)]
        for weight, bias in self.layers:
            values.append(torch.baddbmm(bias, weight, values[-1].relu_() if len(values) > 1 else values[-1]))
        return values

    def descend(self, batch: Batch, number: int) -> None:
        if short := -len(batch.x) % _ALIGNMENT:
            batch = Batch(*(_padded(part, short) for part in batch))
        *inputs, logits = self._forward(batch.x)
        error, slopes = logit_gradient(logits, batch.lessons, batch.teacher), [self.padding]
        for layer in reversed(range(len(inputs))):
            slopes += error.sum(dim=2), torch.bmm(error, inputs[layer].mT).flatten(1)
            if layer:
                error = torch.bmm(self.transposed[layer], error).mul_(inputs[layer].sign_())
        torch.cat(slopes[::-1], dim=1, out=self.gradient)

    def evaluate(self, x: Tensor) -> Tensor:
        device = self.gradient.device
        return torch.cat([self._forward(rows.to(device))[-1] for rows in x.split(_EVALUATION_ROWS)], dim=2).cpu()

    def weights_of(self, row: int) -> Weights:
        arrays = {
            name: part[row, :outputs, :inputs].cpu().numpy().copy()
            for (name, (outputs, inputs)), part in zip(self.real.items(), self.parts, strict=True)
        }
        return {name: array[:, 0] if name.endswith("bias") else array for name, array in arrays.items()}

    def scorer(self, weights: Weights) -> Dense:
        return Dense(weights)

    def can_be_captured(self, x: Tensor) -> bool:
        return True

    def buffers(self) -> list[Tensor]:
        return []


def _padded(rows: Tensor | None, count: int) -> Any:
    """Added rows are zeros, so they have no weight."""
    return None if rows is None else torch.cat([rows, rows.new_zeros(count, *rows.shape[1:])])


def _shapes(widths: Sequence[int]) -> dict[str, tuple[int, int]]:
    return {
        f"{layer}.{name}": shape
        for layer, (inputs, outputs) in enumerate(pairwise(widths))
        for name, shape in (("weight", (outputs, inputs)), ("bias", (outputs, 1)))
    }
