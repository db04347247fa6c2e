"""Choosing the winner on the selection rows. docs/methods.md gives the rule as formulas, with an example."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.comparison import Comparison
from churnflow.comparison.coding import Coded
from churnflow.comparison.objectives import GAINS, title_of
from churnflow.comparison.quality import QUALITIES
from churnflow.comparison.weighting import Weighting
from churnflow.methods import ScoreUse
from churnflow.promotion.policy import Policy
from churnflow.runtime.nodes import Node
from churnflow.runtime.predictions import Predictions
from churnflow.search.measures import AtCutoffs, OfLabels, OfOwnMetric, OfScores
from churnflow.search.scoring import Figures, Measure, Scored

# A pick exactly at the target would miss it on new rows half of the time, so it aims this many standard errors higher.
_HEADROOM_ERRORS = 0.25
# The baseline gains more from all the new rows than from a fold's, and a cautious winner keeps only part of that.
_HEADROOM_OF_GAIN = 0.4
# Bad churn climbs steeply near the best gain, so the headroom has a cap: the higher of these fractions of the best
# gain, and of the way to it.
_CAP_OF_BEST, _CAP_OF_WAY = 0.8, 0.5
# Accuracy that comes cheaply is taken: two points of it are worth one of bad churn, and bad churn within this fraction
# of the baseline's is free. That protects the winner's accuracy when the rows understate the baseline's gain.
_GAIN_PER_BAD_FLIP, _FREE_BAD_CHURN = 2, 0.2
# The same fraction for the movement of scores.
_FREE_MOVEMENT = 0.25
_PRICE_OF_SHORTFALL = 5
# With this much more gain, a candidate wins even though it is of a kind that is otherwise passed over.
_FAR_MORE_GAIN = 0.05
# The rehearsal's figures must describe the winner, so its churn is within this fraction of theirs.
_NEAR = 0.15
# A user who sets a tolerance wants few flips above all.
_GAIN_PER_BAD_FLIP_WITH_TOLERANCE, _FREE_BAD_CHURN_WITH_TOLERANCE = 8, 0.08
# Under drift one period's gains say little about the next one's, so matching the baseline's would chase noise. The
# winner need only come within so many standard errors of it, and a bad flip costs this much accuracy.
_SLACK_ERRORS_UNDER_DRIFT, _GAIN_PER_BAD_FLIP_UNDER_DRIFT = 1, 0.55


@dataclass(frozen=True)
class Choice:
    """`shortfall` says why no candidate qualified, and is None when the winner did."""

    winner: Scored
    shortfall: str | None = None


@dataclass(frozen=True, kw_only=True)
class Selector:
    """The selection rows, and what the user wants of the winner.

    Attributes:
        labels, champion, weighting, times: Of the selection rows.
        cutoffs, alert_rate: The options of those names.
        gain_share, tolerance, max_models: As in the settings.
        single_model: The winner must be one model, by the user's wish or because of the champion's flavor.
        networks_only: That flavor can hold a guard, but only one of networks.
        spares_rows: A guard may leave its ensemble unasked where the champion is sure.
        groups: Set where these rows also judge: each one's group in `Folds`.
        rows: The positions of these rows among all the selection rows, if they are only some.
    """

    classes: tuple[Any, ...]
    labels: np.ndarray
    champion: Predictions
    weighting: Weighting
    times: np.ndarray | None = None
    positive: int | None = None
    cutoffs: tuple[float, ...] = ()
    alert_rate: float | None = None
    policy: Policy
    gain_share: float
    tolerance: float | None = None
    max_models: int
    max_bad_churn: float | None = None
    single_model: bool = False
    networks_only: bool = False
    spares_rows: bool = True
    groups: np.ndarray | None = None
    rows: np.ndarray | None = None

    def only(self, rows: np.ndarray) -> "Selector":
        """The same wishes, on some of the rows."""
        return replace(
            self,
            labels=self.labels[rows],
            champion=self.champion.take(rows),
            weighting=self.weighting.take(rows),
            times=None if self.times is None else self.times[rows],
            groups=None,
            rows=rows,
        )

    def without(self, rows: np.ndarray) -> "Selector":
        return self.only(np.delete(np.arange(len(self.labels)), rows))

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.labels)) if self.weighting.weights is None else self.weighting.weights

    @property
    def score_use(self) -> ScoreUse | None:
        """None if only labels matter."""
        whole = self.policy.judges_scores
        return ScoreUse(self.cutoffs, self.positive, whole) if whole or self.cutoffs else None

    @cached_property
    def counter(self) -> Measure:
        """Gives plain counts."""
        return self.estimator(None)

    def estimator(self, beliefs: np.ndarray | None) -> Measure:
        """Gives the figures to choose by. `beliefs` are proportional to the ensemble's probabilities."""
        same: dict[str, Any] = {name: getattr(self, name) for name in ("classes", "positive", "labels", "champion")}
        same["weights"], policy = self.weights / self.weights.sum(), self.policy
        same["beliefs"] = None if beliefs is None else beliefs / beliefs.sum(axis=1, keepdims=True)
        usual: Measure = OfLabels(goal=policy.goal, **same)
        if self.cutoffs:
            usual = AtCutoffs(goal=policy.goal, cutoffs=self.cutoffs, **same)
        elif policy.judges_scores:
            quality = QUALITIES.get(policy.objective_name, QUALITIES["roc_auc"])
            usual = OfScores(quality=quality, alert_rate=self.alert_rate, **same)
        if (mine := policy.own_objective) is None:
            return usual
        return OfOwnMetric(metric=mine, weighting=self.weighting, usual=usual, **same)

    def class_costs(self, threshold: float | None, class_weights: np.ndarray) -> tuple[float, ...]:
        """The cost of missing each class: the user's, or else what the champion's threshold implies.

        The probabilities that these will multiply already reflect `class_weights`.
        """
        support = np.bincount(self.labels, self.weights, len(self.classes))
        stated = self.policy.goal.class_costs(support, self.classes, self.positive)
        if stated is not None:
            return tuple((stated / class_weights).tolist())
        return (1.0,) * len(self.classes) if threshold is None else (max(threshold, 1e-9), max(1 - threshold, 1e-9))

    def _target(self, baseline: Scored, others: Sequence[Scored], allowed: Sequence[Scored]) -> float:
        """The gain that the winner must reach."""
        # At cut-offs, a student gains by mere overconfidence, which is no mark for the others to meet.
        students = [baseline, *(item for item in others if item.models == 1 and not self.cutoffs)]
        best_student = max(item.figures.expected_gain for item in students)
        least = max(baseline.figures.expected_gain - (self.tolerance or 0), self.gain_share * best_student)
        if self.tolerance is not None:
            return least
        best = max(item.figures.expected_gain for item in allowed)
        if self.times is not None:
            slack = _SLACK_ERRORS_UNDER_DRIFT * baseline.figures.gain_error
            return min(best, max(baseline.figures.expected_gain - slack, self.gain_share * best_student))
        cap = max(_CAP_OF_BEST * best, least + _CAP_OF_WAY * (best - least))
        headroom = _HEADROOM_ERRORS * baseline.figures.gain_error
        headroom += _HEADROOM_OF_GAIN * max(baseline.figures.expected_gain, 0)
        return max(least, min(least + headroom, cap))

    def losses(self, baseline: Scored, students: Sequence[Scored]) -> dict[str, float]:
        """By student's name, a number for Optuna to lower: bad churn, plus a price for falling short of the target."""
        target = self._target(baseline, students, [baseline, *students])
        return {
            item.candidate.name: item.figures.expected_harm
            + _PRICE_OF_SHORTFALL * max(0, target - item.figures.expected_gain)
            for item in students
        }

    def choose(
        self,
        baseline: Scored,
        others: Sequence[Scored],
        predict: Callable[[Node], Predictions],
        *,
        single_model: bool,
        movement: float | None = None,
    ) -> Choice:
        """With `movement`, the winner's must be near that."""
        allowed = [baseline, *(item for item in others if item.models == 1 or not single_model)]
        allowed = _keeping_golden(allowed)
        allowed = [item for item in allowed if not _beats(baseline.figures, item.figures)] or allowed
        if self.policy.defaults and not self._coded().has_new_class:
            # Those rules reject any other. Gains that are not in points have no size that is surely large.
            far = _FAR_MORE_GAIN if self.policy.objective_name in GAINS else np.inf
            allowed = _preferring(allowed, lambda item: item.figures.movement <= baseline.figures.movement, far)
        if self.times is not None:
            # A model that starts afresh swings from one period to the next, so its lead in a few of them is luck.
            allowed = _preferring(
                allowed, lambda item: item.candidate.from_champion or item.candidate.method.uses_ensemble
            )
        allowed = allowed if movement is None else _near(movement, allowed)
        name = title_of(self.policy.judged_by(self.cutoffs))
        if self.max_bad_churn is None:
            target = self._target(baseline, others, allowed) - 1e-12
            reaching = (item for item in allowed if item.figures.expected_gain >= target)
            ranked = sorted(reaching, key=lambda item: self._price(item, baseline))
            shortfall = f"No candidate beat the champion, matched the baseline on {name} and passed the class rules"
        else:
            within = (item for item in allowed if item.figures.bad_churn <= self.max_bad_churn)
            ranked = sorted(within, key=lambda item: -item.figures.expected_gain)
            shortfall = f"No candidate that beats the champion fits within {self.max_bad_churn:.2%} bad churn"
        for item in ranked:
            if item.figures.expected_gain > 0 and self._passes(predict(item.candidate.node)):
                return Choice(item)
        if baseline.figures.golden_broken > allowed[0].figures.golden_broken:
            shortfall += " while keeping the golden cases"
        best = max(allowed, key=lambda item: (item.figures.expected_gain, -item.figures.expected_harm, -item.models))
        return Choice(best, f"{shortfall}, so the best on {name} is judged.")

    def _price(self, item: Scored, baseline: Scored) -> tuple[float, float, int]:
        of_scores = self.policy.judges_scores and not self.cutoffs
        rate = _GAIN_PER_BAD_FLIP if self.times is None else _GAIN_PER_BAD_FLIP_UNDER_DRIFT
        fraction = _FREE_MOVEMENT if of_scores else _FREE_BAD_CHURN
        if self.tolerance is not None:
            rate, fraction = _GAIN_PER_BAD_FLIP_WITH_TOLERANCE, _FREE_BAD_CHURN_WITH_TOLERANCE
        gain, harm = item.figures.expected_gain, item.figures.expected_harm
        charged = max(harm, fraction * baseline.figures.expected_harm)
        if of_scores or self.policy.own_objective:
            # Such a gain is in other units than the harm, so there is no rate at which to trade them.
            return charged, -gain, item.models
        return charged - gain / rate, harm, item.models

    def _coded(self, **others: Predictions) -> Coded:
        return Coded(self.classes, self.labels, {"champion": self.champion, **others}, self.positive)

    def _passes(self, predictions: Predictions) -> bool:
        coded = self._coded(candidate=predictions)
        comparison = Comparison(coded, self.weighting, cutoffs=self.cutoffs, alert_rate=self.alert_rate)
        # A budget is a promise about new rows, so it must allow for the noise of these rows and of those.
        if self.max_bad_churn is not None and comparison.estimate("bad_churn", level=0.98).upper > self.max_bad_churn:
            return False
        return self.policy.passes_class_rules(comparison)


def _keeping_golden(items: list[Scored]) -> list[Scored]:
    """Those that break the fewest golden cases. Changing nothing breaks none, so only those that gain set the mark."""
    fewest = min((item.figures.golden_broken for item in items if item.figures.expected_gain > 0), default=np.inf)
    return [item for item in items if item.figures.golden_broken <= fewest]


def _preferring(
    items: list[Scored], is_preferred: Callable[[Scored], bool], far: float = _FAR_MORE_GAIN
) -> list[Scored]:
    """The others stay only if they gain `far` more, as when the world has turned over."""
    preferred = list(filter(is_preferred, items))
    best, kept = (max((item.figures.expected_gain for item in some), default=0) for some in (items, preferred))
    return preferred if preferred and best - kept <= far else items


def _near(movement: float, items: Sequence[Scored]) -> list[Scored]:
    gaps = [abs(item.figures.movement - movement) for item in items]
    return [item for item, gap in zip(items, gaps, strict=True) if gap <= max(_NEAR * movement, min(gaps))]


def _beats(one: Figures, other: Figures) -> bool:
    """On both counts, as counted."""
    return one.gain > other.gain and one.harm < other.harm
