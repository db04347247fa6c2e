"""Distillation (Jiang et al. 2021): mix the champion's probabilities into the labels."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from churnflow.methods.base import Fraction, Lesson, Method, Rows


class Distillation(Method):
    name = "distillation"
    space: ClassVar[Mapping[str, Sequence[Any]]] = {"teacher_weight": (0.2, 0.4, 0.6, 0.8, 0.9)}

    teacher_weight: Fraction = 0.5

    def lesson(self, rows: Rows) -> Lesson:
        share = self.teacher_weight
        return Lesson(share * rows.teacher + (1 - share) * rows.one_hot, teacher_share=share)
