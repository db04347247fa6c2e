"""Parquet files, folders of them and Delta tables, read whole or piece by piece."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow import fs

from churnflow.data.cells import typed
from churnflow.data.locations import Location, reading
from churnflow.errors import InputError, optional_import
from churnflow.limits import require_memory
from churnflow.runtime.values import find_column

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BATCH_ROWS, _BATCH_CELLS = 500_000, 4_000_000
_PROBE_PIECES = 16
# Past this, a float cannot hold every whole number.
_EXACT_FLOATS = 2**53


@dataclass(frozen=True)
class Piece:
    """Some row groups that one worker reads. `start` is the number of its first row in the table."""

    start: int
    rows: int
    groups: tuple[ds.Fragment, ...]
    schema: pa.Schema
    columns: tuple[str, ...]

    def batches(self, rows: int | None = None) -> Iterator[tuple[int, pd.DataFrame]]:
        """Each with the number of its first row."""
        rows, start, waiting = rows or _batch_rows(self.columns), self.start, list[pa.RecordBatch]()
        options = {"columns": list(self.columns), "batch_size": rows, "batch_readahead": 1}
        for batch in (batch for group in self.groups for batch in group.to_batches(self.schema, **options)):
            waiting.append(batch)
            count = sum(map(len, waiting))
            if count and (2 * count >= rows or start + count == self.start + self.rows):
                yield start, as_frame(pa.Table.from_batches(waiting))
                start, waiting = start + count, []


@dataclass(frozen=True)
class ParquetTable:
    """`columns` are those that are read."""

    location: Location
    fragments: tuple[ds.ParquetFileFragment, ...]
    schema: pa.Schema
    columns: tuple[str, ...]

    @classmethod
    def of(cls, location: Location, files: Sequence[str]) -> Self:
        keys = partition_table(location, files)
        partitioning = ds.partitioning(keys.schema, flavor="hive") if keys.num_columns else None
        options = {"partitioning": partitioning, "partition_base_dir": location.base}
        found = ds.dataset(list(files), format="parquet", filesystem=location.filesystem, **options)
        fragments = _with_footers(list(found.get_fragments()))
        # Later files may have further columns, or wider numbers.
        schema = pa.unify_schemas([part.physical_schema for part in fragments], promote_options="permissive")
        for field in keys.schema:
            schema = schema if field.name in schema.names else schema.append(field)
        return cls(location, fragments, schema, tuple(schema.names))

    @classmethod
    def of_delta(cls, location: Location) -> Self:
        """Only its log says which of a Delta table's files are current."""
        deltalake = optional_import("deltalake", "'churnflow[delta]'")
        try:
            table = deltalake.DeltaTable(location.origin.uri)
            found = table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(location.base, location.filesystem))
        except deltalake.exceptions.DeltaError as error:
            raise ValueError(str(error)) from error
        fragments = _with_footers(sorted(found.get_fragments(), key=lambda fragment: fragment.path))
        return cls(location, fragments, found.schema, tuple(found.schema.names))

    @cached_property
    def rows(self) -> int:
        return sum(fragment.metadata.num_rows for fragment in self.fragments)

    def only(self, names: Collection[str] | None) -> Self:
        """With just these columns. If one is not there all are kept, so that the error can suggest another."""
        header = pd.DataFrame(columns=self.schema.names)
        found = {find_column(header, name) for name in names or ()}
        # A sample's own columns weigh its rows.
        found |= {name for name in header if name.casefold().startswith("churnflow_")}
        return self if not names or None in found else replace(self, columns=tuple(filter(found.__contains__, header)))

    @property
    def unread(self) -> tuple[str, ...]:
        return tuple(name for name in self.schema.names if name not in self.columns and "__index_level_" not in name)

    def read(self) -> pd.DataFrame:
        require_memory(8 * self.rows * len(self.columns), f"The {self.rows:,} rows of {self.location.name} need")
        with reading(self.location.name):
            whole = ds.FileSystemDataset(self.fragments, self.schema, ds.ParquetFileFormat())
            found = as_frame(whole.to_table(list(self.columns)))
        pa.default_memory_pool().release_unused()
        return found

    @cached_property
    def pieces(self) -> list[Piece]:
        """About a batch each, but a row group is never divided."""
        pieces, start, rows, groups = [], 0, 0, list[ds.Fragment]()
        for fragment in self.fragments:
            for group in (group for group in fragment.row_groups if group.num_rows):
                groups.append(fragment.subset(row_group_ids=[group.id]))
                rows += group.num_rows
                if 2 * rows >= _batch_rows(self.columns) or start + rows == self.rows:
                    pieces.append(Piece(start, rows, tuple(groups), self.schema, self.columns))
                    start, rows, groups = start + rows, 0, []
        return pieces

    def probe(self, rows: int) -> pd.DataFrame:
        """Rows from several places, to try models and options on. They are no fair sample."""
        pieces = self.pieces[:: 1 + (len(self.pieces) - 1) // _PROBE_PIECES]
        with reading(self.location.name):
            return pd.concat([next(piece.batches(rows // len(pieces)))[1] for piece in pieces], ignore_index=True)

    def take(self, numbers: np.ndarray) -> pd.DataFrame:
        """The rows with these numbers, which are its index. Only the pieces that hold them are read."""
        wanted, parts = np.unique(numbers), []
        with reading(self.location.name):
            for piece in self.pieces:
                if np.diff(np.searchsorted(wanted, [piece.start, piece.start + piece.rows])).any():
                    for start, batch in piece.batches():
                        own = wanted[slice(*np.searchsorted(wanted, [start, start + len(batch)]))]
                        parts.append(batch.iloc[own - start].set_axis(own))
        return pd.concat(parts).loc[numbers] if parts else as_frame(self.schema.empty_table().select(self.columns))


def partition_table(location: Location, files: Sequence[str]) -> pa.Table:
    """A row for each file, with the values in its folders' names. Codes such as 007 stay text."""
    cells = pd.DataFrame(list(map(location.partitions, files)), dtype=object).replace(_NO_PARTITION, None)
    return pa.table({name: pa.array(typed(cells[name], gaps=False), from_pandas=True) for name in cells})


def as_frame(table: pa.Table) -> pd.DataFrame:
    # pandas makes floats of integers with gaps, which rounds long ids.
    long = {
        name: pd.arrays.ArrowExtensionArray(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_integer(column.type) and column.null_count and _largest(column) >= _EXACT_FLOATS
    }
    frame = table.to_pandas(self_destruct=not long, split_blocks=True)
    return frame.reset_index(drop=not any(frame.index.names)).assign(**long)


def _largest(column: pa.ChunkedArray) -> int:
    return max(abs(value or 0) for value in pc.min_max(column).as_py().values())


def _with_footers(fragments: Sequence[ds.ParquetFileFragment]) -> tuple[ds.ParquetFileFragment, ...]:
    """On an object store each footer is a request, so many are asked for at once."""
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda fragment: fragment.ensure_complete_metadata(), fragments))
    if not fragments:
        raise InputError("There are no rows in the table.")
    return tuple(fragments)


def _batch_rows(columns: Sequence[str]) -> int:
    return int(np.clip(_BATCH_CELLS // len(columns), 1, _BATCH_ROWS))
