"""Columns by which results are broken down."""

from typing import Any

import numpy as np
import pandas as pd

from churnflow.errors import InputError
from churnflow.limits import MAX_SLICE_VALUES
from churnflow.runtime.values import is_nested, key_of

_NUMBER_SLICES = 5


def is_cut_up(column: pd.Series) -> bool:
    return column.dtype.kind in "iufM" and column.nunique() > 6 * _NUMBER_SLICES


def cut_edges(column: pd.Series) -> pd.Index:
    """Those of the column's fifths, open at both ends for rows that it lacks."""
    is_time = column.dtype.kind == "M"
    inner = column.quantile(np.arange(1, _NUMBER_SLICES) / _NUMBER_SLICES).drop_duplicates().tolist()
    ends = [pd.Timestamp(year, 1, 1, tz=column.dt.tz) for year in (1700, 2260)] if is_time else [-np.inf, np.inf]
    return pd.Index([ends[0], *inner, ends[1]])


def code_slice(name: str, values: Any, rows: int) -> tuple[np.ndarray, list[str]]:
    """Codes and their names. A column of many numbers is cut into fifths."""
    column = pd.Series(values)
    if len(column) != rows:
        raise InputError(f"There are {rows:,} rows, but {len(column):,} values of the slice {name!r}.")
    if is_nested(column):
        raise InputError(f"The slice {name!r} holds lists or records. A slice needs one value per row.")
    if is_cut_up(column):
        codes, found = pd.factorize(pd.qcut(column, _NUMBER_SLICES, duplicates="drop"), sort=True)
    else:
        codes, found = pd.factorize(column, sort=column.dtype.kind in "iuf")
    if len(found) > MAX_SLICE_VALUES:
        raise InputError(f"The slice {name!r} has {len(found):,} values; the limit is {MAX_SLICE_VALUES:,}.")
    shown = [str(value) if isinstance(value, bool) else key_of(value) for value in found.tolist()]
    merged, names = pd.factorize(pd.Series([value or "(missing)" for value in (*shown, "")]))
    return merged[codes], names.tolist()
