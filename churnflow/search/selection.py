"""Choosing the winner on the selection rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.comparison import Comparison
from churnflow.comparison.coding import Coded
from churnflow.comparison.weighting import Weighting
from churnflow.methods import Trained, Workshop
from churnflow.methods.expert import build_expert
from churnflow.promotion.policy import Policy
from churnflow.runtime.answers import Answers
from churnflow.search.scoring import Grader, Scored

# A pick exactly at the target would miss it on new rows half of the time, so it aims this many standard errors higher.
_HEADROOM_ERRORS = 0.5
# Bad churn climbs steeply near the best gain. Headroom ends at this share of it, or that share of the way there.
_CAP_OF_BEST, _CAP_OF_WAY = 0.8, 0.25
# Accuracy that comes nearly free is taken: eight points of it are worth one of bad churn.
_GAIN_PER_BAD_FLIP = 8
_PERIODS = 8


def _price(item: Scored) -> tuple[float, int]:
    return item.risk - item.gain / _GAIN_PER_BAD_FLIP, item.models


@dataclass(frozen=True)
class Choice:
    """`shortfall` says why no candidate qualified, and is None when the winner did."""

    winner: Scored
    shortfall: str | None = None


@dataclass(frozen=True)
class Selector:
    classes: tuple[Any, ...]
    labels: np.ndarray
    champion: Answers
    weighting: Weighting
    positive: int | None
    policy: Policy
    gain_share: float
    max_bad_churn: float | None = None
    times: np.ndarray | None = None

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.labels)) if self.weighting.weights is None else self.weighting.weights

    @cached_property
    def count(self) -> Grader:
        shares = self.weights / self.weights.sum()
        return Grader(self.policy.goal, self.classes, self.positive, self.labels, self.champion.labels, shares)

    def stakes(self, threshold: float | None, tilt: np.ndarray) -> tuple[float, ...]:
        """The cost of missing each class: the user's, or else what the champion's threshold implies.

        `tilt` holds the class weights that are already in the probabilities.
        """
        support = np.bincount(self.labels, self.weights, len(self.classes))
        stated = self.policy.goal.stakes(support, self.classes, self.positive)
        if stated is not None:
            return tuple((stated / tilt).tolist())
        return (1.0,) * len(self.classes) if threshold is None else (max(threshold, 1e-9), max(1 - threshold, 1e-9))

    def score_all(self, candidates: Sequence[Trained], workshop: Workshop) -> list[Scored]:
        grade = self.count
        if self.times is not None:
            edges = np.quantile(self.times, np.arange(1, _PERIODS) / _PERIODS)
            grade = replace(grade, periods=np.searchsorted(edges, self.times))
        # An expert that is the baseline alone would credit the baseline's own flips, and no other student's.
        elif sum(map(len, workshop.experts)) > 1:
            beliefs = workshop.answers(build_expert(workshop, unbounded=True)[1]).soft / workshop.tilt
            grade = replace(grade, beliefs=beliefs / beliefs.sum(axis=1, keepdims=True))
        return [grade(trained, workshop.answers(trained.node).labels) for trained in candidates]

    def _target(self, scored: Sequence[Scored], pool: Sequence[Scored]) -> float:
        """The gain that matches the baseline and keeps a share of the best student's."""
        least = max(scored[0].gain, self.gain_share * max(item.gain for item in scored if item.models == 1))
        best = max(item.gain for item in pool)
        cap = max(_CAP_OF_BEST * best, least + _CAP_OF_WAY * (best - least))
        return max(least, min(least + _HEADROOM_ERRORS * scored[0].error, cap))

    def losses(self, students: Sequence[Trained], workshop: Workshop) -> dict[str, float]:
        """One number per student for a sampler to lower: bad churn, and a steep price for falling short."""
        scored = self.score_all(students, workshop)
        target = self._target(scored, scored)
        return {item.trained.name: item.risk + 5 * max(0, target - item.gain) for item in scored}

    def choose(self, scored: Sequence[Scored], workshop: Workshop, *, single_model: bool = False) -> Choice:
        """`scored` starts with the baseline."""
        pool = [item for item in scored if item.models == 1 or not single_model]
        name = self.policy.objective.replace("_", " ")
        if self.max_bad_churn is None:
            target = self._target(scored, pool) - 1e-12
            ranked = sorted((item for item in pool if item.gain >= target), key=_price)
            shortfall = f"No candidate beat the champion, matched the baseline on {name} and passed the class rules"
        else:
            ranked = sorted(
                (item for item in pool if item.bad_churn <= self.max_bad_churn), key=lambda item: -item.gain
            )
            shortfall = f"No candidate that beats the champion fits within {self.max_bad_churn:.2%} bad churn"
        for item in ranked:
            if item.gain > 0 and self._passes(workshop.answers(item.trained.node)):
                return Choice(item)
        best = max(pool, key=lambda item: (item.gain, -item.risk, -item.models))
        return Choice(best, f"{shortfall}, so the best on {name} is judged.")

    def _passes(self, answers: Answers) -> bool:
        coded = Coded(self.classes, self.labels, {"champion": self.champion, "candidate": answers}, self.positive)
        comparison = Comparison(coded, self.weighting)
        # A budget is a promise about new rows, so it must leave room for the noise of these rows and of those.
        if self.max_bad_churn is not None and comparison.estimate("bad_churn", level=0.98).upper > self.max_bad_churn:
            return False
        return self.policy.passes_class_rules(comparison)
