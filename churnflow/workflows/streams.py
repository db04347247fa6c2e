"""Whether rows to judge are read at once, as a stream, or across a cluster."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from churnflow.data.dataset import Dataset, Source, load, with_target
from churnflow.data.locations import Location
from churnflow.data.parquet import ParquetTable
from churnflow.data.reading import open_parquet
from churnflow.data.sampling import SHARE
from churnflow.evaluator.options import Options
from churnflow.evaluator.streaming import Stream, in_this_process
from churnflow.runtime.values import find_column
from churnflow.search.ray_data import map_on_ray

# Up to these, every row is kept and every figure is exact.
MOST_ROWS, MOST_CELLS = 3_000_000, 30_000_000
LEAST_ROWS_FOR_RAY = 100_000
_PROBE_ROWS, _PROBE_CELLS = 100_000, 2_000_000


def open_rows(
    source: Source,
    target: Any,
    options: Options,
    columns: Collection[str] | None,
    *,
    ray_address: str | None,
    needs_every_row: bool = False,
) -> tuple[Dataset, Stream | None]:
    """All the rows, or a few and the stream of all. `columns` are those that are needed, or None for all."""
    table = open_parquet(Location.of(source)) if isinstance(source, str | PathLike) else None
    # A sample's shares are those of the whole file.
    if table and isinstance(target, str | None) and SHARE not in table.columns:
        table = table.only(with_target(options.needing(columns), target))
        is_wide, is_long = table.rows * len(table.columns) > MOST_CELLS, table.rows > MOST_ROWS
        on_ray = ray_address is not None and table.rows >= LEAST_ROWS_FOR_RAY and len(table.pieces) > 1
        if is_wide or is_long or on_ray:
            probe = _probe(table, target, options)
            runner = partial(map_on_ray, str(ray_address)) if on_ray else in_this_process
            return probe, Stream(table, probe, merges=is_long and not needs_every_row, runner=runner)
    return options.read(source, target, columns), None


def _probe(table: ParquetTable, target: str | None, options: Options) -> Dataset:
    cells = table.probe(min(_PROBE_ROWS, _PROBE_CELLS // len(table.columns)))
    # A missing label is left for the stream to find, which knows its row.
    if target and (label := find_column(cells, target)) and cells[label].notna().any():
        cells = cells.dropna(subset=label)
    probe = options.mark(load(cells, target, options, name=table.location.name))
    return replace(probe, origins=(table.location.origin,))
