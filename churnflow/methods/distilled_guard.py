"""The guard taught to one student, for those who can serve only one model."""

from pydantic import NonNegativeFloat

from churnflow.methods.base import Fraction, Lesson, Method, Rows
from churnflow.runtime.answers import log, one_hot, softmax


class DistilledGuard(Method):
    """The target is the expert's opinion, drawn toward the champion's logits and its label."""

    name = "distilled_guard"
    space = {"champion_share": (0.0, 0.3, 0.5, 0.7), "bonus": (0.0, 0.5)}
    needs_expert = True
    uses_experts = True

    champion_share: Fraction = 0.5
    bonus: NonNegativeFloat = 0.0

    def lesson(self, rows: Rows) -> Lesson:
        logits = (1 - self.champion_share) * log(rows.best_guess) + self.champion_share * log(rows.teacher)
        return Lesson(softmax(logits + self.bonus * one_hot(rows.champion, logits.shape[1])))
