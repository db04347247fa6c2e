"""Training, selection and gate rows, such that nobody is judged on rows they have seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from churnflow.console import note
from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import hash_columns, hash_features, mix, spread_copies
from churnflow.data.folds import Folds, cross_fitted, forward, uniform
from churnflow.data.lineage import Lineage
from churnflow.data.recognition import GATE, NEW, SELECTION, TRAINING, KnownRows, Match
from churnflow.data.times import times
from churnflow.errors import InputError
from churnflow.settings import Settings

_NAMES = "training", "selection", "gate"
_ALL_SEEN = " The champion has seen the rest; add rows that it has not. If these are new, pass --unseen."


class SplitRatios(Settings):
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
    shares: SplitRatios = SplitRatios()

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

    def remember(self, data: Dataset, parts: np.ndarray, *, in_order: bool = False) -> KnownRows:
        grouped = self.key is not None and self.key == self.group
        return KnownRows.of(data, parts, self.features, self.key, grouped, self.time, in_order=in_order)

    def __str__(self) -> str:
        if self.time:
            return f"in order of {self.time!r}"
        return f"by a hash of {self.key!r}" if self.key else "by a hash of the features"


@dataclass(frozen=True)
class Split:
    """A table's rows by part.

    Attributes:
        training, selection, gate: Row positions.
        new: The positions of the rows that were not in the champion's table.
        untaught: How many of the training rows the champion is not known to have trained on.
        left_out: How many rows do not judge, because the champion has seen them.
        lineage: Of these rows.
        inherited: Of the champion's other rows, for a model that builds on it.
        folds: Set where every row trains. The selection rows are then also the gate rows.
    """

    training: np.ndarray
    selection: np.ndarray
    gate: np.ndarray
    new: np.ndarray
    untaught: int
    left_out: int
    lineage: Lineage
    inherited: Lineage
    folds: Folds | None = None

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in _NAMES}

    def __str__(self) -> str:
        if self.folds:
            how, count = "forward" if self.folds.forward else "out of fold", len(self.folds.each)
            return (
                f"all {len(self.training):,} rows train, and {len(self.gate):,} new ones select and judge, predicted "
                f"{how} in {count} fold{'s' if count > 1 else ''}"
            )
        return ", ".join(f"{size:,} {name}" for name, size in self.sizes.items() if size) + " rows"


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
    match, inherited = _find_seen(data, recipe, champion or Lineage(), unseen, refuse_doubt=holdout is None)
    if holdout is not None:
        parts = _around_holdout(data, recipe, holdout, unseen)
    elif recipe.time:
        fractions = _leaving_new_rows_to_train(recipe.shares.fractions, match)
        parts = _unskewed(_by_time(times(data, recipe.time), fractions), fractions, recipe)
    else:
        parts = _unskewed(_by_hash(recipe.hashes(data), recipe.shares), recipe.shares.fractions, recipe)
    return _finished(data, recipe, parts, match, inherited, needed=(TRAINING, SELECTION, GATE))


def split_for_refit(
    data: Dataset, recipe: SplitRecipe, champion: Lineage, count: int, *, unseen: bool = False, most: int | None = None
) -> Split:
    """Every row trains, and those that the champion has not seen judge, in at most `count` folds.

    Of a large table, only about the `most` do.
    """
    match, inherited = _find_seen(data, recipe, champion, unseen, refuse_doubt=True)
    hashes, fractions, is_new = recipe.hashes(data), recipe.shares.fractions, ~match.seen
    if not is_new.any():
        raise InputError(f"No rows are left to judge on among the {len(data):,} rows.{_ALL_SEEN}")
    if recipe.time:
        fraction = fractions[1:].sum() if most is None else most / len(data)
        folds = forward(times(data, recipe.time), hashes, is_new, count, fraction)
    else:
        _unskewed(_by_hash(hashes, recipe.shares), fractions, recipe)
        folds = cross_fitted(hashes, is_new, count, most)
    if len(np.unique(folds.groups)) < 2:
        raise InputError(
            f"Splitting {recipe} leaves {len(folds.judging):,} of the {is_new.sum():,} new rows to judge on, with too "
            "few distinct values to split on: add rows, or name a finer --id, --group or --time column."
        )
    return Split(
        training=np.arange(len(data)),
        selection=folds.judging,
        gate=folds.judging,
        new=np.flatnonzero(match.parts == NEW),
        untaught=int((match.parts > TRAINING).sum()),
        left_out=int(match.seen.sum()),
        lineage=Lineage((recipe.remember(data, np.full(len(data), TRAINING)),), complete=True),
        inherited=inherited,
        folds=folds,
    )


def split_for_judging(data: Dataset, recipe: SplitRecipe, models: Lineage, *, unseen: bool = False) -> Split:
    """For a job that trains nothing. Only the rows that the models trained on are in `training`."""
    match, inherited = _find_seen(data, recipe, models, unseen, refuse_doubt=True)
    parts, free = np.full(len(data), GATE), np.flatnonzero(match.parts > TRAINING)
    if len(free):
        parts[free] = _selection_or_gate(data.take(free), recipe)
    return _finished(data, recipe, parts, match, inherited, needed=(SELECTION, GATE))


def _find_seen(
    data: Dataset, recipe: SplitRecipe, lineage: Lineage, unseen: bool, *, refuse_doubt: bool
) -> tuple[Match, Lineage]:
    if recipe.key and (blank := data.column(recipe.key).isna()).any():
        raise InputError(f"Column {recipe.key!r} identifies rows, but is missing in {blank.sum():,} of them.")
    match, inherited = lineage.find(data, exact_only=unseen)
    if match.doubt and refuse_doubt:
        raise InputError(
            f"The champion has seen some of the rows of {data.name}, but which cannot be told, since {match.doubt}. "
            "Name rows that it never saw with --holdout FILE. If it has seen none of these, pass --unseen."
        )
    return match, inherited


def _finished(
    data: Dataset, recipe: SplitRecipe, parts: np.ndarray, match: Match, inherited: Lineage, needed: tuple[int, ...]
) -> Split:
    """A row that the champion has seen keeps its earlier part."""
    seen = match.parts < parts
    parts = np.minimum(parts, match.parts)
    rows = [np.flatnonzero(parts == part) for part in (TRAINING, SELECTION, GATE)]
    for part in (part for part in needed if not len(rows[part])):
        raise InputError(
            f"No {_NAMES[part]} rows are left among the {len(data):,} rows.{_ALL_SEEN if match.seen.any() else ''}"
        )
    used = np.flatnonzero(parts >= TRAINING)
    own = recipe.remember(data if len(used) == len(data) else data.take(used), parts[used])
    return Split(
        training=rows[TRAINING],
        selection=rows[SELECTION],
        gate=rows[GATE],
        new=np.flatnonzero(match.parts == NEW),
        untaught=int((match.parts[rows[TRAINING]] > TRAINING).sum()),
        left_out=int(seen.sum()),
        lineage=Lineage((own,), complete=True),
        inherited=inherited,
    )


def _leaving_new_rows_to_train(fractions: np.ndarray, match: Match) -> np.ndarray:
    """In time order the newest rows judge. If those were all that the champion lacks, students would learn nothing.

    So at most half of the rows that it has not trained on judge, or as many as judged last time if that is more.
    """
    usual, lacking = fractions[1:].sum(), np.mean(match.parts > TRAINING)
    judging = min(usual, max(max(usual, 0.5) * lacking, np.mean(np.isin(match.parts, (SELECTION, GATE)))))
    return np.array([1 - judging, *(fractions[1:] * judging / usual)]) if judging < usual else fractions


def _by_hash(hashes: np.ndarray, shares: SplitRatios) -> np.ndarray:
    return np.searchsorted(shares.fractions.cumsum()[:2], uniform(hashes), side="right")


def _by_time(moments: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Rows of one moment stay together."""
    return np.searchsorted(
        np.quantile(moments, fractions.cumsum()[:2].clip(max=1), method="higher"), moments, side="right"
    )


