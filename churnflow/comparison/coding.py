"""Labels and predictions of any type, as positions in one list of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import strays
from churnflow.errors import InputError, listing
from churnflow.limits import MAX_CLASSES
from churnflow.runtime.predictions import Predictions, decide
from churnflow.runtime.values import key_of, positions


@dataclass(frozen=True)
class Coded:
    """Every model's answers over the same sorted classes. `labels` is None for unlabelled rows."""

    classes: tuple[Any, ...]
    labels: np.ndarray | None
    answers: dict[str, Predictions]
    positive: int | None

    @property
    def names(self) -> list[str]:
        return [str(value) if isinstance(value, bool | str) else key_of(value) for value in self.classes]

    @property
    def has_new_class(self) -> bool:
        """Whether some label is of a class that the champion never gives, or with scores never gives any chance."""
        old = self.answers["champion"]
        given = np.unique(old.labels) if old.probabilities is None else np.flatnonzero(old.probabilities.any(axis=0))
        return self.labels is not None and len(given) < len(self.classes) and not np.isin(self.labels, given).all()


def factorize(values: Any, what: str) -> Predictions:
    """Any column of names as codes."""
    column = values if isinstance(values, np.ndarray | pd.Series) else pd.Series(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1 or not len(column):
        raise InputError(f"The {what} must be one value per row, and not empty; got the shape {column.shape}.")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        low, high = int(column.min()), int(column.max())
        # Class numbers need no hash table.
        if low >= 0 and high < MAX_CLASSES:
            codes = np.asarray(column).astype(np.int16)
            present = np.zeros(high + 1, dtype=bool)
            present[[low, high] if high - low < 2 else column] = True
            codes = codes if present.all() else (present.cumsum() - 1).astype(np.int16)[codes]
            return Predictions(tuple(np.flatnonzero(present).tolist()), codes)
    codes, uniques = pd.factorize(column)
    if codes.min() < 0:
        raise InputError(f"The {what} are missing in {(codes < 0).sum():,} rows, first in row {codes.argmin() + 1:,}.")
    return Predictions(tuple(uniques.tolist()), codes)


def in_sorted_order(values: Sequence[Any]) -> tuple[Any, ...]:
    unique = list({key_of(value): value for value in reversed(values)}.values())
    keys = pd.Series([key_of(value) for value in unique])
    numbers = pd.to_numeric(keys, errors="coerce")
    return tuple(unique[position] for position in (keys if numbers.hasnans else numbers).argsort())


def _scores(values: Any, truth: Predictions | None) -> np.ndarray | None:
    """The values as an array if they are scores, and None if they are labels."""
    if isinstance(values, Predictions) or (isinstance(values, pd.Series) and values.dtype.kind != "f"):
        return None
    array = np.asarray(values)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.dtype.kind != "f" or not array.size:
        return None
    if array.ndim == 1:
        first = pd.unique(array[:1000])
        if truth is not None and (positions(first, truth.classes) >= 0).all() and (first % 1).any():
            return None
        if not any((np.nan_to_num(values) % 1).any() for values in (first, array)):
            return None
    return array.astype(np.float64, copy=False)


def _from_scores(
    scores: np.ndarray, role: str, classes: Sequence[Any], positive: Any, threshold: float | None
) -> Predictions:
    if not (scores.min() >= 0 and scores.max() <= 1):
        raise InputError(f"The {role}'s scores must be probabilities from 0 to 1, with none missing.")
    width = 2 if scores.ndim == 1 else scores.shape[1]
    if len(classes) < width and (positions(classes, range(width)) >= 0).all():
        classes = range(width)
    if len(classes) != width:
        raise InputError(
            f"The {role}'s scores are for {width} classes, but the classes seen are {listing(classes)}. "
            "Name the classes, in the order of the scores, with `classes`."
        )
    if threshold is not None and width != 2:
        raise InputError(f"A threshold needs two classes, but the {role}'s scores are for {width}.")
    first_is_positive = positive is not None and key_of(positive) == key_of(classes[0])
    if width == 2 and first_is_positive:
        classes, scores = classes[::-1], scores if scores.ndim == 1 else scores[:, ::-1]
    if scores.ndim == 1:
        scores, threshold = np.stack([1 - scores, scores]).T, 0.5 if threshold is None else threshold
    return decide(classes, scores, threshold)


def code(
    labels: Any,
    predictions: Mapping[str, Any],
    *,
    classes: Sequence[Any] | None,
    positive: Any,
    thresholds: Mapping[str, float | None],
    check_labels: bool = True,
    counts: np.ndarray | None = None,
) -> Coded:
    """`counts` say how many rows each stands for, if not one."""
    truth = None if labels is None else factorize(labels, "labels")
    scores = {role: _scores(values, truth) for role, values in predictions.items()}
    answers = {
        role: values if isinstance(values, Predictions) else factorize(values, f"{role}'s predictions")
        for role, values in predictions.items()
        if scores[role] is None
    }
    if check_labels:
        _check_strays(truth, answers, predictions, classes, counts)
    seen = [value for part in ([truth] if truth else []) + list(answers.values()) for value in part.classes]
    for role, values in scores.items():
        if values is not None:
            answers[role] = _from_scores(values, role, classes or in_sorted_order(seen), positive, thresholds.get(role))
        elif role != "baseline" and thresholds.get(role) is not None and not isinstance(predictions[role], Predictions):
            raise InputError(f"A threshold needs scores, but the {role}'s predictions are labels.")
    _check_alike(truth, answers)
    if check_labels and truth:
        strays.check_coding(truth, answers, counts)
    every = in_sorted_order([*seen, *(value for part in answers.values() for value in part.classes), *(classes or ())])
    if len(every) > MAX_CLASSES:
        raise InputError(f"There are {len(every):,} different labels; the limit is {MAX_CLASSES:,} classes.")
    if len(every) == 1 and key_of(every[0]) in ("0", "1"):
        every = (0, 1)
    if positive is not None and positions([positive], every)[0] < 0:
        raise InputError(f"The positive class {positive!r} is none of the classes: {listing(every)}.")
    chosen = int(positions([positive], every)[0]) if positive is not None else 1 if len(every) == 2 else None
    aligned = {role: answers[role].over(every) for role in predictions}
    return Coded(every, truth.over(every).labels if truth else None, aligned, chosen)


def _check_strays(
    truth: Predictions | None,
    answers: dict[str, Predictions],
    given: Mapping[str, Any],
    classes: Sequence[Any] | None,
    counts: np.ndarray | None,
) -> None:
    # A model's own classes are beyond doubt, and those of a column of predictions are not.
    of_models = [value for values in given.values() if isinstance(values, Predictions) for value in values.classes]
    known = [*of_models, *(classes or ())]
    if (reference := truth or answers.get("champion")) is not None:
        strays.check_labels(reference, known, counts)
        strays.check_predictions(
            reference, {role: own for role, own in answers.items() if own is not reference}, known, counts
        )


def _check_alike(truth: Predictions | None, answers: dict[str, Predictions]) -> None:
    name, first = ("labels", truth) if truth else ("champion's predictions", answers["champion"])
    for role, other in answers.items():
        if len(other.labels) != len(first.labels):
            raise InputError(f"There are {len(first.labels):,} {name}, but {len(other.labels):,} of the {role}'s.")
        # Two constant columns may simply disagree.
        varied = max(len(first.classes), len(other.classes)) > 1
        if varied and (positions(other.classes, first.classes) < 0).all():
            raise InputError(
                f"The {name} ({listing(first.classes, 4)}) share no class with the {role}'s "
                f"({listing(other.classes, 4)}). If a model answers with class numbers, name them with `classes`."
            )
