"""Finding the rows of a model's table again in another file, which may have been rounded, refreshed or renumbered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import mix, number_copies
from churnflow.data.overlap import Overlap
from churnflow.data.views import View, choose_views, hash_cells, hash_keys, hash_labels, hash_rows, hash_views

# A row's part. One that the model's table did not hold is NEW.
TRAINING, SELECTION, GATE, NEW = range(4)

# The views of more rows would outweigh the model. These many still show that old rows came back changed.
MOST_ROWS_WITH_VIEWS = 250_000
_MANY_ROWS = 1_000_000
# Up to this chance of a false match, every match is left out: that costs few rows, and no test is needed.
_LOW_CHANCE = 0.05
# Up to this one, matches are left out once some are known to be real.
_TOLERABLE_CHANCE = 0.15
_NEGLIGIBLE_CHANCE, _USELESS_CHANCE = 0.005, 0.95
_ALL, _NEARLY_ALL = 0.995, 0.98
# Old rows that cannot be picked out are a doubt from these fractions of the rows.
_BLURRED_FRACTION, _MISSED_FRACTION = 0.1, 0.01


@dataclass(frozen=True)
class Match:
    """`parts` has the part that each row had for the model. `doubt` says why more old rows may be among the rest."""

    parts: np.ndarray
    doubt: str | None = None

    @property
    def seen(self) -> np.ndarray:
        return self.parts < GATE

    def __or__(self, other: "Match") -> "Match":
        return Match(np.minimum(self.parts, other.parts), self.doubt or other.doubt)


@dataclass(frozen=True)
class KnownRows:
    """Hashes of each row of a model's table, the gate rows too, since they show what chance gives.

    Attributes:
        features, key, time: The names of the columns. The key is an id, or with `grouped` a group.
        parts: Each row's part.
        labels, exact, keys, times: A hash per row: of its label, its features, its key and its time. All but
            `exact` may be missing.
        partial: A hash per view and row. For a large table it covers only the first rows.
    """

    features: tuple[str, ...]
    key: str | None
    grouped: bool
    time: str | None
    views: tuple[View, ...]
    parts: np.ndarray
    labels: np.ndarray | None
    exact: np.ndarray
    partial: np.ndarray
    keys: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        data: Dataset,
        parts: np.ndarray,
        features: Sequence[str],
        key: str | None,
        grouped: bool,
        time: str | None,
        *,
        in_order: bool,
    ) -> Self:
        """Unless they must stay `in_order`, a large table's rows get only the views that would be stored."""
        known = cls(
            features=tuple(features),
            key=key,
            grouped=grouped,
            time=time,
            views=(),
            parts=parts.astype(np.uint8),
            labels=hash_labels(data.labels) if data.target else None,
            exact=hash_rows(data, features),
            partial=np.empty((0, 0), dtype=np.uint32),
            keys=hash_keys(data.column(key)) if key else None,
            times=hash_cells(data.column(time)).astype(np.uint32) if time else None,
        )
        views = choose_views(data, features)
        if len(data) > _MANY_ROWS and not in_order:
            known, data = known.take(order := np.argsort(known.exact)), data.take(order[:MOST_ROWS_WITH_VIEWS])
        partial = hash_views(data, features, views).astype(np.uint32)
        useful = [_chance(_at_times(hashes, known.times)) <= _USELESS_CHANCE for hashes in partial]
        return replace(known, views=tuple(compress(views, useful)), partial=partial[useful])

    def take(self, rows: np.ndarray) -> Self:
        """`rows` are positions, those that `partial` covers first."""
        per_row = {name: getattr(self, name) for name in ("parts", "labels", "exact", "keys", "times")}
        taken = {name: values[rows] for name, values in per_row.items() if values is not None}
        return replace(self, partial=self.partial[:, rows[rows < self.partial.shape[1]]], **taken)

    def find(self, data: Dataset, *, exact_only: bool = False) -> tuple[Match, np.ndarray]:
        """The data's rows among these, and the mask of these that it holds."""
        search = _Search(self, data)
        search.by_features()
        if not exact_only:
            search.by_key()
            search.by_count()
            search.by_views()
        return Match(search.parts, search.doubt), search.found


