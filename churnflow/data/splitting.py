"""Training, selection and gate rows, such that nobody is judged on rows they have seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from churnflow.console import note
from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import mix
from churnflow.data.lineage import Identity, Lineage, Seen, is_in
from churnflow.errors import InputError
from churnflow.runtime.values import as_numbers, parse_numbers
from churnflow.settings import Settings

PARTS = TRAINING, SELECTION, GATE = range(3)
_NAMES = "training", "selection", "gate"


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
    def identity(self) -> Identity:
        # In time order one group's rows fall on both sides on purpose, so the group identifies nothing.
        if self.time:
            return Identity((*self.features, self.time) if self.features else (), self.id)
        return Identity(self.features, self.group or self.id)

    def __str__(self) -> str:
        if self.time:
            return f"in order of {self.time!r}"
        return f"by a hash of {self.identity.key!r}" if self.identity.key else "by a hash of the features"


@dataclass(frozen=True)
class Split:
    """Row positions of each part. `left_out` counts rows that the champion had seen."""

    training: np.ndarray
    selection: np.ndarray
    gate: np.ndarray
    left_out: int
    lineage: Lineage

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in _NAMES}

    def __str__(self) -> str:
        return ", ".join(f"{size:,} {name}" for name, size in self.sizes.items()) + " rows"


def split(
    data: Dataset, recipe: SplitRecipe, champion: Lineage | None = None, holdout: np.ndarray | None = None
) -> Split:
    """With the `holdout` mask, only those rows judge, and they do not train."""
    identity = recipe.identity
    if identity.key and (blank := data.column(identity.key).isna()).any():
        raise InputError(f"Column {identity.key!r} identifies rows, but is missing in {blank.sum():,} of them.")
    hashes = identity.hashes(data)
    if holdout is not None:
        parts = _around_holdout(data, recipe, hashes, holdout)
    elif recipe.time:
        parts = _unskewed(_by_time(times(data, recipe.time), recipe.shares.fractions), recipe)
    else:
        parts = _unskewed(_by_hash(hashes, recipe.shares), recipe)
    known = {identity: hashes}
    trained, selected = (champion or Lineage()).find(data, known)
    seen = (trained & (parts > TRAINING)) | (selected & (parts == GATE))
    parts[seen] = np.where(trained[seen], TRAINING, SELECTION)
    rows = [np.flatnonzero(parts == part) for part in PARTS]
    for name, members in zip(_NAMES, rows, strict=True):
        if not len(members):
            cause = " The champion has seen the rest; add rows that it has not." if seen.any() else ""
            raise InputError(f"No {name} rows are left among the {len(data):,} rows.{cause}")

    def record(by: Identity, fallback: Seen | None = None) -> Seen:
        values = known[by] if by in known else by.hashes(data)
        return Seen(by, np.unique(values[rows[TRAINING]]), np.unique(values[rows[SELECTION]]), fallback)

    own = record(identity, record(Identity(identity.features)) if identity.key else None)
    return Split(rows[TRAINING], rows[SELECTION], rows[GATE], int(seen.sum()), Lineage((own,), complete=True))


def times(data: Dataset, name: str) -> np.ndarray:
    try:
        values = as_numbers(data.column(name))
    except ValueError as error:
        raise InputError(str(error)) from error
    if np.isnan(values).any():
        raise InputError(f"The time column {name!r} is missing in {np.isnan(values).sum():,} rows.")
    return values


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


def _around_holdout(data: Dataset, recipe: SplitRecipe, hashes: np.ndarray, holdout: np.ndarray) -> np.ndarray:
    judging = recipe.shares.fractions * [0, 1, 1] / recipe.shares.fractions[1:].sum()
    parts = np.full(len(data), TRAINING)
    if recipe.time:
        parts[holdout] = _by_time(times(data, recipe.time)[holdout], judging)
    else:
        # Rows that the recipe would send to selection or gate keep that part.
        usual = _by_hash(hashes[holdout], recipe.shares)
        drawn = np.where(_uniform(mix(hashes[holdout])) < judging[SELECTION], SELECTION, GATE)
        parts[holdout] = np.where(usual == TRAINING, drawn, usual)
    repeated = ~holdout & is_in(hashes, hashes[holdout])
    if repeated.any():
        note(f"Removed {repeated.sum():,} training rows that are also in the holdout.")
    parts[repeated] = -1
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
