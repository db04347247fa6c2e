"""Folds: how a model that learns from every row is still judged on rows that it has not seen.

Each fold's models train without that fold's rows, and predict them. In time order they also train without any later
row. What is served is then a refit on all the rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from churnflow.data.fingerprints import mix

# What a row does for one fold's models. A row that is made from two others takes the larger of their roles.
TRAINS, STOPS, UNUSED = range(3)

USUAL_FOLDS = 3
# From this many new rows on, two folds are enough, and they need not hold them all.
_MANY_ROWS, _LEAST_JUDGING_FRACTION = 200_000, 0.3
# About this many rows are kept for early stopping, within these fractions of the table.
_STOPPING_ROWS, _STOPPING_FRACTIONS = 2_000, (0.02, 0.12)


@dataclass(frozen=True)
class Fold:
    """`roles` has one for each row that may train, and `held` the positions of its rows among those that judge."""

    roles: np.ndarray
    held: np.ndarray

    def with_roles(self, roles: np.ndarray) -> Self:
        return replace(self, roles=roles)


@dataclass(frozen=True)
class Folds:
    """The rows that judge, and how each gets its prediction.

    Attributes:
        judging: Their positions in the table.
        groups: A number for each. The winner that answers for a group is chosen on the other groups.
        forward: The folds are in time order, so the newest rows have trained in none of them.
    """

    judging: np.ndarray
    each: tuple[Fold, ...]
    groups: np.ndarray
    forward: bool = False


def uniform(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(11)) / 2.0**53


def cross_fitted(hashes: np.ndarray, is_new: np.ndarray, count: int, most: int | None = None) -> Folds:
    """Rows with the same hash share a fold. One fold holds a third of the new rows, or if fewer about `most`."""
    count, covered = _count_and_cover(count, int(is_new.sum()))
    covered = covered if count > 1 else 1 / USUAL_FOLDS
    if most is not None:
        # The fold's models must still learn from most of what is new.
        covered = min(most / is_new.sum(), covered)
    drawn = uniform(mix(hashes)) / covered
    numbers = np.where(is_new & (drawn < 1), (drawn * count).astype(int), -1)
    return _folds(hashes, numbers, [numbers == number for number in range(count)], forward=False)


def forward(moments: np.ndarray, hashes: np.ndarray, is_new: np.ndarray, count: int, fraction: float) -> Folds:
    """The new rows within the newest `fraction` of the table judge, in periods. Rows of one moment stay together."""
    recent = is_new & (moments >= np.quantile(moments, 1 - fraction, method="higher"))
    judges = (recent if recent.any() else is_new) & (moments > moments.min())
    count, ordered = _count_and_cover(count, int(judges.sum()))[0], np.sort(moments[judges])
    starts = np.unique(ordered[np.arange(count) * len(ordered) // count] if len(ordered) else ordered)
    numbers = np.where(judges, np.searchsorted(starts, moments, side="right") - 1, -1)
    return _folds(hashes, numbers, [moments >= start for start in starts], forward=True)


def _count_and_cover(count: int, new_rows: int) -> tuple[int, float]:
    if new_rows <= _MANY_ROWS:
        return count, 1.0
    return min(count, 2), max(_MANY_ROWS / new_rows, _LEAST_JUDGING_FRACTION)


def _folds(hashes: np.ndarray, numbers: np.ndarray, unused: list[np.ndarray], *, forward: bool) -> Folds:
    """`numbers` has each row's fold, or -1 if it does not judge. A fold with no rows is dropped."""
    judging, drawn = np.flatnonzero(numbers >= 0), uniform(mix(mix(hashes)))
    fraction, each = float(np.clip(_STOPPING_ROWS / len(hashes), *_STOPPING_FRACTIONS)), []
    for number, mask in enumerate(unused):
        # Each fold stops on other rows, so that every row trains in some fold.
        roles = np.where(mask, UNUSED, np.where((drawn + number * fraction) % 1 < fraction, STOPS, TRAINS))
        if len(held := np.flatnonzero(numbers[judging] == number)):
            each.append(Fold(roles.astype(np.uint8), held))
    groups = numbers[judging] if len(each) > 1 else (uniform(mix(mix(mix(hashes[judging])))) < 0.5).astype(int)
    return Folds(judging, tuple(each), groups, forward)
