"""Training, selection and gate rows, such that nobody is judged on rows they have seen."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, model_validator

from churnflow.console import note
from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import hash_columns, hash_features, mix, spread_copies
from churnflow.data.lineage import Lineage
from churnflow.data.recognition import GATE, SELECTION, TRAINING, KnownRows
from churnflow.errors import InputError
from churnflow.runtime.values import as_keys, as_numbers, key_of, parse_numbers
from churnflow.settings import Settings

_NAMES = "training", "selection", "gate"
_MONTH, _YEAR = "(?:0?[1-9]|1[0-2])", r"(?:19|20)\d\d"
# As in 03.2024, 032024 and 31032024. Read as a number, 03.2020 loses its last zero.
_YEAR_LAST = rf"{_MONTH}\.(?:19|20)\d\d?|(?:{_MONTH}|[0-3]?\d[0-3]\d){_YEAR}"
_UNEVEN_MONTH = rf"{_YEAR}\.{_MONTH}"


class Shares(Settings):
    training: PositiveFloat = 70
    selection: PositiveFloat = 15
    gate: PositiveFloat = 15

    @property
    def fractions(self) -> np.ndarray:
        shares = np.array([self.training, self.selection, self.gate])
        return shares / shares.sum()


class SplitRecipe(Settings):
    """Stored with each model, so that a row keeps its part from one retrain to the next."""

    format: int = 1
    features: tuple[str, ...]
    id: str | None = None
    group: str | None = None
    time: str | None = None
    shares: Shares = Shares()

    @model_validator(mode="after")
    def _readable(self) -> Self:
        if self.format > 1:
            raise ValueError("The champion's split was written by a newer churnflow. Upgrade it.")
        return self

    @property
    def key(self) -> str | None:
        # In time order one group's rows fall on both sides on purpose, so the group identifies nothing.
        return self.id if self.time else self.group or self.id

    def hashes(self, data: Dataset) -> np.ndarray:
        """What decides each row's part, where time does not."""
        if self.key:
            return hash_columns([data.column(self.key)], len(data), exact=True)
        for name in self.features:
            data.label_of(name)
        return spread_copies(hash_features(data.features, self.features), data.labels)

    def remember(self, data: Dataset, parts: np.ndarray) -> KnownRows:
        grouped = self.key is not None and self.key == self.group
        return KnownRows.of(data, parts, self.features, self.key, grouped, self.time)

    def __str__(self) -> str:
        if self.time:
            return f"in order of {self.time!r}"
        return f"by a hash of {self.key!r}" if self.key else "by a hash of the features"


@dataclass(frozen=True)
class Split:
    """Attributes:
    training, selection, gate: Row positions.
    new: The positions of the rows that were not in the champion's table.
    left_out: How many rows do not judge, because the champion has seen them.
    lineage: Of these rows.
    inherited: Of the champion's other rows, for a model that builds on it.
    """

    training: np.ndarray
    selection: np.ndarray
    gate: np.ndarray
    new: np.ndarray
    left_out: int
    lineage: Lineage
    inherited: Lineage

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in _NAMES}

    def __str__(self) -> str:
        return ", ".join(f"{size:,} {name}" for name, size in self.sizes.items()) + " rows"


def split(
    data: Dataset,
    recipe: SplitRecipe,
    champion: Lineage | None = None,
    holdout: np.ndarray | None = None,
    *,
    unseen: bool = False,
) -> Split:
    """With the `holdout` mask, only those rows judge, and they do not train.

    `unseen` is the user's word that rows which only resemble old ones are new.
    """
    if recipe.key and (blank := data.column(recipe.key).isna()).any():
        raise InputError(f"Column {recipe.key!r} identifies rows, but is missing in {blank.sum():,} of them.")
    if holdout is not None:
        parts = _around_holdout(data, recipe, holdout, unseen)
    elif recipe.time:
        parts = _unskewed(_by_time(times(data, recipe.time), recipe.shares.fractions), recipe)
    else:
        parts = _unskewed(_by_hash(recipe.hashes(data), recipe.shares), recipe)
    match, inherited = (champion or Lineage()).find(data, exact_only=unseen)
    if match.doubt and holdout is None:
        raise InputError(
            f"The champion has seen some of the rows of {data.name}, but which cannot be told, since {match.doubt}. "
            "Name rows that it never saw with --holdout FILE. If it has seen none of these, pass --unseen."
        )
    seen = match.parts < parts
    parts = np.minimum(parts, match.parts)
    rows = [np.flatnonzero(parts == part) for part in (TRAINING, SELECTION, GATE)]
    for name, members in zip(_NAMES, rows, strict=True):
        if not len(members):
            cause = " The champion has seen the rest; add rows that it has not. If these are new, pass --unseen."
            raise InputError(f"No {name} rows are left among the {len(data):,} rows.{cause if seen.any() else ''}")
    used = np.flatnonzero(parts >= TRAINING)
    own = recipe.remember(data if len(used) == len(data) else data.take(used), parts[used])
    return Split(
        training=rows[TRAINING],
        selection=rows[SELECTION],
        gate=rows[GATE],
        new=np.flatnonzero(match.parts > GATE),
        left_out=int(seen.sum()),
        lineage=Lineage((own,), complete=True),
        inherited=inherited,
    )


