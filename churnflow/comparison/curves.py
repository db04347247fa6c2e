"""What scores add to labels: ROC and PR curves, calibration, and the effect of a threshold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from churnflow.comparison.estimates import divide

_BINS = 10


@dataclass(frozen=True)
class Ranking:
    """Rows from the highest score down, cut after each distinct score."""

    order: np.ndarray
    cuts: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> "Ranking":
        order = np.argsort(-scores)
        ranked = scores[order]
        cuts = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
        return cls(order, cuts, ranked[cuts])

    def flagged(self, values: np.ndarray) -> np.ndarray:
        """The sum over the rows at or above each threshold."""
        return values[self.order].cumsum()[self.cuts]


@dataclass(frozen=True)
class Curve:
    """Weight of the positive and of the negative rows that each threshold flags."""

    ranking: Ranking
    hits: np.ndarray
    false_alarms: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, actual: np.ndarray, weights: np.ndarray) -> "Curve":
        ranking = Ranking.of(scores)
        return cls(ranking, ranking.flagged(weights * actual), ranking.flagged(weights * ~actual))

    @property
    def recall(self) -> np.ndarray:
        return self.hits / (self.hits[-1] or np.nan)

    @property
    def false_positive_rate(self) -> np.ndarray:
        return self.false_alarms / (self.false_alarms[-1] or np.nan)

    @property
    def precision(self) -> np.ndarray:
        flagged = self.hits + self.false_alarms
        return np.divide(self.hits, flagged, out=np.ones_like(flagged), where=flagged > 0)

    @property
    def roc_auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_positive_rate)))

    @property
    def pr_auc(self) -> float:
        """Average precision."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def calibration(scores: np.ndarray, actual: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Per tenth of the score range: its share of rows, its mean score and how often that came true."""
    bins = np.minimum((scores * _BINS).astype(np.intp), _BINS - 1)
    weight, stated, observed = (np.bincount(bins, weights * values, _BINS) for values in (1, scores, actual))
    used = weight > 0
    columns = {"share": weight / weight.sum(), "score": stated, "observed": observed}
    table = pd.DataFrame(columns)[used]
    return table.assign(score=table.score / weight[used], observed=table.observed / weight[used])


def threshold_sweep(curve: Curve, actual: np.ndarray, champion_says: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """The candidate at each of its thresholds, as the positive class against the rest."""
    shares = weights / weights.sum()
    right = champion_says == actual
    flagged = curve.ranking.flagged
    return pd.DataFrame(
        {
            "threshold": curve.ranking.thresholds,
            "recall": curve.recall,
            "precision": curve.precision,
            "accuracy": shares @ ~actual + (curve.hits - curve.false_alarms) / weights.sum(),
            "churn": shares @ champion_says + flagged(np.where(champion_says, -shares, shares)),
            "bad_churn": shares @ (right & actual) + flagged(right * np.where(actual, -shares, shares)),
        }
    ).clip(lower=0)


def notable_thresholds(
    sweep: pd.DataFrame, actual: np.ndarray, champion_says: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    recall = divide(weights @ (actual & champion_says), weights @ actual)
    matching = sweep.threshold[sweep.recall >= recall - 1e-12]
    return {
        "threshold_matching_recall": float(matching.iloc[0]) if len(matching) else np.nan,
        "threshold_least_bad_churn": float(sweep.threshold.iloc[sweep.bad_churn.round(12).argmin()]),
    }
