"""How a column differs from what a model learnt, and whether anyone could have meant that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from churnflow.data.columns import count_keys
from churnflow.data.profiles import Profile, digest, profile, sampled

LEAST_ROWS = 50
# So many rows of a kind were to be expected, and there are none.
_MISSED_ROWS = 10
_MANY_VALUES = 100
# Quartiles that all move by 8 times mean another unit, such as months for years. An outlier can move the others.
_QUARTILES, _UNIT_FACTOR, _UNIT_FACTOR_OF_TAILS, _NOTABLE_FACTOR = ("low", "middle", "high"), 8, 30, 3
_SAME_FACTOR = 1.6
_TAILS = "rms", "largest", "robust"


class Change(NamedTuple):
    """`words` follow the column's name, and quote no cell, since they go into the report."""

    words: str
    broken: bool


def change_in(column: pd.Series, before: Profile, *, whole: bool, newer: bool = False) -> Change | None:
    """The worst change, if there is any.

    Args:
        whole: These are all the rows. Fewer may well be of one month or one region.
        newer: These are just the rows that arrived since, in which new categories may replace the old.
    """
    if len(column) < LEAST_ROWS:
        return None
    now = profile(column)
    found = [*_gaps(before, now, len(column)), *_constant(before, now, len(column), whole)]
    if now.filled and before.categories:
        found += _categories(sampled(column), before, None if newer else 0.5 if whole else 0.9)
    elif now.kind and before.kind and now.kind != before.kind:
        found.append(Change(f"holds {now.kind}, and held {before.kind}", broken=True))
    else:
        found += _unit(before, now)
    return max(found, key=lambda change: change.broken, default=None)


def _gaps(before: Profile, now: Profile, rows: int) -> Iterator[Change]:
    if now.filled is None:
        return
    blank = f"is blank in {1 - now.filled:.0%} of the rows"
    if before.filled is None:
        if not now.filled:
            yield Change(blank, broken=True)
    elif (before.filled - now.filled) * rows >= _MISSED_ROWS:
        broken = now.filled < before.filled / 2 and (not now.filled or before.filled * rows >= LEAST_ROWS)
        if broken or now.filled < before.filled - 0.05:
            yield Change(f"{blank}, and was in {1 - before.filled:.0%}", broken)


def _constant(before: Profile, now: Profile, rows: int, whole: bool) -> Iterator[Change]:
    if now.distinct == 1 and (before.varied or 0) * (now.filled or 0) * rows >= _MISSED_ROWS:
        measured = before.kind == "numbers" and (before.distinct or 0) > _MANY_VALUES
        yield Change("has just one value, and had several", broken=whole or measured)


def _categories(column: pd.Series, before: Profile, most_unknown: float | None) -> Iterator[Change]:
    counts = count_keys(column).drop("").rename(digest)
    known = sum(before.categories.values())
    unknown = 1 - counts[counts.index.isin(before.categories)].sum() / counts.sum() / known
    gone = sum(fraction for key, fraction in before.categories.items() if key not in counts.index) / known
    # New categories beside the old ones are the world changing. In place of them, they are a new spelling.
    respelt = most_unknown is not None and unknown > most_unknown and gone >= 0.5 and len(counts) > 1
    if unknown > 0.1:
        yield Change(f"has unknown categories in {unknown:.0%} of the rows", respelt)


def _unit(before: Profile, now: Profile) -> Iterator[Change]:
    quartiles = [name for name in _QUARTILES if before.sizes.get(name) and now.sizes.get(name)]
    ratios = np.array([now.sizes[name] / before.sizes[name] for name in quartiles] or _tail_ratios(before, now))
    if not len(ratios) or not ((ratios > 1).all() or (ratios < 1).all()):
        return
    factors = np.maximum(ratios, 1 / ratios)
    if factors.min() >= _NOTABLE_FACTOR:
        words = f"has numbers about {np.median(factors):,.0f} times {'larger' if ratios[0] > 1 else 'smaller'}"
        below_splits = "split" in before.sizes and ratios[0] < 1
        broken = factors.min() >= (_UNIT_FACTOR if below_splits else _UNIT_FACTOR_OF_TAILS)
        if quartiles:
            # A unit moves all quartiles alike, and a count that grows with time does not.
            is_spread_out = len({before.sizes[name] for name in quartiles}) > 1
            broken = factors.min() >= _UNIT_FACTOR and factors.max() <= _SAME_FACTOR * factors.min() and is_spread_out
        yield Change(f"{words} than it had" + (", as in another unit" if broken else ""), bool(broken))


def _tail_ratios(before: Profile, now: Profile) -> list[float]:
    """For the measures that a model keeps, which one outlier on either side can move a thousandfold."""
    ratios = []
    for name in (name for name in _TAILS if before.sizes.get(name) and now.sizes.get(name)):
        grown = min(now.sizes[name], now.sizes["top"]) / before.sizes[name]
        # A booster's typical split shows where its rows were, whatever the largest of them was.
        shrunk = now.sizes[name] / (before.sizes.get("split", before.sizes[name]) or np.nan)
        ratios.append(grown if grown > 1 else shrunk if shrunk < 1 else 1.0)
    return ratios
