"""The guard: leave the champion's answer only when the ensemble's evidence passes a threshold."""

from collections.abc import Iterable

import numpy as np
from pydantic import NonNegativeFloat

from churnflow.methods.base import Candidate, CombineContext, Method
from churnflow.runtime.nodes import Guarded, evidence_against, lead

_POINTS = 30


class Guard(Method):
    """`bonus` is added to the log probability of the champion's label. By default it is swept."""

    name = "guard"
    study_space = {"bonus": (0.0, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)}
    trains = False
    uses_ensemble = True

    bonus: NonNegativeFloat | None = None

    def combine(self, context: CombineContext) -> Iterable[Candidate]:
        if context.ensemble is None or context.max_models < 2:
            return
        champion, ensemble, costs = context.ensemble.champion, context.ensemble.servable, context.class_costs
        old, max_lead = context.predict(champion), context.ensemble.max_lead
        _, evidence = evidence_against(context.predict(ensemble).soft, old.labels, costs)
        evidence = evidence if max_lead is None else evidence[lead(old, costs) <= max_lead]
        for bonus in _sweep(evidence) if self.bonus is None else [self.bonus]:
            node = Guarded(context.classes, champion, ensemble, bonus, costs, context.threshold, max_lead)
            yield Candidate(f"guard bonus={bonus:.4g}", self, node, {"bonus": bonus}, from_champion=True)


def _sweep(evidence: np.ndarray) -> list[float]:
    """Bonuses that let through evenly spaced fractions of the ensemble's flips."""
    flips = evidence[evidence > 0]
    cuts = np.quantile(flips, np.arange(1, _POINTS) / _POINTS) if len(flips) else []
    return sorted({0.0, *(float(f"{cut:.4g}") for cut in cuts)})
