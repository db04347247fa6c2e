"""Choosing the winner on the selection rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.comparison import Comparison
from churnflow.comparison.coding import Coded
from churnflow.comparison.weighting import Weighting
from churnflow.methods import Trained, Workshop
from churnflow.promotion.policy import Policy
from churnflow.runtime.answers import Answers


@dataclass(frozen=True)
class Scored:
    """A candidate's figures on the selection rows. `expected` is `objective` with less of its noise."""

    trained: Trained
    objective: float
    expected: float
    accuracy: float
    churn: float
    bad_churn: float

    @property
    def models(self) -> int:
        return len(self.trained.node.members)

    @property
    def metrics(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("objective", "accuracy", "churn", "bad_churn", "models")}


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

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.labels)) if self.weighting.weights is None else self.weighting.weights

    def stakes(self, threshold: float | None, tilt: np.ndarray) -> tuple[float, ...]:
        """The cost of missing each class: the user's, or else what the champion's threshold implies.

        `tilt` holds the class weights that are already in the probabilities.
        """
        support = np.bincount(self.labels, self.weights, len(self.classes))
        stated = self.policy.goal.stakes(support, self.classes, self.positive)
        if stated is not None:
            return tuple((stated / tilt).tolist())
        return (1.0,) * len(self.classes) if threshold is None else (max(threshold, 1e-9), max(1 - threshold, 1e-9))

    def objective(self, answers: np.ndarray) -> float:
        score = self.policy.goal.measure(self.labels, answers, self.weights, self.classes, self.positive)[0]
        return 0.0 if np.isnan(score) else score

    def score(self, trained: Trained, answers: Answers) -> Scored:
        shares, right = self.weights / self.weights.sum(), answers.labels == self.labels
        flips = answers.labels != self.champion.labels
        bad = flips & (self.champion.labels == self.labels)
        objective = self.objective(answers.labels)
        return Scored(trained, objective, objective, float(shares @ right), float(shares @ flips), float(shares @ bad))

    def score_all(self, candidates: Sequence[Trained], workshop: Workshop) -> list[Scored]:
        return [self.score(trained, workshop.answers(trained.node)) for trained in candidates]

    def _target(self, scored: Sequence[Scored]) -> float:
        """Match the baseline, and keep a share of the best student's gain over the champion."""
        champion = self.objective(self.champion.labels)
        best = max(item.expected for item in scored if item.models == 1)
        return max(scored[0].expected, champion + self.gain_share * (best - champion))

    def losses(self, students: Sequence[Trained], workshop: Workshop) -> dict[str, float]:
        """One number per student for a sampler to lower: bad churn, and a steep price for falling short."""
        scored = self.score_all(students, workshop)
        target = self._target(scored)
        return {item.trained.name: item.bad_churn + 5 * max(0, target - item.expected) for item in scored}

    def choose(
        self,
        scored: Sequence[Scored],
        workshop: Workshop,
        allowed: Callable[[Scored], bool] = lambda item: True,
    ) -> Choice:
        """`scored` starts with the baseline."""
        target, champion = self._target(scored), self.objective(self.champion.labels)
        pool = [item for item in scored if allowed(item)]
        best = max(pool, key=lambda item: (item.expected, -item.bad_churn, -item.models))
        name = self.policy.objective.replace("_", " ")
        if self.max_bad_churn is not None:
            ranked = sorted(
                (item for item in pool if item.bad_churn <= self.max_bad_churn),
                key=lambda item: -item.expected,
            )
            shortfall = f"No candidate that beats the champion fits within {self.max_bad_churn:.2%} bad churn"
        else:
            ranked = sorted(
                (item for item in pool if item.expected >= target - 1e-12),
                key=lambda item: (item.bad_churn, item.models),
            )
            shortfall = (
                f"No candidate beat the champion while matching the baseline on {name} and passing the class rules"
            )
        for item in ranked:
            if item.expected > champion and self._passes(workshop.answers(item.trained.node)):
                return Choice(item)
        return Choice(best, f"{shortfall}, so the best on {name} is judged.")

    def _passes(self, answers: Answers) -> bool:
        comparison = Comparison(
            Coded(self.classes, self.labels, {"champion": self.champion, "candidate": answers}, self.positive),
            self.weighting,
        )
        within = self.max_bad_churn is None or comparison.estimate("bad_churn", level=0.9).upper <= self.max_bad_churn
        return within and self.policy.passes_class_rules(comparison)
