"""Giving a model each column's cells in the form in which it learnt them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from churnflow.data.columns import holds_dates
from churnflow.data.dataset import Dataset
from churnflow.flavors.learnt import Learnt
from churnflow.runtime.values import MISSING_WORDS, as_numbers, is_nested, key_of


@dataclass(frozen=True)
class Cast:
    """One way to read a column.

    Attributes:
        to: "table" is churnflow's own reading, and "cells" leaves them as the file has them.
        values: The categories to match the cells with.
        gaps: Words that stand for a missing value in this column.
    """

    to: Literal["table", "cells", "numbers", "text", "dates", "categories"] = "table"
    values: tuple[Any, ...] = ()
    gaps: frozenset[str] = frozenset()

    def apply(self, data: Dataset, name: str) -> pd.Series:
        column = data.column(name)
        if self.to == "table" or is_nested(column):
            return column
        if self.to == "numbers":
            as_it_is = column.dtype.kind in "biuf" or holds_dates(column)
            return column if as_it_is else pd.Series(as_numbers(column), column.index)
        cells = data.cells(name)
        if self.to == "dates":
            return pd.to_datetime(cells, format="ISO8601")
        if self.to == "categories":
            return _as_categories(cells, self.values, data.untyped)
        if self.to == "text" and pd.api.types.infer_dtype(cells) not in ("string", "empty"):
            cells = _each(cells, lambda cell: cell if isinstance(cell, str) else _spelt(cell), np.nan)
        return cells.mask(cells.isin(self.gaps)) if self.gaps else cells


def cast(data: Dataset, casts: Mapping[str, Cast]) -> Dataset:
    columns = {data.label_of(name): how.apply(data, name) for name, how in casts.items() if how.to != "table"}
    return replace(data, table=pd.DataFrame(dict(data.table.items()) | columns, copy=False)) if columns else data


def for_learnt(learnt: Learnt) -> Cast | None:
    """None where the model does not show what it learnt."""
    if learnt.kind == "categories" and learnt.values:
        numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in learnt.values)
        return Cast("numbers") if numeric else Cast("categories", learnt.values)
    casts = {"numbers": Cast("numbers"), "text": Cast("text"), "dates": Cast(), "unused": Cast()}
    return casts.get(str(learnt.kind))


def gap_words(cells: pd.Series) -> list[str]:
    """The words in a column of text that could stand for a missing value."""
    return [cell for cell in cells.dropna().unique() if isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS]


def _spelt(cell: Any) -> str:
    return str(cell) if isinstance(cell, bool | np.bool_) else key_of(cell)


def _each(cells: pd.Series, convert: Any, gap: Any) -> pd.Series:
    codes, found = pd.factorize(cells)
    converted = np.array([*map(convert, found.tolist()), gap], dtype=object)[codes]
    column = pd.Series(converted, cells.index, object)
    # pandas would make NaN of None, which scikit-learn's encoders tell apart, and floats of a blank column.
    return column if gap is None or not len(found) else column.infer_objects()


def _as_categories(cells: pd.Series, values: tuple[Any, ...], untyped: bool) -> pd.Series:
    words = {value for value in values if isinstance(value, str)}
    by_key = {key_of(value): value for value in values if not pd.isna(value)}
    by_number = dict(
        zip(pd.to_numeric(pd.Series(sorted(words), dtype=object), errors="coerce"), sorted(words), strict=True)
    )
    gaps = [value for value in values if pd.isna(value)] or ["" if untyped and "" in words else np.nan]
    gap = gaps[-1]

    def convert(cell: Any) -> Any:
        is_text = isinstance(cell, str)
        # A file that has types says that text is text.
        if is_text and (cell in words or (words and not untyped)):
            return cell
        if key_of(cell) in by_key:
            return by_key[key_of(cell)]
        if is_text:
            return gap if cell.strip().lower() in MISSING_WORDS else cell
        return by_number.get(cell, _spelt(cell)) if words else cell

    return _each(cells, convert, gap)
