"""A table with more rows than it takes to choose a winner."""

import numpy as np
import pandas as pd

from churnflow.data.sampling import priorities

_USUAL_ROWS, _MOST_ROWS = 250_000, 1_000_000
# Of the second commonest class.
_WANTED_ROWS = 2_500
_LARGE_FACTOR = 4
_LEAST_OF_A_CLASS = 20


def search_rows(labels: pd.Series, asked: int | None) -> int | None:
    """How many rows the search trains on, and how many judge. None if the table is not large."""
    if len(labels) <= _LARGE_FACTOR * (asked or _USUAL_ROWS):
        return None
    share = labels.value_counts(normalize=True).head(2).min()
    size = asked or int(np.clip(_WANTED_ROWS / share, _USUAL_ROWS, _MOST_ROWS))
    return size if len(labels) > _LARGE_FACTOR * size else None


def sample_for_search(labels: np.ndarray, size: int, judges: np.ndarray) -> np.ndarray:
    """The positions of about `size` random rows, with some of every class, and of all the rows that `judges` masks."""
    chances = np.maximum(size / np.sum(~judges), _LEAST_OF_A_CLASS / np.bincount(labels, ~judges).clip(min=1))
    drawn = -np.expm1(-priorities(np.arange(len(labels)), seed=0))
    return np.flatnonzero(judges | (drawn < chances[labels]))
