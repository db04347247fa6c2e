"""Probability blending (Adam et al. 2023): serve a mix of the champion and the baseline."""

from collections.abc import Iterable

from churnflow.methods.base import Candidate, CombineContext, Fraction, Method
from churnflow.runtime.nodes import Mixture, Pool


class Blend(Method):
    name = "blend"
    space = {"champion_share": (0.2, 0.35, 0.5, 0.65, 0.8)}
    trains = False
    holds_students = True

    champion_share: Fraction = 0.5

    def combine(self, context: CombineContext) -> Iterable[Candidate]:
        if context.max_models >= 2:
            models = context.champion_within(context.max_models - 1), context.baseline.node
            pool = Pool(models, (self.champion_share, 1 - self.champion_share))
            node = Mixture(context.classes, (pool,), context.threshold)
            yield Candidate(str(self), self, node, dict(self), from_champion=True)
