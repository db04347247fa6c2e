"""Focal distillation (Yan et al. 2021): match the champion's logits, above all where it is right."""

from pydantic import NonNegativeFloat

from churnflow.methods.base import Lesson, Method
from churnflow.methods.rows import Rows


class Focal(Method):
    name = "focal"
    space = {"strength": (0.003, 0.03, 0.3)}
    needs = frozenset({"logit_distance"})

    strength: NonNegativeFloat = 0.03
    focus: NonNegativeFloat = 5.0

    def lesson(self, rows: Rows) -> Lesson:
        return Lesson(rows.one_hot, logit_weights=self.strength * (1 + self.focus * rows.champion_right))
