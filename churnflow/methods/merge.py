"""Merging: one booster that holds the champion's trees and a student's, each scaled by its share."""

from collections.abc import Iterable

from churnflow.methods.base import Candidate, CombineContext, Fraction, Lesson, Method
from churnflow.methods.rows import Rows


class Merge(Method):
    """Trains one student afresh on the ensemble's probabilities. The baseline is merged too."""

    name = "merge"
    needs = frozenset({"merging"})
    learns_from_ensemble = True
    uses_ensemble = True

    champion_shares: tuple[Fraction, ...] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.75)

    def lesson(self, rows: Rows) -> Lesson:
        return Lesson(rows.best_guess)

    def combine(self, context: CombineContext) -> Iterable[Candidate]:
        for student in context.students:
            if student is context.baseline or student.method.name == self.name:
                yield from context.toward_champion(student, self, self.champion_shares)

    def __str__(self) -> str:
        return "merge champion_share=0"