def _at_times(hashes: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """The same features at another time are another row."""
    hashes = hashes.astype(np.uint64, copy=False)
    return hashes if times is None else mix(hashes) + times[: len(hashes)]


def _chance(hashes: np.ndarray) -> float:
    return Overlap(hashes, hashes[:0], hashes, hashes[:0]).chance


class _Search:
    """Each step looks at the old and new rows that the steps before it left over."""

    def __init__(self, known: KnownRows, data: Dataset) -> None:
        self.known, self.data = known, data
        # Without the old labels, all rows count as having the same one.
        self.old_labels = np.zeros(len(known.parts), dtype=np.uint32) if known.labels is None else known.labels
        self.labels = np.zeros(len(data), dtype=np.uint32) if known.labels is None else hash_labels(data.labels)
        self.parts, self.found = np.full(len(data), NEW, dtype=np.uint8), np.zeros(len(known.parts), dtype=bool)
        self.doubt: str | None = None
        timed = known.time is not None and data.has([known.time])
        self.times = hash_cells(data.column(str(known.time))).astype(np.uint32) if timed else None
        self.timeless = known.exact, hash_rows(data, known.features)
        self.exact = self._timed(*self.timeless)

    def _timed(self, old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _at_times(old, None if self.times is None else self.known.times), _at_times(new, self.times)

    @property
    def _is_done(self) -> bool:
        return not (self.known.parts[~self.found] < GATE).any() or not (self.parts == NEW).any()

    def _left(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.flatnonzero(~self.found[: len(old)]), np.flatnonzero(self.parts == NEW)

    def _overlap(self, old: np.ndarray, new: np.ndarray) -> Overlap:
        old_rows, new_rows = self._left(old)
        return Overlap(old[old_rows], new[new_rows], self.old_labels[old_rows], self.labels[new_rows])

    def _accept(self, overlap: Overlap, old: np.ndarray, *, every_copy: bool) -> int:
        """Mark the rows that pair off, and say how many. Equal rows are alike, so it does not matter which."""
        old_rows, new_rows = self._left(old)
        if not len(old_rows):
            return 0
        old_parts, partners = self.known.parts[old_rows], overlap.partners
        parts, found = np.where(partners >= 0, old_parts[partners], NEW), np.zeros(len(old_rows), dtype=bool)
        old_rare, new_rare = overlap.is_rare[overlap.old], overlap.is_rare[overlap.new]
        if every_copy:
            # Also copies that a join made, and rows whose label was corrected.
            earliest = np.full(overlap.size, NEW, dtype=np.uint8)
            np.minimum.at(earliest, overlap.old, old_parts)
            parts = np.where((partners < 0) & new_rare, earliest[overlap.new], parts)
            found = old_rare & (overlap.new_counts[overlap.old] > 0)
        if overlap.chance <= _TOLERABLE_CHANCE:
            # Of a much-repeated row, as many copies are old as the rare rows suggest.
            returned = np.mean(overlap.new_counts[overlap.old[old_rare]] > 0)
            parts[~new_rare & (number_copies(overlap.new) >= returned * overlap.old_counts[overlap.new])] = NEW
        found[partners[(partners >= 0) & (parts < NEW)]] = True
        self.parts[new_rows], self.found[old_rows] = parts, found
        return int((parts < NEW).sum())

    def by_features(self) -> None:
        overlap = self._overlap(*self.exact)
        if overlap.chance <= _LOW_CHANCE:
            self._accept(overlap, self.exact[0], every_copy=True)

    def by_key(self) -> None:
        known = self.known
        if known.keys is None or not self.data.has([str(known.key)]):
            return
        keys = self._timed(known.keys, hash_keys(self.data.column(str(known.key))))
        if known.grouped:
            self._by_group(*keys)
        elif not self._is_done and not self._overlap(*keys).labels_disagree():
            with_features = [mix(key) + features for key, features in zip(keys, self.exact, strict=True)]
            for old, new in (with_features, keys):
                if not self._is_done and not (overlap := self._overlap(old, new)).labels_disagree():
                    self._accept(overlap, old, every_copy=True)

    def _by_group(self, old: np.ndarray, new: np.ndarray) -> None:
        """Any row of a group that the model has seen counts as seen."""
        overlap = Overlap(self.exact[0], self.exact[1], self.old_labels, self.labels)
        paired = (overlap.partners >= 0) & (self.parts < NEW)
        renumbered = paired.sum() > 30 and np.mean(old[overlap.partners[paired]] == new[paired]) < 0.5
        groups, parts = (new, self.parts) if renumbered else (old, self.known.parts)
        earliest = pd.Series(parts).groupby(groups).min().reindex(new, fill_value=NEW).to_numpy()
        self.parts = np.minimum(self.parts, earliest)
        if not renumbered:
            self.found |= pd.Series(old).isin(new).to_numpy()

    def by_count(self) -> None:
        """A file that holds the whole old table, and more, has each old row as often as before, or more often."""
        if not self._is_done and (overlap := self._overlap(*self.exact)).paired_fractions[0] >= _ALL:
            self._accept(overlap, self.exact[0], every_copy=False)

    def by_views(self) -> None:
        if self._is_done:
            return
        known, covered = self.known, self.known.partial.shape[1]
        partial = hash_views(self.data, known.features, known.views).astype(np.uint32)
        views = [self.exact, *(self._timed(old, new) for old, new in zip(known.partial, partial, strict=True))]
        if self.times is not None and _chance(known.exact) <= _LOW_CHANCE:
            views.append(self.timeless)
        before = self.found.copy()
        gains = self._best_views_first(views)
        # Once old rows are known to have changed, the last few need no proof of their own.
        for old, new in views if gains else ():
            if not self._is_done and _chance(old) * np.mean(~self.found[: len(old)]) <= _NEGLIGIBLE_CHANCE:
                gains.append(self._accept(self._overlap(old, new), old, every_copy=False))

        lost = ~self.found & (known.parts < GATE)
        # The views would have found as large a fraction of the rows that they do not cover.
        found_fraction = (self.found & ~before)[:covered].sum() / max((~before[:covered]).sum(), 1)
        missed = (
            min(int(lost[:covered].sum()), _further_gains(gains, lost[:covered].mean()))
            + found_fraction * lost[covered:].sum()
        )
        if missed > _MISSED_FRACTION * (self.parts >= GATE).sum():
            self.doubt = "their values have changed since"

    def _best_views_first(self, views: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[int]:
        """How many more rows each view that shows old rows has found. The first view is the exact one."""
        pending, gains = dict(enumerate(views)), []
        while not self._is_done:
            overlaps = {number: self._overlap(*view) for number, view in pending.items()}
            shown = {number: overlap for number, overlap in overlaps.items() if _shows_old_rows(overlap, number == 0)}
            clear = [number for number, overlap in shown.items() if _tells_them_apart(overlap)]
            if not clear:
                if any(overlap.old_fraction >= _BLURRED_FRACTION for overlap in shown.values()):
                    self.doubt = "too many new rows equal an old one by chance"
                break
            best = min(clear, key=lambda number: (round(shown[number].chance, 2), -shown[number].old_fraction))
            gains.append(
                self._accept(shown[best], pending.pop(best)[0], every_copy=shown[best].chance <= _NEGLIGIBLE_CHANCE)
            )
        return gains


def _further_gains(gains: Sequence[int], lost_fraction: float) -> float:
    """The rows that more views would find, if each found fewer than the last at the rate of the last two."""
    found = sorted(filter(None, gains))
    if len(found) < 2:
        return 0
    # A file that holds nearly all of the old rows most likely holds them all.
    if lost_fraction < 0.05:
        return np.inf
    rate = min(found[0] / found[1], 0.9)
    return found[0] * rate / (1 - rate)


def _shows_old_rows(overlap: Overlap, is_exact: bool) -> bool:
    # In a coarse view, drift alone can bring many rows to the commoner values.
    if not (is_exact or overlap.chance <= _TOLERABLE_CHANCE or overlap.fraction_by_returns):
        return False
    return overlap.old_fraction > 0 and not overlap.labels_disagree(
        min(overlap.old_fraction / overlap.match_fraction, 1)
    )


def _tells_them_apart(overlap: Overlap) -> bool:
    return overlap.chance <= _TOLERABLE_CHANCE or max(overlap.paired_fractions) >= _NEARLY_ALL
