"""Rows, and what their columns are for."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from churnflow.data.fingerprints import hash_columns, hash_features
from churnflow.data.reading import ARRAY_TARGET, Dialect, from_arrays, read
from churnflow.errors import InputError, listing, unknown
from churnflow.limits import MAX_CLASSES, MAX_COLUMNS
from churnflow.runtime.values import Features, as_keys, find_column, key_of

Source: TypeAlias = str | PathLike[str] | pd.DataFrame | np.ndarray | tuple[Any, Any]


@dataclass(frozen=True)
class Dataset:
    """`reserved` columns describe rows, as ids and weights do, and are no features."""

    table: pd.DataFrame
    array: np.ndarray | None = None
    target: str | None = None
    reserved: tuple[str, ...] = ()
    name: str = "the data"

    def __len__(self) -> int:
        return len(self.table)

    def label_of(self, name: str) -> str:
        """The table's spelling of a column's name."""
        found = find_column(self.table, name)
        if found is None:
            raise InputError(f"In {self.name}: {unknown('column', name, self.table.columns)}")
        return found

    def column(self, name: str) -> pd.Series:
        return self.table[self.label_of(name)]

    def has(self, names: Iterable[str]) -> bool:
        return all(find_column(self.table, name) is not None for name in names)

    def reserve(self, *names: str | None) -> "Dataset":
        return replace(self, reserved=(*self.reserved, *(self.label_of(name) for name in names if name)))

    def require_labels(self) -> "Dataset":
        if self.target is None:
            raise InputError(f"Name the column of {self.name} that holds the labels, with --target.")
        return self

    @property
    def labels(self) -> pd.Series:
        assert self.target is not None
        return self.table[self.target]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Empty for arrays."""
        taken = {self.target, *self.reserved}
        return () if self.array is not None else tuple(name for name in self.table if name not in taken)

    @cached_property
    def features(self) -> Features:
        """What models pick their inputs from, by name. It never holds the target."""
        if self.array is not None:
            return self.array
        return self.table.drop(columns=[self.target]) if self.target else self.table

    @cached_property
    def row_hashes(self) -> np.ndarray:
        """A hash of all that each row holds."""
        names = sorted(self.table, key=str.casefold)
        hashes = hash_columns([self.table[name] for name in names], len(self), exact=False)
        return hashes if self.array is None else hashes + hash_features(self.array, ())

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(np.sort(self.row_hashes).tobytes()).hexdigest()

    def take(self, rows: np.ndarray) -> "Dataset":
        array = None if self.array is None else self.array[rows]
        return replace(self, table=self.table.iloc[rows], array=array)

    def extend(self, other: "Dataset") -> "Dataset":
        """These rows and then the other's, whose columns may be spelt differently."""
        shapes = [None if part.array is None else part.array.shape[1:] for part in (self, other)]
        if shapes[0] != shapes[1]:
            raise InputError(f"{self.name} and {other.name} do not hold the same kind and shape of rows.")
        spelt = other.table.rename(columns=lambda name: find_column(self.table, name) or name)
        table = pd.concat([self.table, spelt], ignore_index=True)
        array = None if self.array is None else np.concatenate([self.array, np.asarray(other.array)])
        return replace(self, table=table, array=array)


def load(source: Source, target: Any = None, dialect: Dialect | None = None) -> Dataset:
    """From a file, an image folder, a DataFrame, `(x, y)`, or features with the labels as `target`."""
    name = "the data"
    if isinstance(source, tuple):
        source, target = source
    if isinstance(source, str | PathLike):
        name = Path(source).name
        table, array = read(Path(source).expanduser(), dialect or Dialect())
    elif isinstance(source, pd.DataFrame):
        table, array = source.reset_index(drop=True), None
    else:
        table, array = from_arrays(np.asarray(source))
    table = table.rename(columns=lambda label: str(label).strip())
    if not isinstance(target, str | None):
        labels, _ = from_arrays(np.empty((len(table), 0)), y=np.asarray(target))
        target = "label" if array is None and ARRAY_TARGET in table else ARRAY_TARGET
        table = table.assign(**{target: labels[ARRAY_TARGET]})
    if array is not None and ARRAY_TARGET in table and find_column(table, target) is None:
        target = ARRAY_TARGET
    _check_shape(table, name)
    data = Dataset(table, array, name=name)
    target = None if target is None else data.label_of(target)
    data = data if target is None else _labelled(data, target)
    classes = set() if target is None else set(pd.unique(data.labels).tolist())
    text = [label for label in table if label != target and table[label].dtype.kind == "O"]
    return replace(data, table=table.assign(**{label: _numbers_with_gaps(table[label], classes) for label in text}))


