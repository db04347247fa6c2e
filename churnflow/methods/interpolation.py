"""Weight interpolation (Schumann et al. 2024): a point between the champion and a warm-started student."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from churnflow.methods.base import Fraction, Method, Trained, Workshop


class Interpolation(Method):
    """Trains one warm-started student. Every other warm-started student in the search is used too."""

    name = "interpolation"
    needs = frozenset({"warm_start", "weights"})

    champion_shares: tuple[Fraction, ...] = (0.2, 0.4, 0.6, 0.8)

    def combine(self, workshop: Workshop) -> Iterable[Trained]:
        start = workshop.start
        for student in workshop.students:
            node: Any = student.node
            for share in self.champion_shares if start and student.from_champion else ():
                weights = {
                    name: (share * start[name] + (1 - share) * value).astype(value.dtype)
                    for name, value in node.scorer.weights.items()
                }
                between = replace(node, scorer=replace(node.scorer, weights=weights))
                params = {"champion_share": share, "of": student.name}
                yield Trained(f"interpolation champion_share={share} of {student.name}", self, between, params, True)

    def __str__(self) -> str:
        return "interpolation champion_share=0"
