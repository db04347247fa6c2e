"""How the rows stand for production traffic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from churnflow.comparison.coding import factorize
from churnflow.errors import InputError, listing
from churnflow.runtime.values import key_of, positions


@dataclass(frozen=True)
class MergedWeights:
    """For rows that each stand for a cell of a histogram.

    Attributes:
        weights, counts: The sum of the weights of a cell's rows, and their number.
        concentration: The sum of their squares, over the square of their sum.
        mixed: Their scores differ, so that the row which stands for them is only a draw.
        order: The cells with alike ones next to each other.
        is_weighted: False if every row has the weight 1.
    """

    weights: np.ndarray
    counts: np.ndarray
    concentration: np.ndarray
    mixed: np.ndarray
    order: np.ndarray
    is_weighted: bool


@dataclass(frozen=True)
class Weighting:
    """Per row: its weight, stratum and group. None means that all rows are alike in that respect."""

    weights: np.ndarray | None = None
    strata: np.ndarray | None = None
    groups: np.ndarray | None = None
    merged: MergedWeights | None = None

    @property
    def is_weighted(self) -> bool:
        """Whether the rows of the data have unlike weights."""
        return self.merged.is_weighted or self.strata is not None if self.merged else self.weights is not None

    def take(self, rows: np.ndarray) -> "Weighting":
        """Strata and groups are numbered afresh, since some may have no rows left."""
        strata, groups = (
            None if own is None else np.unique(own[rows], return_inverse=True)[1] for own in (self.strata, self.groups)
        )
        return Weighting(None if self.weights is None else self.weights[rows], strata, groups)


def weigh(rows: int, sample_weight: Any, strata: Any, shares: Mapping[Any, Any] | None, groups: Any) -> Weighting:
    merged = sample_weight if isinstance(sample_weight, MergedWeights) else None
    sample_weight = merged.weights if merged else sample_weight
    for name, values in (("weights", sample_weight), ("strata", strata), ("groups", groups)):
        if values is not None and len(values) != rows:
            raise InputError(f"There are {rows:,} rows, but {len(values):,} {name}.")
    if (strata is None) != (shares is None):
        raise InputError("Strata and shares go together: each stratum needs its share of production.")
    weights = None if sample_weight is None else _numbers(sample_weight, "weights")
    codes = None
    if shares is not None:
        codes, weights = _stratify(strata, shares, weights)
    elif merged:
        weights = merged.weights
    elif weights is not None and weights.min() == weights.max():
        weights = None
    return Weighting(weights, codes, None if groups is None else factorize(groups, "groups").labels, merged)


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers: {error}.") from error
    if numbers.ndim != 1 or not numbers.size or not (numbers.min() >= 0 and 0 < numbers.max() < np.inf):
        raise InputError(f"The {what} must be finite and not negative, with none missing and some above zero.")
    return numbers / numbers.max()


def _stratify(strata: Any, shares: Mapping[Any, Any], weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if len({key_of(name) for name in shares}) < len(shares):
        raise InputError(f"The shares name a stratum twice: {listing(shares)}.")
    found = factorize(strata, "strata")
    where = positions(found.classes, shares)
    if (where < 0).any():
        unlisted = [name for name, position in zip(found.classes, where, strict=True) if position < 0]
        raise InputError(f"No share is given for the strata {listing(unlisted)}.")
    wanted = _numbers(list(shares.values()), "shares")
    total = sum(float(share) for share in shares.values())
    if min(abs(total - 1), abs(total / 100 - 1)) > 0.011:
        raise InputError(f"The shares must add up to 1 (or 100), but add up to {total:g}.")
    codes = where[found.labels]
    present = np.bincount(codes, weights, minlength=len(wanted))
    if empty := [name for name, share, size in zip(shares, wanted, present, strict=True) if share and not size]:
        raise InputError(f"The strata {listing(empty)} have a share of production but no rows to stand for it.")
    factor = np.divide(wanted, present, out=np.zeros_like(wanted), where=present > 0)[codes]
    return codes, factor if weights is None else factor * weights
