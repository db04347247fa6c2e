"""The guard taught to one student, for those who can serve only one model."""

from pydantic import NonNegativeFloat

from churnflow.methods.base import Fraction, Lesson, Method
from churnflow.methods.rows import Rows
from churnflow.runtime.predictions import log, one_hot, softmax


class DistilledGuard(Method):
    """The target is the ensemble's probabilities, drawn toward the champion's logits and its label."""

    name = "distilled_guard"
    space = {"champion_share": (0.2, 0.5, 0.7), "bonus": (0.0,)}
    prefers_warm_start = True
    learns_from_ensemble = True
    uses_ensemble = True

    champion_share: Fraction = 0.5
    bonus: NonNegativeFloat = 0.0

    def lesson(self, rows: Rows) -> Lesson:
        logits = (1 - self.champion_share) * log(rows.best_guess) + self.champion_share * log(rows.teacher)
        return Lesson(softmax(logits + self.bonus * one_hot(rows.champion, logits.shape[1])))
