"""Rows, and what their columns are for."""

import hashlib
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, Protocol

import numpy as np
import pandas as pd

from churnflow.data.cells import typed
from churnflow.data.fingerprints import hash_columns, hash_features
from churnflow.data.locations import Location, Origin
from churnflow.data.reading import ARRAY_TARGET, Contents, Dialect, from_arrays, read
from churnflow.errors import InputError, listing, unknown
from churnflow.limits import MAX_CLASSES, MAX_COLUMNS
from churnflow.runtime.values import Features, as_pandas, find_column, is_nested, is_on_disk, key_of


class ArrowLike(Protocol):
    """A Polars DataFrame or an Arrow table."""

    def to_pandas(self) -> pd.DataFrame: ...


type Source = str | PathLike[str] | pd.DataFrame | ArrowLike | np.ndarray | tuple[Any, Any]


@dataclass(frozen=True)
class Dataset:
    """A file's or a table's rows, with every column.

    Attributes:
        table: The cells as churnflow reads them, numbers as numbers. Its index counts the rows of `sources`.
        array: The features, where they are a matrix or images. `table` then holds only the other columns.
        reserved: Columns that describe rows, as ids and weights do, and are no features.
        sources: The cells as each file has them, from which a model can be given what it learnt.
        untyped: Some source does not say what its cells are, as a CSV file does not.
        unread: The columns that were not needed.
        origins: Where the files are, for the run's record.
    """

    table: pd.DataFrame
    array: np.ndarray | None = None
    target: str | None = None
    reserved: tuple[str, ...] = ()
    name: str = "the data"
    sources: tuple[pd.DataFrame, ...] = ()
    untyped: bool = False
    unread: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()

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

    def cells(self, name: str) -> pd.Series:
        """A column as its file has it."""
        label = self.label_of(name)
        parts = [source.reindex(columns=[label])[label] for source in self.sources]
        return pd.concat(parts, ignore_index=True).iloc[self.table.index]

    def has(self, names: Iterable[str]) -> bool:
        return all(find_column(self.table, name) is not None for name in names)

    def labels_among(self, names: Iterable[str | None]) -> list[str]:
        """The table's spelling of those that it has, each once."""
        return list(dict.fromkeys(self.label_of(name) for name in names if name and self.has([name])))

    def shown(self, rows: np.ndarray, names: Iterable[str]) -> pd.DataFrame:
        """Some cells of some rows. The index counts the rows of the source."""
        return self.table.iloc[rows][self.labels_among(names)]

    @property
    def examples(self) -> "Dataset":
        """Rows to try a model on."""
        return self

    def feature_hashes(self, names: Sequence[str]) -> np.ndarray:
        return hash_features(self.features, names)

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

    def unnamed_inputs(self, count: int, columns: Sequence[str] | None = None) -> tuple[str, ...]:
        """The feature columns for a model that takes `count` columns by position.

        Without `columns`, it may also be a model of text beside other columns.
        """
        found = tuple(self.feature_names if columns is None else columns)
        if len(found) != count and columns is None:
            found = tuple(name for name in found if self.column(name).dtype.kind == "O")
        if len(found) != count:
            raise InputError(
                f"It takes {count} unnamed columns, but {self.name} has {len(self.feature_names)} feature columns: "
                f"{listing(self.feature_names)}. Leave just the model's inputs in it, in their order."
            )
        return found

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

    def each_table(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Dataset":
        """With one change made to the table and to its sources."""
        return replace(self, table=change(self.table), sources=tuple(map(change, self.sources)))

    def extend(self, other: "Dataset") -> "Dataset":
        """These rows and then the other's, whose columns and target may be spelt differently."""
        shapes = [None if part.array is None else part.array.shape[1:] for part in (self, other)]
        # A model that needs one size refuses images of several.
        if shapes[0] != shapes[1] and not (all(shapes) and (is_on_disk(self.array) or is_on_disk(other.array))):
            raise InputError(f"{self.name} and {other.name} do not hold the same kind and shape of rows.")
        names = {name: find_column(self.table, name) or name for name in other.table} | {other.target: self.target}
        other = other.each_table(lambda table: table.rename(columns=names))
        table = pd.concat([self.table, other.table.set_axis(other.table.index + sum(map(len, self.sources)))])
        array = None if self.array is None else np.concatenate([self.array, other.features])
        sources, untyped = (*self.sources, *other.sources), self.untyped or other.untyped
        origins = *self.origins, *other.origins
        return replace(self, table=table, array=array, sources=sources, untyped=untyped, origins=origins)


def load(
    source: Source,
    target: Any = None,
    dialect: Dialect | None = None,
    *,
    name: str = "the data",
    needs_target: bool = True,
    columns: Collection[str] | None = None,
    is_batch: bool = False,
) -> Dataset:
    """From a file, an image folder, a table, `(x, y)`, or features with the labels as `target`.

    `name` stands for it in messages, unless it is a file. Without `needs_target`, a missing target is no error.
    `columns` are those that are needed beside it, if that is known. A batch is too small a part to doubt a target by.
    """
    dialect, origins = dialect or Dialect(), tuple[Origin, ...]()
    if isinstance(source, tuple):
        source, target = source
    source = as_pandas(source)
    if isinstance(source, str | PathLike):
        location = Location.of(source)
        name, origins = location.name, (location.origin,)
        contents = read(location, dialect, with_target(columns, target))
    elif isinstance(source, pd.DataFrame):
        contents = Contents(source.reset_index(drop=True))
    elif np.ndim(rows := np.asarray(source)) == 0:
        raise InputError(
            f"The data must be a file, a pandas, Polars or Arrow table, or a dense array, got {type(source).__name__}."
        )
    else:
        contents = from_arrays(rows)
    cells, array = contents.table.rename(columns=lambda label: str(label).strip()), contents.array
    if not isinstance(target, str | None):
        labels = from_arrays(np.empty((len(cells), 0)), y=np.asarray(target)).table[ARRAY_TARGET]
        target = ARRAY_TARGET if array is not None else _free_name(cells)
        cells = cells.assign(**{target: labels})
    if array is not None and ARRAY_TARGET in cells and find_column(cells, target) is None:
        target = ARRAY_TARGET
    _check_shape(cells, name)
    data = Dataset(cells, array, name=name, sources=(cells,), untyped=contents.untyped)
    data = replace(data, unread=contents.unread, origins=origins)
    is_absent = target is None or not (needs_target or (data.has([target]) and data.column(target).notna().all()))
    target = None if is_absent else data.label_of(target)
    data = replace(data, table=_typed_table(data, target, dialect.decimal))
    return data if target is None else _labelled(data, target, is_batch)


def with_target(columns: Collection[str] | None, target: Any) -> list[str] | None:
    return None if columns is None else [*columns, *([target] if isinstance(target, str) else [])]


def shaped_like(old: Dataset, data: Dataset, columns: Sequence[str]) -> Dataset:
    """A model is often fitted on `X.to_numpy()` and then given a table, or the other way round."""
    if old.array is None and data.array is None:
        return old
    matrix = old.table[list(old.feature_names)].to_numpy() if old.array is None else old.array
    shape = (len(columns),) if data.array is None else data.array.shape[1:]
    if matrix.shape[1:] != shape:
        raise InputError(f"The rows of {old.name} have the shape {matrix.shape[1:]}, and the champion's {shape}.")
    features = matrix if data.array is not None else pd.DataFrame(matrix, columns=list(columns)).infer_objects()
    return load(features, old.labels.to_numpy() if old.target else None, name=old.name)


def _free_name(table: pd.DataFrame) -> str:
    """For labels that come without a name, one that no feature has."""
    taken = {label.casefold() for label in table}
    names = itertools.chain([ARRAY_TARGET, "label"], (f"label_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _check_shape(table: pd.DataFrame, name: str) -> None:
    if not len(table):
        raise InputError(f"There are no rows in {name}.")
    if len(table.columns) > MAX_COLUMNS:
        raise InputError(f"There are {len(table.columns):,} columns in {name}; the limit is {MAX_COLUMNS:,}.")
    repeated = list(table.columns[table.columns.duplicated()])
    if repeated:
        raise InputError(f"In {name}, more than one column is called {listing(repeated)}.")


def _typed_table(data: Dataset, target: str | None, decimal: str) -> pd.DataFrame:
    columns, classes = dict(data.table.items()), set[Any]()
    if target is not None and _is_text(columns[target]):
        labels = _typed_labels(columns[target], decimal) if data.untyped else columns[target]
        columns[target], classes = labels, set(labels.unique()) if _is_text(labels) else set()

    def read_column(column: pd.Series) -> pd.Series:
        # A column of predicted classes is read as the labels are.
        if column[:100].isin(classes).all() and column.isin(classes).all():
            return column
        numbers = typed(column, decimal)
        # A file that has types is taken at its word, unless blanks or NA made text of a column of numbers.
        return numbers if data.untyped or numbers.count() < column.count() else column

    text = {label: column for label, column in columns.items() if label != target and _is_text(column)}
    with ThreadPoolExecutor() as threads:
        columns |= zip(text, threads.map(read_column, text.values()), strict=True)
    return pd.DataFrame(columns, index=data.table.index, copy=False)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and pd.api.types.infer_dtype(column) in ("string", "empty")


def _typed_labels(column: pd.Series, decimal: str) -> pd.Series:
    """Codes such as 250.10 stay text, since a number would spell them another way."""
    numbers, first = typed(column, decimal, gaps=False), ~column.duplicated()
    if first.sum() > MAX_CLASSES:
        return numbers
    spellings = zip(column[first], numbers[first], strict=True)
    respelt = any(key_of(str(cell).replace(decimal, ".")) != key_of(number) for cell, number in spellings)
    return column if respelt else numbers


def _labelled(data: Dataset, target: str, is_batch: bool) -> Dataset:
    if is_nested(data.table[target]):
        raise InputError(f"The target {target!r} holds lists or records. churnflow takes one label per row.")
    codes, values = pd.factorize(data.table[target])
    measured = _measured(values, np.bincount(codes[codes >= 0]))
    if len(values) > MAX_CLASSES or (not is_batch and (measured or len(values) > max(50, 0.8 * len(data)))):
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


def classes_of(labels: pd.Series | Sequence[Any], known: Sequence[Any] = ()) -> tuple[Any, ...]:
    """The known classes in their order, then the labels' other values, sorted."""
    found = {key_of(value): value for value in pd.unique(pd.Series(labels)).tolist()}
    for value in known:
        found.pop(key_of(value), None)
    new = [value.strip() if isinstance(value, str) else value for value in found.values()]
    if any(isinstance(value, str) for value in (*known, *new)):
        new = [value if isinstance(value, str) else key_of(value) for value in new]
    return (*known, *sorted(new))