def _selection_or_gate(data: Dataset, recipe: SplitRecipe) -> np.ndarray:
    fractions = recipe.shares.fractions * [0, 1, 1] / recipe.shares.fractions[1:].sum()
    if recipe.time:
        return _by_time(times(data, recipe.time), fractions)
    # Rows that the recipe would send to selection or gate keep that part.
    hashes = recipe.hashes(data)
    usual, drawn = (
        _by_hash(hashes, recipe.shares),
        np.where(uniform(mix(hashes)) < fractions[SELECTION], SELECTION, GATE),
    )
    return np.where(usual == TRAINING, drawn, usual)


def _around_holdout(data: Dataset, recipe: SplitRecipe, holdout: np.ndarray, unseen: bool) -> np.ndarray:
    """Rows that must neither train nor judge get the part -1."""
    parts, others, held = np.full(len(data), TRAINING), np.flatnonzero(~holdout), data.take(np.flatnonzero(holdout))
    parts[holdout] = _selection_or_gate(held, recipe)
    match, repeated = recipe.remember(data.take(others), parts[others], in_order=True).find(held, exact_only=unseen)
    if match.doubt:
        raise InputError(
            f"Some rows of the holdout are in {data.name} too, but which cannot be told, since {match.doubt}. "
            "Remove them there, or name a column that identifies rows with --id. If none is in both, pass --unseen."
        )
    if repeated.any():
        note(f"Removed {repeated.sum():,} training rows that are also in the holdout.")
    parts[others[repeated]] = -1
    return parts


def _unskewed(parts: np.ndarray, fractions: np.ndarray, recipe: SplitRecipe) -> np.ndarray:
    counts = np.bincount(parts, minlength=3)
    if (counts < fractions * len(parts) / 2.5).any():
        sizes = ", ".join(f"{count:,} {name}" for count, name in zip(counts, _NAMES, strict=True))
        raise InputError(
            f"Splitting {recipe} gives {sizes} rows, far from the shares asked for. There are too few "
            "distinct values to split on: add rows, or name a finer --id, --group or --time column."
        )
    return parts
