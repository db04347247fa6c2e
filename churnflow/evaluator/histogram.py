"""Any number of judged rows in bounded memory.

Rows share a cell if they have the same label, answers, bands, slices and stratum, and scores in the same bins. So
counts are exact. One of a cell's rows, drawn at random, stands for it, so figures of scores have no bias, and the
usual comparison can be made on those rows. The bins widen until the cells fit. Neither the order of the batches nor
who counts them makes a difference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from churnflow.comparison.weighting import MergedWeights
from churnflow.data.fingerprints import mix
from churnflow.data.sampling import priorities
from churnflow.errors import InputError
from churnflow.limits import MAX_COMBINATIONS
from churnflow.runtime.predictions import Predictions, band_of, join
from churnflow.runtime.values import key_of

MOST_CELLS, _MOST_SCORES = 500_000, 10_000_000
# Each model has 16 bits of a row's bins, spread evenly over these logits.
_BITS, _LOGITS = 16, 16.0
# The lowest bits are random. While there is room they keep alike rows apart, so that there are flips to show.
_RANDOM_BITS = 12


@dataclass(frozen=True)
class Cells:
    """One value for each cell. `number`, `bins`, `scores` and `priority` are those of the row that stands for it.

    Attributes:
        key: A hash of all that its rows have in common, but for the bins.
        scores: A hash of the scores.
        mixed: Its rows' scores differ.
        priority: The row with the lowest stands for the cell.
        squares: The sum of the squared weights.
    """

    number: np.ndarray
    key: np.ndarray
    bins: np.ndarray
    scores: np.ndarray
    mixed: np.ndarray
    priority: np.ndarray
    count: np.ndarray
    weight: np.ndarray
    squares: np.ndarray

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Histogram:
    """`table` and `answers` are those of the rows that stand for the cells. The bins have lost `level` bits."""

    cells: Cells
    table: pd.DataFrame
    answers: dict[str, Any]
    scored: int
    level: int = 0

    @classmethod
    def of_rows(
        cls,
        numbers: np.ndarray,
        table: pd.DataFrame,
        answers: Mapping[str, Any],
        *,
        alike: Sequence[pd.Series],
        edges: Sequence[float],
        weights: np.ndarray | None,
        seed: int,
    ) -> Self:
        """A cell for each row. Only rows that agree in the `alike` columns, and on each side of `edges`, may merge."""
        size, priority = len(numbers), priorities(numbers, seed)
        key, scores, scored = np.zeros(size, np.uint64), np.zeros(size, np.uint64), 0
        bins, parts = mix(priority.view(np.uint64)) >> np.uint64(64 - _RANDOM_BITS), list(map(hashed, alike))
        for own in answers.values():
            decisions, score = _decisions(own, edges)
            parts += decisions
            if score is not None:
                scored += 1
                bins |= _bins(score) << np.uint64(_BITS * scored)
                scores = mix(scores ^ _fingerprint(own, score))
        if weights is None:
            weights = np.ones(size)
        else:
            parts.append(hashed(np.sign(weights)))
            # So that a row's chance to stand for its cell is its share of the cell's weight.
            priority = priority / np.where(weights > 0, weights, 1)
        for part in parts:
            key = mix(key ^ part.astype(np.uint64, copy=False))
        cells = Cells(numbers, key, bins, scores, np.zeros(size, bool), priority, np.ones(size), weights, weights**2)
        return cls(cells, table, dict(answers), scored)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names, first = [item.name for item in fields(Cells)], parts[0]
        return cls(
            Cells(*(np.concatenate([getattr(part.cells, name) for part in parts]) for name in names)),
            pd.concat([part.table for part in parts], ignore_index=True),
            {role: _joined([part.answers[role] for part in parts]) for role in first.answers},
            max(part.scored for part in parts),
            max(part.level for part in parts),
        )

    def __len__(self) -> int:
        return len(self.cells.key)

    def take(self, rows: np.ndarray) -> Self:
        answers = {
            role: own[rows] if isinstance(own, np.ndarray) else own.take(rows) for role, own in self.answers.items()
        }
        return replace(self, cells=self.cells.take(rows), table=self.table.iloc[rows], answers=answers)

    @property
    def most_cells(self) -> int:
        each = (np.shape(getattr(own, "probabilities", own)) for own in self.answers.values())
        return min(MOST_CELLS, _MOST_SCORES // max(1, sum(shape[1] for shape in each if len(shape) == 2)))

    def _lost_bits(self, level: int) -> list[int]:
        """Of the random bits, which go first, and then of each model's."""
        rest = max(level - _RANDOM_BITS, 0)
        return [level - rest, *((rest + number) // self.scored for number in range(self.scored))]

    def _bins_at(self, level: int) -> np.ndarray:
        mask = sum((2**_BITS - 2**lost) << (_BITS * place) for place, lost in enumerate(self._lost_bits(level)))
        return self.cells.bins & np.uint64(mask)

    def merged(self) -> Self:
        """In the finest bins that leave few enough cells."""
        cells, most = self.cells, self.most_cells
        for level in range(self.level, _RANDOM_BITS + _BITS * self.scored + 1):
            codes, distinct = pd.factorize(cells.key + mix(self._bins_at(level)))
            if len(distinct) <= most:
                break
        _require_few(len(distinct))
        lowest, chosen = np.full(len(distinct), np.inf), np.empty(len(distinct), dtype=np.intp)
        np.minimum.at(lowest, codes, cells.priority)
        winners = np.flatnonzero(cells.priority == lowest[codes])
        chosen[codes[winners]] = winners
        kept = self.take(chosen)
        sums = {name: np.bincount(codes, getattr(cells, name)) for name in ("count", "weight", "squares")}
        mixed = np.bincount(codes, cells.mixed | (cells.scores != kept.cells.scores[codes])) > 0
        return replace(kept, cells=replace(kept.cells, mixed=mixed, **sums), level=level)

    def thinned(self, most: int) -> Self:
        """With no bins, and of each key only the `most` rows of lowest priority. The first counts for the others."""
        order = np.argsort(self.cells.priority)
        codes = pd.factorize(self.cells.key[order])[0]
        rank = pd.Series(codes).groupby(codes, sort=False).cumcount().to_numpy()
        is_kept, kept = rank < most, self.take(order[rank < most])
        _require_few(len(kept))
        dropped = np.bincount(codes, self.cells.count[order] * ~is_kept)[codes[is_kept]]
        return replace(kept, cells=replace(kept.cells, count=kept.cells.count + dropped * (rank[is_kept] == 0)))

    @property
    def bin_width(self) -> float:
        """The most by which two scores in one bin differ."""
        logits = 2 * _LOGITS * 2.0 ** (max(self._lost_bits(self.level)[1:]) - _BITS)
        return float(np.tanh(logits / 4))

    def weights(self, *, is_weighted: bool) -> MergedWeights:
        cells = self.cells
        with np.errstate(divide="ignore", invalid="ignore"):
            concentration = np.nan_to_num(cells.squares / cells.weight**2)
        order = np.lexsort((self._bins_at(self.level), cells.key))
        return MergedWeights(cells.weight, cells.count, concentration, cells.mixed, order, is_weighted)


def hashed(column: pd.Series | np.ndarray) -> np.ndarray:
    """Whole numbers hash alike as integers and floats, since gaps in one batch make floats of them."""
    if column.dtype.kind in "biuf" and isinstance(column.dtype, np.dtype):
        numbers = np.asarray(column, dtype=np.float64) + 0.0
        if column.dtype.kind not in "iu" or np.abs(numbers).max() < 2**53:
            return numbers.view(np.uint64)
    return pd.util.hash_pandas_object(pd.Series(column), index=False).to_numpy()


def _decisions(answers: Any, edges: Sequence[float]) -> tuple[list[np.ndarray], np.ndarray | None]:
    """What must be equal within a cell, and the score to bin. Which class that is of can be settled later."""
    if isinstance(answers, Predictions):
        parts, scores = [hashed(pd.Series(map(key_of, answers.classes)))[answers.labels]], answers.probabilities
    elif np.ndim(answers) == 2:
        # A tie goes to the first class or to the last, by which is positive.
        scores = answers.astype(np.float64)
        parts = [scores.argmax(axis=1), scores[:, ::-1].argmax(axis=1), ((scores >= 0) & (scores <= 1)).all(axis=1)]
    elif answers.dtype.kind == "f":
        # Floats may be labels too. Those that cannot be scores keep their value.
        scores = answers.to_numpy(np.float64, na_value=np.nan)[:, None]
        is_fraction = (scores[:, 0] > 0) & (scores[:, 0] < 1)
        parts = [hashed(np.where(is_fraction, 0.5, scores[:, 0]))]
    else:
        return [hashed(answers)], None
    if scores is None:
        return parts, None
    if scores.shape[1] <= 2 or len(edges) > 1:
        parts += [band_of(column, edges) for column in scores.T]
    return parts, scores[:, -1] if scores.shape[1] <= 2 else scores.max(axis=1)


def _fingerprint(answers: Any, score: np.ndarray) -> np.ndarray:
    scores = answers.soft if isinstance(answers, Predictions) else np.asarray(answers)
    is_wide = scores.ndim == 2 and scores.shape[1] > 2
    return hashed((scores * np.arange(1, scores.shape[1] + 1)).sum(axis=1) if is_wide else score)


def _bins(scores: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        logits = np.log(scores / (1 - scores), dtype=np.float64)
    # Whatever is no score gets the lowest bin.
    return np.fmin(np.fmax((logits + _LOGITS) * (2**_BITS / 2 / _LOGITS), 0), 2**_BITS - 1).astype(np.uint64)


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Predictions):
        return join(parts)
    if len({np.shape(part)[1:] for part in parts}) > 1:
        raise InputError("A column of predictions must hold a list of the same length in every row.")
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts, ignore_index=True)


def _require_few(cells: int) -> None:
    if cells > MAX_COMBINATIONS:
        raise InputError(
            f"The rows have over {MAX_COMBINATIONS:,} combinations of label, answers and slices, which is the limit. "
            "Name fewer slices, and check that the predictions are labels or probabilities."
        )
