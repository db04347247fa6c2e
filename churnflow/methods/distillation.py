"""Distillation (Jiang et al. 2021): mix the champion's probabilities into the labels."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from churnflow.methods.base import Fraction, Lesson, Method
from churnflow.methods.rows import Rows


class Distillation(Method):
    name = "distillation"
    space: ClassVar[Mapping[str, Sequence[Any]]] = {"teacher_weight": (0.2, 0.4, 0.6, 0.8, 0.9)}

    teacher_weight: Fraction = 0.5

    def lesson(self, rows: Rows) -> Lesson:
        weight = self.teacher_weight
        return Lesson(weight * rows.teacher + (1 - weight) * rows.one_hot, teacher_weights=weight)
