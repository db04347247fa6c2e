"""Getting the models' answers for a table piece by piece, so that it need not fit in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from churnflow.comparison.slices import code_slice, cut_edges, is_cut_up
from churnflow.console import progress
from churnflow.data.dataset import Dataset, load
from churnflow.data.fingerprints import mix
from churnflow.data.locations import reading
from churnflow.data.parquet import ParquetTable, Piece
from churnflow.data.sampling import priorities
from churnflow.errors import InputError
from churnflow.evaluator.answering import Answering
from churnflow.evaluator.histogram import Histogram, hashed
from churnflow.evaluator.merged_rows import MergedRows
from churnflow.evaluator.options import Options

_SAMPLE_ROWS, _SAMPLE_CELLS, _SKETCH_ROWS = 50_000, 2_000_000, 256
# Groups are dealt into this many. Those are as independent as the groups are, which is all that intervals need.
_GROUPS = 1024


@dataclass(frozen=True)
class Summary:
    """All that is kept of some rows. `sample` has the cells of a few, by their numbers."""

    rows: int
    left_out: int
    histograms: tuple[Histogram, ...] = ()
    sample: pd.DataFrame = field(default_factory=pd.DataFrame)
    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    rehearsed: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, kw_only=True)
class Summariser:
    """What a worker does with its pieces.

    Attributes:
        merges: False keeps every row.
        draws: For `sample`, how many rows of each kind to keep.
        cuts: The edges at which slices of numbers are cut.
        sample_rows: How many rows to keep whole.
    """

    answering: Answering
    name: str
    target: str | None
    merges: bool
    draws: int | None
    seed: int
    cuts: dict[str, pd.Index]
    sample_rows: int

    def __call__(self, piece: Piece) -> Summary:
        return self.shrunk(self.combined(self.batches(piece)))

    def batches(self, piece: Piece) -> Iterator[Summary]:
        with reading(self.name):
            for start, cells in piece.batches():
                try:
                    yield self._of_batch(start, cells)
                except InputError as error:
                    raise InputError(f"In the batch that starts at row {start + 1:,}: {error}") from error

    def dataset(self, cells: pd.DataFrame) -> Dataset:
        options = self.answering.options
        data = options.mark(load(cells, self.target, options, name=self.name, is_batch=True))
        return data.reserve(*self.answering.stored.values())

    def _of_batch(self, start: int, cells: pd.DataFrame) -> Summary:
        fair = self.answering.fair(self.dataset(cells))
        if not len(rows := fair.rows):
            return Summary(len(cells), fair.left_out)
        numbers = start + rows.table.index.to_numpy()
        histogram = self._histogram(rows, numbers, self.answering.answers(fair))
        sample = self._sampled(cells.set_axis(cells.index + start), numbers)
        hashes = _smallest(rows.feature_hashes(names)) if (names := self.answering.sketched) else np.empty(0, np.uint64)
        return Summary(len(cells), fair.left_out, (histogram,), sample, hashes, self.answering.rehearsed(fair))

    def _histogram(self, rows: Dataset, numbers: np.ndarray, answers: dict[str, Any]) -> Histogram:
        options = self.answering.options
        alike = rows.labels_among([rows.target, options.strata_column, *options.slices])
        others = rows.labels_among([options.weight_column, options.group])
        complete = rows.labels_among([options.strata_column, *others, *self.answering.stored.values()])
        for name in (name for name in complete if rows.table[name].hasnans):
            raise InputError(f"Column {name!r} is blank in data row {rows.table[name].isna().idxmax() + 1:,}.")
        table = rows.table[list(dict.fromkeys([*alike, *others]))]
        table = table.assign(**{name: pd.cut(table[name], edges) for name, edges in self.cuts.items()})
        groups = [_dealt(rows.column(options.group))] if options.group else []
        weights = _as_weights(rows.column(options.weight_column)) if options.weight_column else None
        columns = [*(table[name] for name in alike), *groups]
        edges = self.answering.edges
        return Histogram.of_rows(numbers, table, answers, alike=columns, edges=edges, weights=weights, seed=self.seed)

    def _sampled(self, cells: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
        if len(numbers) > self.sample_rows:
            numbers = numbers[np.argpartition(priorities(numbers, 0), self.sample_rows)[: self.sample_rows]]
        return cells.loc[np.sort(numbers)]

    def combined(self, parts: Iterable[Summary]) -> Summary:
        whole = Summary(0, 0)
        for part in parts:
            sample = pd.concat([one.sample for one in (whole, part) if len(one.sample)] or [whole.sample])
            whole = Summary(
                whole.rows + part.rows,
                whole.left_out + part.left_out,
                (*whole.histograms, *part.histograms),
                self._sampled(sample, sample.index.to_numpy()),
                _smallest(np.append(whole.hashes, part.hashes)),
                whole.rehearsed + part.rehearsed,
            )
            is_reduced = self.merges or self.draws
            if is_reduced and whole.histograms and sum(map(len, whole.histograms)) > 2 * whole.histograms[0].most_cells:
                whole = self.shrunk(whole)
        return whole

    def shrunk(self, summary: Summary) -> Summary:
        if not summary.histograms:
            return summary
        whole = Histogram.join(summary.histograms)
        whole = whole.thinned(self.draws) if self.draws else whole.merged() if self.merges else whole
        return replace(summary, histograms=(whole,))


# Takes a summariser and the pieces, and gives summaries that between them cover each row once, in any order.
type PieceRunner = Callable[[Summariser, Sequence[Piece]], Iterable[Summary]]


def in_this_process(summariser: Summariser, pieces: Sequence[Piece]) -> Iterator[Summary]:
    return (summary for piece in pieces for summary in summariser.batches(piece))


@dataclass(frozen=True)
class Stream:
    """A table that is not read at once. `probe` has a few of its rows. The others are as in `Summariser`."""

    table: ParquetTable
    probe: Dataset
    merges: bool
    runner: PieceRunner = in_this_process
    draws: int | None = None
    seed: int = 0

    def drawing(self, size: int, seed: int) -> Self:
        return replace(self, merges=False, draws=max(size, 1), seed=seed)

    def summarise(self, answering: Answering) -> tuple[Summary, MergedRows | None, dict[str, Any], list[str]]:
        """The summary, the rows to judge if any is fit for it, the answers on those, and notes."""
        options, table, probe = answering.options, self.table, self.probe
        summariser = Summariser(
            answering=answering,
            name=probe.name,
            target=probe.target,
            merges=self.merges,
            draws=self.draws,
            seed=self.seed,
            cuts=self._cuts(options),
            sample_rows=min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(table.columns)) if answering.models else 1,
        )
        with progress(f"Reading {table.rows:,} rows", table.rows) as update:
            whole = summariser.shrunk(summariser.combined(_counted(self.runner(summariser, table.pieces), update)))
        if whole.rows != table.rows:
            raise InputError(f"{probe.name} changed while it was read: {whole.rows:,} of {table.rows:,} rows came.")
        if not whole.histograms:
            return whole, None, {}, []
        histogram = whole.histograms[0].take(np.argsort(whole.histograms[0].cells.number))
        rows = MergedRows(
            table=histogram.table.reset_index(drop=True),
            target=probe.target,
            name=probe.name,
            origins=probe.origins,
            source=table,
            numbers=histogram.cells.number,
            counts=histogram.cells.count,
            design=_design(histogram, options) if self.merges else {},
            sample=summariser.dataset(whole.sample),
            smallest_hashes=whole.hashes,
        )
        return whole, rows, histogram.answers, _notes(histogram)

    def _cuts(self, options: Options) -> dict[str, pd.Index]:
        """It also refuses a slice that has too many values already."""
        probe = self.probe
        own_values = probe.labels_among([probe.target, options.strata_column, options.group])
        slices = {name: probe.table[name] for name in probe.labels_among(options.slices) if name not in own_values}
        for name, column in slices.items():
            code_slice(name, column, len(column))
        return {name: cut_edges(column) for name, column in slices.items() if self.merges and is_cut_up(column)}


def _counted(summaries: Iterable[Summary], update: Callable[[float], None]) -> Iterator[Summary]:
    done = 0
    for summary in summaries:
        yield summary
        update(done := done + summary.rows)


def _design(histogram: Histogram, options: Options) -> dict[str, Any]:
    groups = _dealt(Dataset(histogram.table).column(options.group)) if options.group else None
    return {"sample_weight": histogram.weights(is_weighted=bool(options.weight_column)), "groups": groups}


def _notes(histogram: Histogram) -> list[str]:
    if not histogram.cells.mixed.any():
        return []
    return [
        f"Counts are exact. Figures of scores come from a histogram of {len(histogram):,} cells, whose bins are at "
        f"most {histogram.bin_width:.2g} wide. Their intervals include its error."
    ]


def _dealt(groups: pd.Series) -> pd.Series:
    return pd.Series(mix(hashed(groups)) % np.uint64(_GROUPS)).astype(np.intp)


def _as_weights(column: pd.Series) -> np.ndarray:
    try:
        return column.to_numpy(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weights must be numbers: {error}.") from error


def _smallest(hashes: np.ndarray) -> np.ndarray:
    return np.sort(pd.unique(hashes))[:_SKETCH_ROWS]
