"""Probability blending (Adam et al. 2023): serve a mix of the champion and the baseline."""

from collections.abc import Iterable

from churnflow.methods.base import Fraction, Method, Trained, Workshop
from churnflow.methods.folding import fold
from churnflow.runtime.nodes import Mixture, Pool


class Blend(Method):
    name = "blend"
    space = {"champion_share": (0.2, 0.35, 0.5, 0.65, 0.8)}
    trains = False

    champion_share: Fraction = 0.5

    def combine(self, workshop: Workshop) -> Iterable[Trained]:
        if workshop.room >= 2:
            models = fold(workshop, workshop.room - 1), workshop.students[0].node
            pool = Pool(models, (self.champion_share, 1 - self.champion_share))
            yield Trained(str(self), self, Mixture(workshop.classes, (pool,), workshop.threshold), dict(self), True)
