"""One training step for a whole cohort. Logits are laid out as students by classes by rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.optim.adam import adam

from churnflow.runtime.scorers import Scorer, Weights
from churnflow.students.base import Pupil
from churnflow.students.torch.capture import Work, capture
from churnflow.students.torch.settings import TorchSettings

_STEPS_BEFORE_CAPTURE = 3


class Batch(NamedTuple):
    """`lessons` is rows by students by (weighted targets, weight, logit weight). `teacher` holds centred logits.

    Until it is finished, a batch of images also has its random `moves`, and the champion's weight in each target.
    """

    x: Tensor
    lessons: Tensor
    teacher: Tensor | None
    moves: Tensor | None = None
    teacher_weights: Tensor | None = None


class Networks(Protocol):
    """A cohort's networks, whose trainable weights are the rows of one matrix."""

    def initial(self, pupils: Sequence[Pupil]) -> Tensor: ...
    def bind(self, weights: Tensor, gradient: Tensor, live: list[int]) -> None: ...
    def descend(self, batch: Batch, number: int) -> None:
        """Fill the bound gradient, by way of `logit_gradient`."""

    def can_be_captured(self, x: Tensor) -> bool: ...
    def evaluate(self, x: Any) -> Tensor: ...
    def weights_of(self, row: int) -> Weights: ...
    def scorer(self, weights: Weights) -> Scorer: ...
    def buffers(self) -> list[Tensor]:
        """What a step changes beside the weights, such as running means."""


def logit_gradient(logits: Tensor, lessons: Tensor, teacher: Tensor | None) -> Tensor:
    """The gradient of `losses` times the row count, which Adam does not notice."""
    lessons = lessons.permute(1, 2, 0)
    gradient = logits.softmax(dim=1).mul_(lessons[:, -2:-1]).sub_(lessons[:, :-2])
    if teacher is not None:
        gradient += (logits - logits.mean(dim=1, keepdim=True) - teacher.T) * lessons[:, -1:]
    return gradient


def losses(logits: Tensor, lesson: Tensor, teacher: Tensor) -> float:
    """One student's mean loss."""
    distance = (logits - logits.mean(dim=0) - teacher.T).square().sum(dim=0) / 2
    return float((lesson[:, -1] * distance - (lesson[:, :-2].T * logits.log_softmax(dim=0)).sum(dim=0)).mean())


@dataclass(frozen=True)
class State:
    """A row per student: its weights, Adam's two moments, and the running average of its weights."""

    weights: Tensor
    mean: Tensor
    square: Tensor
    average: Tensor

    @classmethod
    def begin(cls, weights: Tensor) -> "State":
        return cls(weights, torch.zeros_like(weights), torch.zeros_like(weights), weights.clone())

    def to(self, device: str) -> "State":
        return State(*(part.to(device) for part in vars(self).values()))

    def keep(self, rows: list[int]) -> "State":
        return State(*(part[rows] for part in vars(self).values()))


class Step:
    """On a GPU the first steps run as usual, and the rest replay a CUDA graph of one."""

    def __init__(
        self,
        recipe: TorchSettings,
        networks: Networks,
        state: State,
        live: list[int],
        per_epoch: int,
        finish: Callable[[Batch], Batch],
    ) -> None:
        self.recipe, self.networks, self.state, self.finish = recipe, networks, state, finish
        self.gradient = torch.zeros_like(state.weights)
        networks.bind(state.weights, self.gradient, live)
        self.horizon = min(max(per_epoch, 20), 500)
        self.count, self.rate, self.blend = (torch.zeros((), device=state.weights.device) for _ in range(3))
        self.until_capture = _STEPS_BEFORE_CAPTURE if state.weights.is_cuda and recipe.capture else -1
        self.replay: Work | None = None

    def __call__(self, batch: Batch, number: int, rate: float) -> None:
        self.count.fill_(number)
        self.rate.fill_(rate)
        self.blend.fill_(1 / min(number + 1, self.horizon))
        if self.until_capture == 0 and self.networks.can_be_captured(batch.x):
            self._capture(batch, number)
        self.until_capture -= 1
        if self.replay is None:
            self._descend(batch, number)
            return
        for fixed, part in zip(self.fixed, batch, strict=True):
            if fixed is not None and part is not None:
                fixed.copy_(part)
        self.replay()

    def _descend(self, batch: Batch, number: int) -> None:
        state = self.state
        self.networks.descend(self.finish(batch), number)
        adam(
            [state.weights], [self.gradient], [state.mean], [state.square], [], [self.count],
            fused=True, capturable=state.weights.is_cuda, decoupled_weight_decay=True, amsgrad=False, maximize=False,
            lr=self.rate, beta1=0.9, beta2=0.999, eps=1e-6, weight_decay=self.recipe.weight_decay,
        )  # fmt: skip
        if self.recipe.averaging:
            state.average.lerp_(state.weights, self.blend)

    def _capture(self, batch: Batch, number: int) -> None:
        self.fixed = Batch._make(None if part is None else part.clone() for part in batch)
        changed = [*vars(self.state).values(), self.gradient, self.count, *self.networks.buffers()]
        self.replay = capture(lambda: self._descend(self.fixed, number), changed)

    @contextmanager
    def served_weights(self) -> Iterator[None]:
        """Put the weights that would be served in place of those being trained."""
        training = self.state.weights.clone() if self.recipe.averaging else None
        if training is not None:
            self.state.weights.copy_(self.state.average)
        yield
        if training is not None:
            self.state.weights.copy_(training)
