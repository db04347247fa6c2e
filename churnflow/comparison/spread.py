"""The sampling error of a figure that is no count, from each row's influence on it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from churnflow.comparison.estimates import Estimate
from churnflow.comparison.weighting import Weighting

_LEAST_FREEDOM = 4


class Spread(NamedTuple):
    """A value, its standard error, and the degrees of freedom behind that."""

    value: float
    error: float
    freedom: float = np.inf

    def at(self, level: float) -> Estimate:
        reach = self.error * float(special.stdtrit(self.freedom, 0.5 + level / 2))
        return Estimate(self.value, self.value - reach, self.value + reach)


def contributions(influence: np.ndarray, shares: np.ndarray | float, weighting: Weighting) -> np.ndarray:
    """Independent terms, one for each row or group, whose squares add up to the variance.

    For a histogram there is one more for each cell, since one of its rows stands for all.
    """
    terms = _of_sampling(influence, shares, weighting)
    if (merged := weighting.merged) is None:
        return terms
    if weighting.groups is None:
        terms = terms * np.sqrt(merged.concentration)
    # A cell's rows differ about as much as it does from the nearer of its neighbours.
    steps = np.abs(np.diff(influence[merged.order]))
    nearest = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps)) if len(steps) else 0.0
    return np.append(terms, (shares * merged.mixed)[merged.order] * nearest)


def _of_sampling(influence: np.ndarray, shares: np.ndarray | float, weighting: Weighting) -> np.ndarray:
    terms = influence * shares
    if weighting.groups is not None:
        terms = np.bincount(weighting.groups, terms)
        return terms * (len(terms) / max(len(terms) - 1, 1)) ** 0.5
    if (strata := weighting.strata) is None:
        return terms
    shares = np.broadcast_to(shares, len(terms))
    weight, rows = np.bincount(strata, shares), np.bincount(strata)
    # A stratum of one row shows no variance, so its row counts as a departure from the whole.
    means = np.where(rows > 1, np.bincount(strata, terms) / np.where(weight > 0, weight, 1), 0)
    return (terms - shares * means[strata]) * np.sqrt(rows / np.maximum(rows - 1, 1))[strata]


def cautious(value: float, terms: np.ndarray, step: float = 0.0) -> Spread:
    """When a few terms make up the variance, it is itself uncertain, and larger ones may have been missed.

    So the degrees of freedom are the effective number of terms, and one more like the largest is allowed for.
    """
    squares = terms * terms
    variance, fourth = float(squares.sum()), float(squares @ squares)
    freedom = min(max(2 * variance**2 / fourth, _LEAST_FREEDOM), max(len(terms) - 1, 1)) if fourth else np.inf
    return Spread(value, (variance + max(float(squares.max()), step**2)) ** 0.5, freedom)


def delong(value: float, influence: np.ndarray, actual: np.ndarray) -> Spread:
    """For a difference of ROC areas on plain rows (DeLong, DeLong and Clarke-Pearson 1988)."""
    positives = influence[actual]
    counts, of_positives = (len(positives), len(actual) - len(positives)), float(positives @ positives)
    if min(counts) < 2:
        return Spread(value, np.nan)
    squares = of_positives, max(float(influence @ influence) - of_positives, 0)
    variance = sum(total * count / (count - 1) for total, count in zip(squares, counts, strict=True))
    return Spread(value, variance**0.5 / len(actual))
