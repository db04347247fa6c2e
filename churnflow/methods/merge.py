"""Merging: one booster that holds the champion's trees and a student's, each scaled by its share."""

from collections.abc import Iterable

from churnflow.methods.base import Fraction, Lesson, Method, Rows, Trained, Workshop


class Merge(Method):
    """Trains one student afresh on the expert's opinion. The baseline is merged too."""

    name = "merge"
    needs = frozenset({"merging"})
    needs_expert = True
    uses_experts = True

    champion_shares: tuple[Fraction, ...] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.75)

    def lesson(self, rows: Rows) -> Lesson:
        return Lesson(rows.best_guess)

    def combine(self, workshop: Workshop) -> Iterable[Trained]:
        for student in workshop.students:
            if student.method.name in ("baseline", self.name):
                yield from workshop.toward_champion(student, self, self.champion_shares)

    def __str__(self) -> str:
        return "merge champion_share=0"
