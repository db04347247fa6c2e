"""Preprocessing: from the rows that users send to the arrays that a student reads."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .values import as_keys, as_numbers, folded, is_nested, select

LARGEST = 1e4
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d:?(?:\d\d)?)$"
_WORD = re.compile(r"<br\s*/?>|(\w+(?:'\w+)?|[!?])")


class Encoder(Protocol):
    def encode(self, features: Any) -> Any: ...


@dataclass(frozen=True)
class NumberColumn:
    name: str
    center: float
    scale: float
    squash: bool
    flag_missing: bool
    dates: bool = False

    @property
    def outputs(self) -> list[tuple[str, str | None]]:
        return [(self.name, None), (self.name, "")][: 1 + self.flag_missing]

    def write(self, column: pd.Series, out: np.ndarray) -> None:
        if self.dates and column.dtype.kind in "iuf" and column.notna().any():
            raise ValueError(
                f"Column {self.name!r} should hold dates such as 2026-03-31, but has the number "
                f"{column.dropna().iloc[0]}. A spreadsheet may have saved them as day counts."
            )
        numbers = (as_numbers(column) - self.center) / self.scale
        missing = np.isnan(numbers)
        numbers = np.where(missing, 0, numbers).clip(-LARGEST, LARGEST).astype(np.float32)
        out[0] = np.arcsinh(numbers) if self.squash else numbers
        if self.flag_missing:
            out[1] = missing


@dataclass(frozen=True)
class CategoryColumn:
    """One output per known category. Any other category gives all zeros."""

    name: str
    categories: tuple[str, ...]
    ignores_case: bool = False

    @property
    def outputs(self) -> list[tuple[str, str | None]]:
        return [(self.name, category) for category in self.categories]

    def write(self, column: pd.Series, out: np.ndarray) -> None:
        codes, keys = as_keys(column)
        spelling = folded if self.ignores_case else str
        index = {spelling(category): position for position, category in enumerate(self.categories)}
        found = np.array([index.get(spelling(key), -1) for key in keys])[codes]
        out[:] = found == np.arange(len(out))[:, None]


@dataclass(frozen=True)
class TableEncoder:
    """`inputs` are all the columns of a request, in order; `columns` are those that it uses."""

    inputs: tuple[str, ...]
    columns: tuple[NumberColumn | CategoryColumn, ...]

    @property
    def outputs(self) -> list[tuple[str, str | None]]:
        return [output for column in self.columns for output in column.outputs]

    def encode(self, features: Any) -> np.ndarray:
        given = dict(zip(self.inputs, select(features, self.inputs), strict=True))
        out = np.empty((len(self.outputs), len(given[self.inputs[0]])), dtype=np.float32)
        start = 0
        for column in self.columns:
            stop = start + len(column.outputs)
            column.write(given[column.name], out[start:stop])
            start = stop
        return out.T


def words(text: object) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if word] if isinstance(text, str) else []


@dataclass(frozen=True)
class TextEncoder:
    """The last `length` words as numbers: 0 pads, and 1 is a word outside the vocabulary."""

    column: str
    vocabulary: tuple[str, ...]
    length: int

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.vocabulary, start=2)}

    def encode(self, features: Any) -> np.ndarray:
        (texts,) = select([features] if isinstance(features, str) else features, [self.column])
        out = np.zeros((len(texts), self.length), dtype=np.int32)
        for row, text in enumerate(texts):
            numbers = [self._index.get(word, 1) for word in words(text)[-self.length :]]
            out[row, : len(numbers)] = numbers
        return out


@dataclass(frozen=True)
class ArrayEncoder:
    """Images and other arrays, unchanged. The network scales them itself."""

    shape: tuple[int, ...]
    dtype: str

    def encode(self, features: Any) -> np.ndarray:
        if isinstance(features, pd.DataFrame):
            features = np.stack(features.iloc[:, 0].tolist())
        array = np.asarray(features, dtype=self.dtype)
        if array.shape[1:] != self.shape:
            raise ValueError(f"The model takes rows of shape {self.shape}, got {array.shape[1:]}.")
        return array


@dataclass(frozen=True)
class Inputs:
    """The exact columns, order and types that an external model takes.

    Attributes:
        tensor: If set, the columns become one array of this NumPy type.
        shape: The shape of one row of that array, or of one cell under the "dict" container.
        categories: Each column with the values that a booster knows. They keep their codes, so that a
            student can build on its trees.
        container: "table"; "numbered" for a table whose columns are called 0, 1, ...; or "dict" of arrays.
    """

    columns: tuple[str, ...]
    types: tuple[str | None, ...]
    tensor: str | None = None
    shape: tuple[int, ...] = ()
    categories: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    container: str = "table"

    def encode(self, features: Any) -> Any:
        if self.columns:
            columns = select(features, self.columns)
            cast = [_cast(column, kind) for column, kind in zip(columns, self.types, strict=True)]
            features = pd.DataFrame(dict(zip(self.columns, cast, strict=True)))
            for name, known in self.categories:
                column = features[name].cat
                features[name] = column.set_categories(list(dict.fromkeys([*known, *column.categories])))
        if self.container == "dict":
            return {name: column.to_numpy().reshape(len(column), *self.shape) for name, column in features.items()}
        if self.tensor is None:
            return features.set_axis(range(len(self.columns)), axis=1) if self.container == "numbered" else features
        if isinstance(features, pd.DataFrame) and len(self.columns) == 1:
            column = features.iloc[:, 0]
            features = np.stack(column.tolist()) if is_nested(column) else column
        array = np.asarray(features, dtype=self.tensor)
        if not self.shape:
            return array
        # Reshaping must not pass channels-last images off as channels-first.
        if array.ndim > 2 and [n for n in array.shape[1:] if n > 1] != [n for n in self.shape if n > 1]:
            raise ValueError(f"The model takes rows of shape {self.shape}, got {array.shape[1:]}.")
        return array.reshape(len(array), *self.shape)


def _without_zone(column: pd.Series) -> pd.Series:
    """MLflow's signatures take no time zone, and nothing says whether production drops it or converts to UTC."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return column
    in_utc = pd.to_datetime(column, format="ISO8601", utc=True).dt.tz_localize(None)
    local = pd.to_datetime(column.astype(str).str.replace(_ZONE, r"\1", regex=True), format="ISO8601", errors="coerce")
    if (moved := local.notna() & (local != in_utc)).any():
        raise ValueError(
            f"Column {column.name!r} has a time zone, as in {column[moved].iloc[0]}, but the model's signature takes "
            "none. Save it without a zone, as the local or UTC times that production sends."
        )
    return in_utc


def _cast(column: pd.Series, kind: str | None) -> pd.Series:
    if kind is None or column.dtype == kind:
        return column
    if kind in ("string", "category"):
        numeric = column.dtype.kind in "iuf"
        if kind == "category":
            return column.astype(kind)
        if numeric:
            codes, keys = as_keys(column)
            column = pd.Series(np.array([key or None for key in keys])[codes], index=column.index)
        text = column.astype(str).astype(object).where(column.notna(), np.nan)
        # To scikit-learn's encoders, None and NaN are two categories.
        if column.dtype == object and column.hasnans:
            text[[cell is None for cell in column]] = None
        return text
    if kind.startswith("datetime"):
        return _without_zone(column).astype(kind)
    if column.dtype.kind in "iu" and np.dtype(kind) == np.int64 and not column.hasnans:
        return column.astype(kind)
    numbers = pd.Series(as_numbers(column), index=column.index)
    # An integer column that gained a gap or a fraction stays floating, as it would in production.
    exact = np.dtype(kind).kind == "f" or bool((numbers == numbers.round()).all())
    return numbers.astype(kind) if exact else numbers
