"""Recording a training step as a CUDA graph, and making sure that replaying it does what the step does."""

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Sums in bfloat16, or in another order, differ by far less. A frozen or missing operation differs by far more.
_TOLERANCE = 0.05

Work = Callable[[], None]


def capture(step: Work, tensors: Sequence[Tensor]) -> Work | None:
    """A replay of the step, or None if it must run as usual. `tensors` are all that it changes; they are put back."""
    try:
        # A step that waits for the GPU cannot be captured, and is better found out before a capture begins.
        with _waiting_raises():
            expected = changes(step, tensors)
        graph = _record(step)
    except RuntimeError as error:
        # Ending a broken capture raises again, over the cause.
        if memory := next((found for found in _chain(error) if isinstance(found, torch.OutOfMemoryError)), None):
            raise memory from None
        torch.cuda.synchronize()
        return None
    return graph.replay if agree(expected, changes(graph.replay, tensors)) else None


def changes(work: Work, tensors: Sequence[Tensor]) -> list[Tensor]:
    """What the work adds to each tensor. They, and the random numbers, are then put back."""
    before = [tensor.clone() for tensor in tensors]
    try:
        with torch.random.fork_rng(devices=[tensors[0].device] if tensors[0].is_cuda else []):
            work()
        return [tensor.float() - old.float() for tensor, old in zip(tensors, before, strict=True)]
    finally:
        for tensor, old in zip(tensors, before, strict=True):
            tensor.copy_(old)


def agree(expected: Sequence[Tensor], found: Sequence[Tensor]) -> bool:
    # A student that has diverged is dropped after the epoch.
    pairs = (
        (first.nan_to_num(0, 0, 0), second.nan_to_num(0, 0, 0)) for first, second in zip(expected, found, strict=True)
    )
    return all(bool((first - second).norm() <= _TOLERANCE * first.norm()) for first, second in pairs)


def _record(step: Work) -> torch.cuda.CUDAGraph:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    unused = generator.clone_state()
    try:
        with torch.cuda.graph(graph):
            step()
    except RuntimeError:
        # A broken capture leaves its own stream current, and the generator in capture mode.
        torch.cuda.set_stream(stream)
        generator.graphsafe_set_state(unused)
        raise
    return graph


@contextmanager
def _waiting_raises() -> Iterator[None]:
    mode = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


def keeps_state_in_python(module: nn.Module, x: Tensor) -> bool:
    """Whether a forward pass draws random numbers or counts steps off the GPU, which a graph would freeze."""
    before = _python_state(module, x)
    with torch.no_grad():
        module(x)
    return _python_state(module, x) != before


def _python_state(module: nn.Module, x: Tensor) -> list[bytes]:
    own = set(vars(nn.Module()))
    values: list[Any] = [
        random.getstate(),
        np.random.get_state(),
        torch.get_rng_state().tolist() if x.is_cuda else None,
    ]
    for part in module.modules():
        # A recurrent layer rearranges its weights by itself.
        values += [value for name, value in vars(part).items() if name not in own and "_flat_weight" not in name]
    states = []
    for value in values:
        with suppress(Exception):  # A function, say, which holds no state.
            states.append(pickle.dumps(value.tolist() if isinstance(value, Tensor) else value))
    return states
