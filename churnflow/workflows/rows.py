"""From a dataset and its split to the task of a search, for `train`, `retrain` and `study` alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import strays
from churnflow.comparison.coding import factorize
from churnflow.comparison.weighting import weigh
from churnflow.console import note
from churnflow.data.columns import kind_of
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError, listing
from churnflow.evaluator.options import Options
from churnflow.models.model import Model
from churnflow.runtime.answers import Answers
from churnflow.runtime.values import as_keys, key_of, take
from churnflow.search.config import Config
from churnflow.search.task import Part


def usable_features(data: Dataset, config: Config) -> tuple[str, ...]:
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


def check_labels(data: Dataset, options: Options, champion: Answers | None = None) -> Options:
    """Refuse stray labels. The options that come back spare parts of these rows a second check, on fewer counts."""
    if data.target not in options.accepted(data):
        truth = factorize(data.labels, "labels")
        strays.check_labels(truth, champion.classes if champion else ())
        strays.check_coding(truth, {"champion": champion} if champion else {})
    return options.model_copy(update={"accept": (*options.accept, data.target)})


def threshold_notes(champion: Model, options: Options) -> list[str]:
    if (declared := champion.declared_threshold) is None:
        return []
    value, positive = declared
    if options.positive is not None and key_of(options.positive) != key_of(positive):
        value, positive = 1 - value, options.positive
    return [f"Production says {positive!r} from a score of {value:.4g}, so the champion is judged at that threshold."]


def student_settings(config: Config, student: str | None) -> dict[str, Any]:
    """The command line's student wins. The file's settings apply unless they are for another student."""
    if student in (None, "auto"):
        return config.student
    return {
        **(config.student if config.student.get("name", student) in (student, "auto") else {}),
        "name": student,
    }


def seed_for(seed: int, generation: int) -> int:
    """A retrain must not start from the champion's own random numbers, which would hide churn."""
    if seed < 0:
        raise InputError(f"The seed cannot be negative, got {seed}.")
    return int(np.random.SeedSequence([seed, generation]).generate_state(1)[0] >> 2)


def class_numbers(data: Dataset, classes: Sequence[Any]) -> np.ndarray:
    return factorize(data.labels, "labels").over(classes).labels.astype(np.intp)


def require_two_classes(data: Dataset, labels: np.ndarray) -> None:
    if len(np.unique(labels)) < 2:
        raise InputError(f"The target {data.target!r} has only one class in the training rows. A classifier needs two.")


def part(
    data: Dataset,
    rows: np.ndarray,
    labels: np.ndarray,
    config: Config,
    champion: Answers | None = None,
    times: np.ndarray | None = None,
) -> Part:
    weights: np.ndarray | float = 1.0
    if config.training_weights and len(rows):
        given = weigh(len(rows), data.column(config.training_weights).iloc[rows], None, None, None).weights
        weights = 1.0 if given is None else given / given.mean()
    return Part(
        take(data.features, rows),
        labels[rows],
        champion and champion.take(rows),
        weights,
        None if times is None else times[rows],
    )
