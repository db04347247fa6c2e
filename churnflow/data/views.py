"""Hashes of rows that outlast a new export: of rounded numbers, and of only some of the columns.

Stored models depend on these exact values: a change to a hash needs a new format and a migration.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import blocks, hash_features, mix, number_bits
from churnflow.runtime.values import as_keys, as_numbers, parse_numbers

_DECIMALS = 4, 3, 2, 1, 0
_SUBSETS = 8
_MOST_COLUMNS = 128
_SAMPLE_ROWS = 5_000


class View(NamedTuple):
    """Some feature columns, by position, with their numbers rounded to `decimals`. None leaves them as they are."""

    columns: tuple[int, ...]
    decimals: int | None = None


class _Cells:
    """One column, ready to be hashed. Letter case and runs of spaces make no difference."""

    def __init__(self, column: pd.Series) -> None:
        self.text = None
        if column.dtype.kind in "biufM":
            self.numbers = as_numbers(column)
            return
        codes, keys = as_keys(column)
        numbers, text = parse_numbers(keys), np.array([" ".join(key.casefold().split()) for key in keys], dtype=object)
        self.numbers = numbers[codes]
        self.text = np.where(np.isnan(numbers) & (text != ""), pd.util.hash_array(text, categorize=False), 0)[codes]

    def hashes(self, decimals: int | None = None, rows: slice = slice(None)) -> np.ndarray:
        with np.errstate(over="ignore"):
            bits = number_bits(self.numbers[rows] if decimals is None else self.numbers[rows].round(decimals))
        return bits if self.text is None else bits ^ self.text[rows]


def hash_cells(column: pd.Series) -> np.ndarray:
    return mix(_Cells(column).hashes())


def hash_labels(column: pd.Series) -> np.ndarray:
    codes, keys = as_keys(column)
    return pd.util.hash_array(np.array(keys, dtype=object), categorize=False).astype(np.uint32)[codes]


def hash_keys(column: pd.Series) -> np.ndarray:
    """Of ids or groups, whatever their letter case and leading zeros."""
    codes, keys = as_keys(column)
    plain = pd.Series(keys, dtype=object).str.casefold().str.replace(r"(?<!\d)0+(?=\d)", "", regex=True)
    return pd.util.hash_array(plain.to_numpy(dtype=object), categorize=False)[codes]


def _column(data: Dataset, names: Sequence[str], position: int) -> pd.Series:
    return data.column(names[position]) if data.array is None else pd.Series(data.array[:, position])


def _is_images(data: Dataset) -> bool:
    return data.array is not None and data.array.ndim > 2


def _width(data: Dataset, names: Sequence[str]) -> int:
    return len(names) if data.array is None else data.array.shape[1]


def hash_rows(data: Dataset, names: Sequence[str]) -> np.ndarray:
    """Of all of each row's features."""
    if _is_images(data):
        return hash_features(data.features, ())
    return hash_views(data, names, [View(tuple(range(_width(data, names))))])[0]


def hash_views(data: Dataset, names: Sequence[str], views: Sequence[View]) -> np.ndarray:
    """Views by rows. A row's hash is the sum of its cells', so each cell is hashed once for all views."""
    sums = np.zeros((len(views), len(data)), dtype=np.uint64)
    members = [set(view.columns) for view in views]
    for position in sorted(set().union(*members)):
        cells = _Cells(_column(data, names, position))
        own = [
            (view.decimals, total)
            for view, columns, total in zip(views, members, sums, strict=True)
            if position in columns
        ]
        for block in blocks(len(data)):
            hashed = {places: mix(cells.hashes(places, block) + np.uint64(position << 32)) for places in dict(own)}
            for places, total in own:
                total[block] += hashed[places]
    return sums


def choose_views(data: Dataset, names: Sequence[str]) -> list[View]:
    """A view for each usual rounding, and subsets such that any one column is missing from at least one.

    Each takes only as many columns as it needs to tell the rows apart, so that changes elsewhere do not touch it.
    """
    if _is_images(data):
        return []
    width, sample = _width(data, names), data.take(np.arange(0, len(data), 1 + len(data) // _SAMPLE_ROWS))
    cells = {at: _Cells(_column(sample, names, at)) for at in range(0, width, 1 + width // _MOST_COLUMNS)}
    bits = {decimals: {at: _bits(cells[at].hashes(decimals)) for at in cells} for decimals in (None, *_DECIMALS)}
    # Far more than chance needs, since columns that go together count twice.
    wanted = 2 * np.log2(len(data)) + 10

    def enough(order: Sequence[int], decimals: int | None) -> View:
        useful = [at for at in order if bits[decimals][at] > 0]
        count = np.searchsorted(np.cumsum([bits[decimals][at] for at in useful]), wanted) + 1
        return View(tuple(sorted(useful[:count])), decimals)

    def has_places(decimals: int) -> bool:
        return any((column.hashes(max(decimals - 1, 0)) != column.hashes()).any() for column in cells.values())

    views = [
        enough(sorted(cells, key=lambda at: -bits[places][at]), places) for places in filter(has_places, _DECIMALS)
    ]
    ranked, uses = sorted(cells, key=lambda at: -bits[None][at]), dict.fromkeys(cells, 0)
    for subset in range(min(_SUBSETS, len(ranked))):
        # Dealt out back and forth, so that no subset lacks two of the most telling columns.
        lacking = {subset, 2 * _SUBSETS - 1 - subset}
        order = sorted(
            (at for rank, at in enumerate(ranked) if rank % (2 * _SUBSETS) not in lacking), key=uses.__getitem__
        )
        views.append(enough(order, 2 if sum(bits[2][at] for at in order) >= np.log2(len(data)) + 7 else None))
        uses |= {at: uses[at] + 1 for at in views[-1].columns}
    return [view for view in dict.fromkeys(views) if view.columns]


def _bits(hashes: np.ndarray) -> float:
    """Minus the log of the chance that two rows have the same value."""
    fractions = np.unique(hashes, return_counts=True)[1] / len(hashes)
    return float(-np.log2(fractions @ fractions))
