"""From a dataset and its split to the rows of a task, for `train`, `retrain` and `study` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from churnflow.comparison import strays
from churnflow.comparison.coding import factorize
from churnflow.comparison.weighting import weigh
from churnflow.console import note
from churnflow.data.columns import kind_of
from churnflow.data.dataset import Dataset, classes_of
from churnflow.data.splitting import Split, SplitRatios, SplitRecipe
from churnflow.data.times import times
from churnflow.errors import InputError, listing
from churnflow.evaluator.options import Options
from churnflow.methods import Rows
from churnflow.models.card import Card
from churnflow.models.loading import load_with_files
from churnflow.models.model import Model, open_model
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.values import as_keys, key_of
from churnflow.search.config import Config
from churnflow.students import Student
from churnflow.students.choosing import choose
from churnflow.workflows.request import Request


@dataclass(frozen=True, kw_only=True)
class FirstRows:
    """The rows and the student for a first model. `options` spare parts of these rows a second check of labels."""

    data: Dataset
    rows: Rows
    names: tuple[str, ...]
    classes: tuple[Any, ...]
    student: Student
    options: Options


class ChampionAnswers(NamedTuple):
    """Its predictions for the rows at these sorted positions: all, or of a large table those that the search needs."""

    positions: np.ndarray
    predictions: Predictions

    def take(self, rows: np.ndarray) -> Predictions:
        return self.predictions.take(np.searchsorted(self.positions, rows))

    def teaching(self, every: Rows, rows: np.ndarray) -> Rows:
        found = self.take(rows)
        return replace(every.take(rows), teacher=found.soft.astype(np.float32, copy=False), served=found.labels)


def without_champion(request: Request) -> FirstRows:
    """For `train` and `study`."""
    data = request.options.read(request.sources.data, request.sources.target).require_labels()
    options, classes, template = check_labels(data, request.options), classes_of(data.labels), None
    if request.student.is_trained_model:
        template = open_model(load_with_files(request.student.source, "student"), data, options.hints("candidate"))
    names = template.inputs.columns if template and data.array is None else _usable_features(data, request.config)
    moments = times(data, options.time) if options.time else None
    rows = as_rows(template.cast(data) if template else data, classes, request.config, times=moments)
    require_two_classes(data, rows.labels)
    student, notes = choose(request.student, rows.x, names, classes, template=template)
    for line in notes:
        note(line)
    return FirstRows(data=data, rows=rows, names=names, classes=classes, student=student, options=options)


def split_recipe(card: Card | None, names: tuple[str, ...], options: Options, config: Config) -> SplitRecipe:
    """The champion's, but for what the user has changed."""
    return SplitRecipe(
        features=card.split.features if card else names,
        shares=config.split or (card.split.shares if card else SplitRatios()),
        id=options.id,
        group=options.group,
        time=options.time,
    )


def _usable_features(data: Dataset, config: Config) -> tuple[str, ...]:
    """The feature columns of a first champion: all that can be learnt from."""
    names = data.reserve(config.training_weights).feature_names
    kinds = {name: kind_of(data.column(name)) for name in names}
    reasons = {
        "id": "whose values differ in nearly every row",
        "local date": "whose dates are not written as 2026-03-31",
        "nested": "whose cells are lists or records",
        "blank": "whose cells are all blank",
    }
    for kind, reason in reasons.items():
        if unusable := [name for name in names if kinds[name] == kind]:
            note(f"Not learning from {listing(unusable)}, {reason}.")
    usable = tuple(name for name in names if kinds[name] not in reasons)
    if mixed := [name for name in usable if kinds[name] == "category" and _has_case_twins(data.column(name))]:
        note(f"Some values of {listing(mixed)} differ only in letter case. Words count as one, single letters as two.")
    if data.array is None and not usable:
        raise InputError(f"There are no feature columns in {data.name}.")
    return usable


def _has_case_twins(column: pd.Series) -> bool:
    keys = set(as_keys(column)[1])
    return len({key.casefold() for key in keys}) < len(keys)


def check_labels(data: Dataset, options: Options, champion: ChampionAnswers | None = None) -> Options:
    """Refuse stray labels. The options that come back spare parts of these rows a second check, on fewer counts."""
    if data.target not in options.accepted(data):
        truth = factorize(data.labels, "labels")
        strays.check_labels(truth, champion.predictions.classes if champion else ())
        if champion:
            strays.check_coding(truth.take(champion.positions), {"champion": champion.predictions})
    return options.model_copy(update={"accept": (*options.accept, data.target)})


def threshold_notes(champion: Model, options: Options) -> list[str]:
    if (declared := champion.declared_threshold) is None:
        return []
    value, positive = declared
    if options.positive is not None and key_of(options.positive) != key_of(positive):
        value, positive = 1 - value, options.positive
    return [f"Production says {positive!r} from a score of {value:.4g}, so the champion is judged at that threshold."]


def seed_for(seed: int, generation: int) -> int:
    """A retrain must not start from the champion's own random numbers, which would hide churn."""
    return int(np.random.SeedSequence([seed, generation]).generate_state(1)[0] >> 2)


def require_two_classes(data: Dataset, labels: np.ndarray) -> None:
    if len(np.unique(labels)) < 2:
        raise InputError(f"The target {data.target!r} has only one class in the training rows. A classifier needs two.")


def as_rows(
    data: Dataset,
    classes: Sequence[Any],
    config: Config,
    times: np.ndarray | None = None,
    parts: Split | None = None,
) -> Rows:
    """All of the data's rows, with no teacher yet. With `parts`, only the training rows must have weights."""
    labels = factorize(data.labels, "labels").over(classes).labels.astype(np.intp)
    others: dict[str, Any] = {"x": data.features, "times": times, "weights": _training_weights(data, config, parts)}
    return Rows.without_teacher(labels, len(classes), **others)


def _training_weights(data: Dataset, config: Config, parts: Split | None) -> np.ndarray | float:
    """Scaled to a mean of 1 on the training rows."""
    if not config.training_weights:
        return 1.0
    column, weights = data.column(config.training_weights), np.ones(len(data))
    for rows in (np.arange(len(data)),) if parts is None or parts.folds else (parts.training, parts.selection):
        # A holdout file need not have the column.
        if len(rows) and (parts is None or rows is not parts.selection or column.iloc[rows].notna().any()):
            given = weigh(len(rows), column.iloc[rows], None, None, None).weights
            weights[rows] = 1.0 if given is None else given / given.mean()
    return weights
