"""Weight interpolation (Schumann et al. 2024): a point between the champion and a warm-started student."""

from collections.abc import Iterable

from churnflow.methods.base import Candidate, CombineContext, Fraction, Method


class Interpolation(Method):
    """Trains one warm-started student. Every other warm-started student in the search is used too."""

    name = "interpolation"
    needs = frozenset({"warm_start", "weights"})

    champion_shares: tuple[Fraction, ...] = (0.2, 0.4, 0.6, 0.8)

    def combine(self, context: CombineContext) -> Iterable[Candidate]:
        for student in context.students:
            if student.from_champion:
                yield from context.toward_champion(student, self, self.champion_shares)

    def __str__(self) -> str:
        return "interpolation champion_share=0"