def times(data: Dataset, name: str) -> np.ndarray:
    try:
        values = as_numbers(data.column(name))
    except ValueError as error:
        raise InputError(str(error)) from error
    if np.isnan(values).any():
        raise InputError(f"The time column {name!r} is missing in {np.isnan(values).sum():,} rows.")
    if (spelt := _misleading_date(data.cells(name))) is not None:
        raise InputError(
            f"The time column {name!r} has dates such as {spelt}, which sort wrongly as numbers. "
            "Write them as 2026-03-31."
        )
    return values


def _misleading_date(cells: pd.Series) -> str | None:
    """A date that passes for a number and sorts wrongly as one, if the column holds such dates."""
    if not re.fullmatch(f"{_YEAR_LAST}|{_UNEVEN_MONTH}", key_of(cells.iloc[0])):
        return None
    keys = pd.Series(as_keys(cells)[1][:-1])
    # 2024.11 comes before 2024.2.
    uneven = keys.str.fullmatch(_UNEVEN_MONTH).all() and all(
        keys.str.contains(end).any() for end in (r"\.[2-9]$", r"\.1\d")
    )
    return keys[0] if uneven or keys.str.fullmatch(_YEAR_LAST).all() else None


def since(data: Dataset, column: str | None, start: str) -> np.ndarray:
    """The mask of the rows at or after a time."""
    if column is None:
        raise InputError("--holdout-since needs --time, the column to compare it with.")
    (moment,) = parse_numbers([start])
    if np.isnan(moment):
        raise InputError(f"--holdout-since takes a number or an ISO date such as 2026-03-01, got {start!r}.")
    mask = times(data, column) >= moment
    if mask.all() or not mask.any():
        raise InputError(f"{'Every' if mask.any() else 'No'} row has {column!r} at or after {start}.")
    return mask


def _uniform(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(11)) / 2.0**53


def _by_hash(hashes: np.ndarray, shares: Shares) -> np.ndarray:
    return np.searchsorted(shares.fractions.cumsum()[:2], _uniform(hashes), side="right")


def _by_time(moments: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Rows of one moment stay together."""
    return np.searchsorted(np.quantile(moments, fractions.cumsum()[:2], method="higher"), moments, side="right")


def _around_holdout(data: Dataset, recipe: SplitRecipe, holdout: np.ndarray, unseen: bool) -> np.ndarray:
    """Rows that must neither train nor judge get the part -1."""
    judging = recipe.shares.fractions * [0, 1, 1] / recipe.shares.fractions[1:].sum()
    parts, others, held = np.full(len(data), TRAINING), np.flatnonzero(~holdout), data.take(np.flatnonzero(holdout))
    if recipe.time:
        parts[holdout] = _by_time(times(data, recipe.time)[holdout], judging)
    else:
        # Rows that the recipe would send to selection or gate keep that part.
        hashes = recipe.hashes(held)
        usual = _by_hash(hashes, recipe.shares)
        drawn = np.where(_uniform(mix(hashes)) < judging[SELECTION], SELECTION, GATE)
        parts[holdout] = np.where(usual == TRAINING, drawn, usual)
    match, repeated = recipe.remember(data.take(others), parts[others]).find(held, exact_only=unseen)
    if match.doubt:
        raise InputError(
            f"Some rows of the holdout are in {data.name} too, but which cannot be told, since {match.doubt}. "
            "Remove them there, or name a column that identifies rows with --id. If none is in both, pass --unseen."
        )
    if repeated.any():
        note(f"Removed {repeated.sum():,} training rows that are also in the holdout.")
    parts[others[repeated]] = -1
    return parts


def _unskewed(parts: np.ndarray, recipe: SplitRecipe) -> np.ndarray:
    counts = np.bincount(parts, minlength=3)
    if (counts < recipe.shares.fractions * len(parts) / 2.5).any():
        sizes = ", ".join(f"{count:,} {name}" for count, name in zip(counts, _NAMES, strict=True))
        raise InputError(
            f"Splitting {recipe} gives {sizes} rows, far from the shares asked for. There are too few "
            "distinct values to split on: add rows, or name a finer --id, --group or --time column."
        )
    return parts
