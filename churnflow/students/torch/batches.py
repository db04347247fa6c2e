"""The batches that a cohort shares."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from churnflow.methods import Lesson
from churnflow.runtime.predictions import log
from churnflow.runtime.scorers import TorchProgram
from churnflow.runtime.values import is_on_disk
from churnflow.students.base import Cohort
from churnflow.students.torch.architectures import channels_first
from churnflow.students.torch.settings import TorchSettings
from churnflow.students.torch.step import Batch

_POOLED_BATCHES = 24


def pack(lessons: Sequence[Lesson], teacher: np.ndarray) -> tuple[Tensor, Tensor]:
    """The lessons and the champion's centred logits, as `Batch` holds them."""
    packed = np.empty((len(teacher), len(lessons), teacher.shape[1] + 2), dtype=np.float32)
    for student, lesson in enumerate(lessons):
        packed[:, student, :-2] = lesson.targets * np.reshape(lesson.weights, (-1, 1))
        packed[:, student, -2], packed[:, student, -1] = lesson.weights, lesson.logit_weights
    return torch.from_numpy(packed), _centred(torch.tensor(log(teacher), dtype=torch.float32))


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(dim=1, keepdim=True)


def is_ready(recipe: TorchSettings, x: Any) -> bool:
    """Whether the rows can be one tensor. Others are decoded or tokenized batch by batch."""
    return not (recipe.preprocesses or is_on_disk(x))


class Batches:
    """Every batch is full: the last of an epoch wraps around. Rows stay on the GPU when they fit."""

    def __init__(self, recipe: TorchSettings, cohort: Cohort) -> None:
        self.recipe, self.cohort, self.lengths = recipe, cohort, recipe.lengths(cohort.x)
        self.augments = recipe.augment and self.lengths is None and (cohort.x.ndim > 2 or recipe.preprocesses)
        self.size = min(recipe.batch_size, len(cohort.x))
        self.per_epoch = -(-len(cohort.x) // self.size)
        lessons = [pupil.lesson for pupil in cohort.pupils]
        packed, teacher = pack(lessons, cohort.training.teacher)
        ready = is_ready(recipe, cohort.x)
        fits = ready and cohort.device == "cuda"
        fits = fits and 3 * (cohort.x.nbytes + 2 * packed.nbytes) < torch.cuda.mem_get_info()[0]
        self.home = cohort.device if fits else "cpu"
        # Ray's shared arrays are read-only, and nothing here writes to them.
        with warnings.catch_warnings(action="ignore"):
            self.x = torch.from_numpy(np.ascontiguousarray(cohort.x)).to(self.home) if ready else None
        self.packed, self.teacher = packed.to(self.home), teacher.to(self.home)
        self.pulls = any(np.any(lesson.logit_weights) for lesson in lessons)
        follows = self.pulls or any(np.any(lesson.teacher_weights) for lesson in lessons)
        self.champion = None
        if self.augments and follows and isinstance(cohort.champion, TorchProgram):
            self.champion = cohort.champion.build(cohort.device)
            teacher_weights = [
                np.broadcast_to(lesson.teacher_weights * lesson.weights, len(cohort.x)) for lesson in lessons
            ]
            self.all_teacher_weights = torch.tensor(
                np.stack(teacher_weights, axis=1), dtype=torch.float32, device=self.home
            )

    def serve(self, live: list[int]) -> None:
        self.lessons = self.packed if len(live) == self.packed.shape[1] else self.packed[:, live]
        if self.champion is not None:
            self.teacher_weights = self.all_teacher_weights[:, live]

    def epoch(self, number: int) -> Iterator[Batch]:
        random, device = np.random.default_rng([self.cohort.seed, number]), self.cohort.device
        order = np.resize(random.permutation(len(self.cohort.x)), (self.per_epoch, self.size))
        order = order if self.lengths is None else random.permutation(_by_length(order, self.lengths))
        moves = torch.tensor(random.random((self.per_epoch, 3, self.size)), device=device) if self.augments else None
        for place, rows in enumerate(torch.tensor(order, device=self.home)):
            x = self.recipe.collate(self.cohort.x[order[place]]) if self.x is None else self.x.index_select(0, rows)
            x, lessons = x.to(device), self.lessons.index_select(0, rows).to(device)
            teacher = self.teacher.index_select(0, rows).to(device) if self.pulls or self.champion else None
            teacher_weights = None if self.champion is None else self.teacher_weights[rows].to(device)
            yield Batch(x, lessons, teacher, None if moves is None else moves[place], teacher_weights)

    def finish(self, batch: Batch) -> Batch:
        """Augment the images and ask the champion about them. It is part of the step, so that a graph holds it."""
        x = batch.x if batch.moves is None or not isinstance(batch.x, Tensor) else augment(batch.x, batch.moves)
        lessons, teacher = batch.lessons, batch.teacher
        if self.champion is not None and teacher is not None and batch.teacher_weights is not None:
            with torch.no_grad():
                fresh = _centred(self.champion(x))
            shift = batch.teacher_weights[:, :, None] * (fresh.softmax(dim=1) - teacher.softmax(dim=1))[:, None]
            lessons, teacher = lessons + torch.nn.functional.pad(shift, (0, 2)), fresh
        return Batch(x, lessons, teacher if self.pulls else None)


def _by_length(order: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Sorted only within a few batches, so that a batch is still a fair sample."""
    pools = (order[start : start + _POOLED_BATCHES].ravel() for start in range(0, len(order), _POOLED_BATCHES))
    return np.concatenate([pool[np.argsort(lengths[pool], kind="stable")] for pool in pools]).reshape(order.shape)


def augment(images: Tensor, draws: Tensor) -> Tensor:
    """Shift each image by up to an eighth of its size, repeating the edge, and mirror half of the colour ones."""
    first = channels_first(images.shape[1:])
    images = images.movedim(1, -1) if first else images
    lines = []
    for size, draw in zip(images.shape[1:3], draws, strict=False):
        shift = (draw * (2 * (size // 8) + 1)).long() - size // 8
        lines.append((torch.arange(size, device=images.device) + shift[:, None]).clamp(0, size - 1))
    # Grey images are mostly writing and scans, whose mirror image means something else.
    if images.shape[3:] == (3,):
        lines[1] = torch.where(draws[2, :, None] < 0.5, lines[1].flip(1), lines[1])
    moved = images[
        torch.arange(len(images), device=images.device)[:, None, None],
        lines[0][:, :, None],
        lines[1][:, None],
    ]
    return moved.movedim(-1, 1) if first else moved
