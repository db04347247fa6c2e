"""Which columns a booster took as pandas categories. LightGBM keeps their values, but not their columns' names."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.runtime.values import as_keys, key_of


def match_columns(
    lists: Sequence[Sequence[Any]],
    marked: Collection[int],
    ranges: Sequence[str],
    columns: Sequence[str],
    data: Dataset,
) -> dict[str, tuple[Any, ...]]:
    """Give each list of categories its column.

    Args:
        lists: In the order of their columns.
        marked: The positions that the booster splits as categories. Ordered categories are not among them.
        ranges: Each column's entry in the model's `feature_infos`.
    """
    samples = [data.cells(name)[:10_000] if data.has([name]) else pd.Series([]) for name in columns]
    keys = [set(as_keys(sample)[1]) - {""} for sample in samples]
    is_text = [data.has([name]) and data.column(name).dtype.kind == "O" for name in columns]
    learnt = [set(map(key_of, values)) for values in lists]

    def fit(position: int, number: int) -> float:
        alike = len(keys[position] & learnt[number]) / (len(keys[position] | learnt[number]) or 1)
        has_its_codes = ranges[position] == f"[0:{len(lists[number]) - 1}]"
        return 4 * (position in marked) + 2 * alike + has_its_codes + is_text[position]

    # Dynamic programming: best[n] is the best way to place the first n lists among the columns so far.
    best: list[tuple[float, tuple[int, ...]]] = [(0, ()), *[(-np.inf, ())] * len(lists)]
    for position in range(len(columns)):
        for count in range(min(position + 1, len(lists)), 0, -1):
            score, places = best[count - 1]
            best[count] = max(best[count], (score + fit(position, count - 1), (*places, position)))
    return {columns[position]: tuple(values) for position, values in zip(best[-1][1], lists, strict=False)}