def _check_shape(table: pd.DataFrame, name: str) -> None:
    if not len(table):
        raise InputError(f"There are no rows in {name}.")
    if len(table.columns) > MAX_COLUMNS:
        raise InputError(f"There are {len(table.columns):,} columns in {name}; the limit is {MAX_COLUMNS:,}.")
    repeated = list(table.columns[table.columns.duplicated()])
    if repeated:
        raise InputError(f"In {name}, more than one column is called {listing(repeated)}.")


def _numbers_with_gaps(column: pd.Series, classes: set[Any]) -> pd.Series:
    """Blanks and `NA` make a reader take a number column for text. A column of predicted classes is text."""
    if not pd.api.types.is_string_dtype(column.dropna().head(100)) or column.dtype == "category":
        return column
    first = pd.Series(as_keys(column.head(100))[1])
    if pd.to_numeric(first[first != ""], errors="coerce").hasnans:
        return column
    codes, keys = as_keys(column)
    text = pd.Series(keys)
    numbers = pd.to_numeric(text, errors="coerce")
    has_gaps = (text[:-1] == "").any() and numbers.notna().any() and not set(column.unique()) <= classes
    if has_gaps and (numbers.notna() | (text == "")).all() and not text.str.match(r"0\d").any():
        return pd.Series(numbers.to_numpy(dtype=np.float64)[codes], index=column.index)
    return column


def _labelled(data: Dataset, target: str) -> Dataset:
    codes, values = pd.factorize(data.table[target])
    measured = _measured(values, np.bincount(codes[codes >= 0]))
    if measured or len(values) > MAX_CLASSES or len(values) > max(50, 0.8 * len(data)):
        kind = "a measured number" if measured else "an id or a measured number"
        raise InputError(
            f"The target {target!r} has {len(values):,} different values in {len(data):,} rows, so it looks "
            f"like {kind}. churnflow is for classifiers, with at most {MAX_CLASSES:,} classes."
        )
    blank = np.array([key_of(value) == "" for value in values] + [True])[codes]
    if blank.any():
        raise InputError(
            f"In {data.name}, the target {target!r} is missing in {blank.sum():,} rows, first in data row "
            f"{blank.argmax() + 1:,}. Label or remove them; retrain takes such rows as --unlabelled."
        )
    return replace(data, target=target)


def _measured(values: pd.Index, counts: np.ndarray) -> bool:
    """Many fractions, or whole numbers that lie far apart and often occur just once."""
    if values.dtype.kind not in "iuf" or len(values) <= 20:
        return False
    scattered = len(values) > 100 and values.max() - values.min() > 10 * len(values) and np.mean(counts == 1) > 0.25
    return bool(scattered or (values % 1 != 0).any())


def classes_of(labels: pd.Series, known: Sequence[Any] = ()) -> tuple[Any, ...]:
    """The known classes in their order, then the labels' other values, sorted."""
    found = {key_of(value): value for value in pd.unique(labels).tolist()}
    for value in known:
        found.pop(key_of(value), None)
    new = [value.strip() if isinstance(value, str) else value for value in found.values()]
    if any(isinstance(value, str) for value in (*known, *new)):
        new = [value if isinstance(value, str) else key_of(value) for value in new]
    return (*known, *sorted(new))
