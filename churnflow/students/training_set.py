"""A task's rows, encoded for one kind of student."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from churnflow.errors import InputError
from churnflow.methods import Lesson, Method, Rows
from churnflow.runtime.encoders import Encoder
from churnflow.runtime.nodes import Single
from churnflow.runtime.scorers import Scorer
from churnflow.runtime.values import Features
from churnflow.students.base import Student
from churnflow.students.task import Task


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """All that a trial needs in order to train students of one kind.

    Attributes:
        training, validation: The training and the selection rows. Their weights include the class weights.
        start: What `Student.start` returned, for warm starts.
        champion: The champion, where it reads the same encoding.
    """

    student: Student
    encoder: Encoder
    classes: tuple[Any, ...]
    training: Rows
    validation: Rows
    seed: int
    start: Any = None
    champion: Scorer | None = None

    @classmethod
    def of(cls, task: Task, student: Student, class_weights: np.ndarray | None = None) -> Self:
        encoder, champion = student.encoder(task.training.x, task.names, task.champion), task.champion
        if task.privacy:
            encoder = task.privacy.encoder(encoder, task.training.x)
        may_start = champion is not None and "warm_start" in student.supports
        same_rows = isinstance(champion, Single) and champion.encoder == encoder and champion.classes == task.classes

        def encoded(rows: Rows) -> Rows:
            weights = rows.weights if class_weights is None else rows.weights * class_weights[rows.labels]
            return replace(rows, x=encode(encoder, rows.x), weights=weights)

        return cls(
            student=student,
            encoder=encoder,
            classes=task.classes,
            training=encoded(task.training),
            validation=encoded(task.selection),
            seed=task.seed,
            start=student.start(champion, encoder, task.classes) if champion and may_start else None,
            champion=getattr(champion, "scorer", None) if same_rows else None,
        )

    def with_unlabelled(self, task: Task) -> Self:
        assert task.unlabelled is not None
        rows = replace(task.training, weights=self.training.weights)
        rows = rows.with_unlabelled(task.as_champion_labels(task.unlabelled))
        return replace(self, training=replace(rows, x=encode(self.encoder, rows.x)))


def encode(encoder: Encoder, features: Features) -> Any:
    try:
        encoded = encoder.encode(features)
    except ValueError as error:
        raise InputError(str(error)) from error
    return np.ascontiguousarray(encoded) if isinstance(encoded, np.ndarray) else encoded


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
    return replace(
        lesson,
        targets=np.asarray(lesson.targets, dtype=np.float32),
        weights=lesson.weights * rows.weights,
        logit_weights=lesson.logit_weights * rows.weights,
    )
