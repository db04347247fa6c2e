"""Hashes by which a row is recognised in another file.

Stored models depend on these exact values: a change here needs a new format and a migration.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from churnflow.runtime.values import Features, as_keys, as_numbers, is_nested, is_on_disk, parse_numbers, select

# Copies of one row stay together up to this many. Further ones count as rows of their own.
COPIES_KEPT_TOGETHER = 32
_BLOCK_ROWS = 32_768


def blocks(rows: int) -> list[slice]:
    """Hashing takes a dozen passes, which are several times quicker on rows that stay in the CPU's cache."""
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS)]


def mix(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for part in (values[block] for block in blocks(len(values))):
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            part ^= part >> np.uint64(shift)
            part *= np.uint64(factor)
        part ^= part >> np.uint64(31)
    return values


def number_bits(numbers: np.ndarray) -> np.ndarray:
    # Single precision, since a float32 column comes back from text as a slightly different float64.
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32) + np.float32(0)
    return np.where(np.isnan(single), np.uint32(0x7FC00000), single.view(np.uint32)).astype(np.uint64)


def _column_bits(column: pd.Series, exact: bool) -> np.ndarray:
    if is_nested(column):
        return _digests([_as_text(value) for value in column])
    codes, keys = as_keys(column)
    text = np.array(keys, dtype=object)
    hashed = pd.util.hash_array(text, categorize=False)
    if exact:
        return hashed[codes]
    numbers = parse_numbers(keys)
    return np.where(np.isnan(numbers) & (text != ""), hashed, number_bits(numbers))[codes]


def _as_text(cell: object) -> np.ndarray:
    try:
        return np.asarray(cell).astype(str)
    except ValueError:  # Lists of unequal lengths, or bytes that are no text.
        return np.array(repr(cell))


def _digests(rows: Iterable[np.ndarray]) -> np.ndarray:
    digests = b"".join(hashlib.sha256(row.tobytes()).digest()[:8] for row in rows)
    return np.frombuffer(digests, dtype="<u8").astype(np.uint64)


def hash_columns(columns: Sequence[pd.Series], rows: int, *, exact: bool) -> np.ndarray:
    """`exact` tells every distinct value apart, as ids need. Otherwise near-equal numbers agree."""
    hashes = np.zeros(rows, dtype=np.uint64)
    for column in columns:
        is_number = column.dtype.kind in "biufM" and not exact
        values = as_numbers(column) if is_number else _column_bits(column, exact)
        for block in blocks(rows):
            hashes[block] = mix(hashes[block] ^ (number_bits(values[block]) if is_number else values[block]))
    return hashes


def hash_features(features: Features, names: Sequence[str]) -> np.ndarray:
    if is_on_disk(features):
        return cast(Any, features).hashes
    if features.ndim > 2:
        return _digests(row if row.dtype == np.uint8 else row.astype("<f4") for row in features)
    names = names or [str(position) for position in range(features.shape[1])]
    return hash_columns(select(features, names), len(features), exact=False)


def number_copies(hashes: np.ndarray) -> np.ndarray:
    """0 for the first row with each hash, 1 for the second, and so on."""
    # Sorting is many times quicker than grouping, and usually leaves few rows to group.
    ordered, numbers = np.sort(hashes), np.zeros(len(hashes), dtype=np.intp)
    rows = np.flatnonzero(pd.Series(hashes).isin(ordered[1:][ordered[1:] == ordered[:-1]]))
    numbers[rows] = pd.Series(rows).groupby(hashes[rows], sort=False).cumcount()
    return numbers


def spread_copies(hashes: np.ndarray, labels: pd.Series) -> np.ndarray:
    """Give late copies of a much-repeated row hashes of their own.

    Copies are numbered within their label, so the result does not depend on the order of rows.
    """
    labelled = mix(hashes ^ _column_bits(labels, exact=True))
    copy = number_copies(labelled).astype(np.uint64)
    return np.where(copy < COPIES_KEPT_TOGETHER, hashes, mix(labelled + copy))
