"""A task's rows, encoded for one kind of student."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from churnflow.data.folds import STOPS, TRAINS, UNUSED, Fold
from churnflow.errors import InputError
from churnflow.methods import Lesson, Method, Rows
from churnflow.runtime.encoders import Encoder
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.scorers import Scorer
from churnflow.runtime.values import Features, take
from churnflow.students.base import Student
from churnflow.students.task import Task

# In place of a fold's number. It stops on the last fold's rows, if on any.
REFIT = -1


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """All that a trial needs in order to train students of one kind.

    Attributes:
        training, validation: The training and the selection rows. Their weights include the class weights.
        start: What `Student.start` returned, for warm starts.
        champion: The champion, where it reads the same encoding.
        folds: The task's. A student then trains on the set that `for_fold` gives.
        scored: The encoded rows to predict after training, if they are not the validation rows.
        is_encoded: False leaves the training rows as they are until a student trains, which spares a copy of them.
    """

    student: Student
    encoder: Encoder
    classes: tuple[Any, ...]
    training: Rows
    validation: Rows
    seed: int
    start: Any = None
    champion: Scorer | None = None
    folds: tuple[Fold, ...] = ()
    scored: Any = None
    is_encoded: bool = True

    @classmethod
    def of(
        cls, task: Task, student: Student, class_weights: np.ndarray | None = None, encode_like: Node | None = None
    ) -> Self:
        """The encoder builds on that of the model `encode_like`, by default the champion."""
        encoder, champion = student.encoder(task.training.x, task.names, encode_like or task.champion), task.champion
        if task.privacy:
            encoder = task.privacy.encoder(encoder, task.training.x)
        may_start = champion is not None and "warm_start" in student.supports
        same_rows = isinstance(champion, Single) and champion.encoder == encoder and champion.classes == task.classes

        def encoded(rows: Rows) -> Rows:
            return replace(weighted(rows, class_weights), x=encode(encoder, rows.x))

        training = encoded(task.training)
        start = student.start(champion, encoder, task.classes) if champion and may_start else None
        return cls(
            student=student,
            encoder=encoder,
            classes=task.classes,
            training=training,
            validation=encoded(task.selection),
            seed=task.seed,
            start=None if start is None else student.bounded(start, training.x),
            champion=getattr(champion, "scorer", None) if same_rows else None,
            folds=task.each_fold,
        )

    def for_fold(self, number: int, *, knows_length: bool = False) -> Self:
        """`REFIT` gives all the rows, but for some to stop on if a student needs them and `knows_length` is false."""
        fold, stops = self.folds[number], self.student.stops_early and not knows_length
        roles = np.where((fold.roles == STOPS) & (not stops), TRAINS, fold.roles)
        roles, held = (
            (np.where(roles == UNUSED, TRAINS, roles), fold.held[:0]) if number == REFIT else (roles, fold.held)
        )
        training, validation = (self.training.take(np.flatnonzero(roles == role)) for role in (TRAINS, STOPS))
        validation = validation if self.is_encoded else self._encoded(validation)
        return replace(self, training=training, validation=validation, scored=take(self.validation.x, held), folds=())

    def ready(self) -> Self:
        return self if self.is_encoded else replace(self, training=self._encoded(self.training), is_encoded=True)

    def _encoded(self, rows: Rows) -> Rows:
        return replace(rows, x=encode(self.encoder, rows.x))

    def with_unlabelled(self, task: Task) -> Self:
        assert task.unlabelled is not None
        rows = replace(task.training, weights=self.training.weights)
        rows = rows.with_unlabelled(task.as_champion_labels(task.unlabelled))
        folds = (np.pad(fold.roles, (0, len(task.unlabelled)), constant_values=TRAINS) for fold in self.folds)
        return replace(
            self,
            training=self._encoded(rows),
            folds=tuple(map(Fold.with_roles, self.folds, folds)),
            is_encoded=True,
        )


def weighted(rows: Rows, class_weights: np.ndarray | None) -> Rows:
    return rows if class_weights is None else replace(rows, weights=rows.weights * class_weights[rows.labels])


def encode(encoder: Encoder, features: Features) -> Any:
    try:
        encoded = encoder.encode(features)
    except ValueError as error:
        raise InputError(str(error)) from error
    return np.ascontiguousarray(encoded) if isinstance(encoded, np.ndarray) else encoded


def _new_classes_as_labelled(lesson: Lesson, rows: Rows) -> Lesson:
    """The champion can teach nothing about the rows of a class that it does not have."""
    if not (is_new := rows.teacher.max(axis=0, initial=0)[rows.labels] == 0).any():
        return lesson
    return replace(
        lesson,
        targets=np.where(is_new[:, None], rows.one_hot, lesson.targets),
        logit_weights=lesson.logit_weights * ~is_new,
        teacher_weights=lesson.teacher_weights * ~is_new,
    )


def lesson_for(method: Method, rows: Rows) -> Lesson:
    """The method's lesson, times the rows' weights. A row with no label is taught the champion's probabilities."""
    if rows.is_labelled is None or method.learns_from_ensemble:
        lesson = method.lesson(rows)
    else:
        known, mask = method.lesson(rows.labelled), rows.is_labelled

        def filled(values: np.ndarray | float, others: np.ndarray) -> np.ndarray:
            others[mask] = values
            return others

        lesson = Lesson(
            targets=filled(known.targets, rows.teacher.copy()),
            weights=filled(known.weights, np.ones(len(rows))),
            logit_weights=filled(known.logit_weights, np.zeros(len(rows))),
            teacher_weights=filled(known.teacher_weights, np.ones(len(rows))),
        )
    lesson = lesson if method.learns_from_ensemble else _new_classes_as_labelled(lesson, rows)
    return replace(
        lesson,
        targets=np.asarray(lesson.targets, dtype=np.float32),
        weights=lesson.weights * rows.weights,
        logit_weights=lesson.logit_weights * rows.weights,
    )
