"""Rows that are alike, counted together. Every metric and interval is computed from these cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from churnflow.comparison.coding import Coded
from churnflow.comparison.weighting import Weighting

_MAX_CELLS = 1 << 22


@dataclass(frozen=True)
class Design:
    """What is known of each stratum as a whole, which a subset of the cells still needs.

    `flips` and `champion_right` are set when the strata were evidently drawn by that property.
    """

    rows: np.ndarray
    weight: np.ndarray
    squares: np.ndarray
    flips: np.ndarray | None
    champion_right: np.ndarray | None
    plain: bool


@dataclass(frozen=True)
class Tally:
    """`columns` has "champion" and "candidate", and those of "labels", "baseline", "stratum", "group"
    and "slice" that apply. `weight` and `squares` sum the rows' weights and their squares."""

    columns: dict[str, np.ndarray]
    rows: np.ndarray
    weight: np.ndarray
    squares: np.ndarray
    design: Design

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def strata(self) -> np.ndarray:
        return self.columns.get("stratum", np.zeros(len(self.rows), dtype=np.intp))

    @cached_property
    def typical_weights(self) -> np.ndarray:
        """Per stratum, the weight of a row that is drawn in proportion to weight."""
        weight, squares = (
            np.bincount(self.strata, sums, len(self.design.rows)) for sums in (self.weight, self.squares)
        )
        return squares / np.where(weight > 0, weight, 1)

    def right(self, role: str) -> np.ndarray:
        return self[role] == self["labels"]

    def mean(self, values: np.ndarray) -> float:
        return float(self.weight @ values) / self.total if self.total else np.nan

    def count(self, mask: np.ndarray) -> int:
        return int(self.rows @ mask)

    def where(self, cells: np.ndarray) -> "Tally":
        columns = {name: column[cells] for name, column in self.columns.items()}
        return replace(
            self,
            columns=columns,
            rows=self.rows[cells],
            weight=self.weight[cells],
            squares=self.squares[cells],
        )

    def split(self, name: str, size: int) -> list["Tally"]:
        """One subset per value of a column."""
        order = np.argsort(self[name], kind="stable")
        edges = np.bincount(self[name], minlength=size).cumsum()[:-1]
        return [self.where(cells) for cells in np.split(order, edges)]


def tally(coded: Coded, weighting: Weighting, slice_codes: np.ndarray | None = None) -> Tally:
    given = {role: answers.labels for role, answers in coded.answers.items()}
    extra = {
        "labels": coded.labels,
        "stratum": weighting.strata,
        "slice": slice_codes,
        "group": weighting.groups,
    }
    columns = given | {name: values for name, values in extra.items() if values is not None}
    sizes = [len(coded.classes) if name in (*given, "labels") else int(columns[name].max()) + 1 for name in columns]
    weights, merged = weighting.weights, weighting.merged
    squares = None if weights is None else weights**2 * merged.concentration if merged else weights**2
    # A row without weight does not count.
    stands_for = merged.counts if merged else None
    if weights is not None and not weights.all():
        stands_for = (weights > 0) * (1.0 if stands_for is None else stands_for)
    if np.prod(sizes, dtype=float) <= _MAX_CELLS:
        keys = _keys(list(columns.values()), sizes, np.int32).astype(np.intp)
        counts = np.bincount(keys, stands_for).astype(np.intp)
        cells = np.flatnonzero(counts)
        rows = counts[cells]
        sums = [rows * 1.0 if values is None else np.bincount(keys, values)[cells] for values in (weights, squares)]
        columns = dict(zip(columns, np.unravel_index(cells, sizes), strict=True))
    elif weights is None and np.prod(sizes, dtype=float) < 2.0**62:
        wide = np.prod(sizes, dtype=float) >= 2.0**31
        cells, rows = np.unique(
            _keys(list(columns.values()), sizes, np.int64 if wide else np.int32), return_counts=True
        )
        sums = [rows * 1.0] * 2
        columns = dict(zip(columns, np.unravel_index(cells, sizes), strict=True))
    else:
        weights = np.ones(len(given["champion"])) if weights is None else weights
        kept = weights > 0
        columns = {name: column[kept] for name, column in columns.items()}
        rows = np.ones(kept.sum(), dtype=np.intp) if stands_for is None else stands_for[kept].astype(np.intp)
        sums = [weights[kept], (weights if squares is None else squares)[kept]]
    plain = not weighting.is_weighted and weighting.groups is None
    return Tally(columns, rows, sums[0], sums[1], _design(columns, rows, sums[0], sums[1], plain))


def _keys(columns: Sequence[np.ndarray], sizes: Sequence[int], dtype: type) -> np.ndarray:
    keys: np.ndarray = columns[0].astype(dtype)
    for column, size in zip(columns[1:], sizes[1:], strict=True):
        keys *= size
        keys += column
    return keys


def _design(
    columns: dict[str, np.ndarray], rows: np.ndarray, weight: np.ndarray, squares: np.ndarray, plain: bool
) -> Design:
    strata = columns.get("stratum")
    if strata is None:
        return Design(rows.sum(keepdims=True), weight.sum(keepdims=True), squares.sum(keepdims=True), None, None, plain)
    sizes = np.bincount(strata, rows)

    def drawn_by(mask: np.ndarray) -> np.ndarray | None:
        hits = np.bincount(strata, rows * mask)
        separated = ((hits == 0) | (hits == sizes)).all() and mask.any() and not mask.all()
        return hits > 0 if separated else None

    flips = drawn_by(columns["champion"] != columns["candidate"])
    right = drawn_by(columns["champion"] == columns["labels"]) if "labels" in columns else None
    return Design(sizes, np.bincount(strata, weight), np.bincount(strata, squares), flips, right, plain)
