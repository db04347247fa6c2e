"""The guard: leave the champion's answer only when an expert's evidence passes a threshold."""

from collections.abc import Iterable

import numpy as np
from pydantic import NonNegativeFloat

from churnflow.methods.base import Method, Trained, Workshop
from churnflow.methods.expert import build_expert
from churnflow.runtime.nodes import Guarded, challenge

_POINTS = 40


class Guard(Method):
    """`bonus` is added to the log probability of the champion's label. By default it is swept."""

    name = "guard"
    trains = False
    uses_experts = True

    bonus: NonNegativeFloat | None = None

    def combine(self, workshop: Workshop) -> Iterable[Trained]:
        if workshop.room < 2:
            return
        champion, expert = build_expert(workshop)
        _, evidence = challenge(workshop.answers(expert).soft, workshop.answers(champion).labels, workshop.stakes)
        for bonus in _sweep(evidence) if self.bonus is None else [self.bonus]:
            node = Guarded(workshop.classes, champion, expert, bonus, workshop.stakes, workshop.threshold)
            yield Trained(f"guard bonus={bonus:.4g}", self, node, {"bonus": bonus}, from_champion=True)


def _sweep(evidence: np.ndarray) -> list[float]:
    """Bonuses that let through evenly spaced shares of the expert's flips."""
    flips = evidence[evidence > 0]
    cuts = np.quantile(flips, np.arange(1, _POINTS) / _POINTS) if len(flips) else []
    return sorted({0.0, *(float(f"{cut:.4g}") for cut in cuts)})
