"""Labels and predictions that would pass for classes of their own, and scores of the wrong class."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from churnflow.errors import InputError, listing
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.values import MISSING_WORDS, key_of

_WAY_ON = "name the column with --accept, or in `compare` pass check_labels=False."
# These can name a class, as NA does North America.
_MAY_BE_NAMES = {"na", "none"}
_YES_AND_NO = {"yes", "no", "y", "n", "t", "f"}
_RARE_SHARE = 0.1
_LEAST_ROWS, _SAMPLE_ROWS = 20, 100_000
_ERRORS_FROM_CHANCE = 3


def _rows_by_class(column: Predictions, counts: np.ndarray | None) -> pd.Series:
    rows = np.bincount(column.labels, counts, len(column.classes)).astype(int)
    return pd.Series(rows).groupby(list(map(key_of, column.classes))).sum()


def _is_number(key: str) -> bool:
    return key.removeprefix("-").replace(".", "", 1).isdecimal() and not (key[0] == "0" and key[1:2].isdecimal())


def check_labels(truth: Predictions, known: Collection[Any] = (), counts: np.ndarray | None = None) -> None:
    """`known` are classes beyond doubt: those that a model has or the user names. Each row stands for `counts`."""
    sure, keys = set(map(key_of, known)), list(dict.fromkeys(map(key_of, truth.classes)))
    others = [key for key in keys if key.lower() not in MISSING_WORDS]
    has_no_names = len(others) > 1 and all(_is_number(key) or key.lower() in _YES_AND_NO for key in others)
    for key in (key for key in keys if key not in others and key not in sure):
        count = (rows := _rows_by_class(truth, counts))[key]
        is_rare_third = len(others) == 2 and count < _RARE_SHARE * rows.sum()
        if key.lower() not in _MAY_BE_NAMES or has_no_names or is_rare_third:
            raise InputError(
                f"The label is {key!r} in {count:,} rows, which looks like a gap among {listing(others, 4)}. "
                f"Label or remove those rows. If it is a real class, {_WAY_ON}"
            )
    _check_spelling([*keys, *sure], sure)


def _check_spelling(keys: Collection[str], sure: Collection[str]) -> None:
    spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(keys):
        spellings.setdefault(key.casefold(), []).append(key)
    for word, twins in spellings.items():
        # An alphabet has both a and A.
        is_letter = len(word) == 1 and len(spellings) > 4
        if len(twins) > 1 and not is_letter and not all(key in sure for key in twins):
            raise InputError(
                f"The classes {listing(twins)} differ only in letter case. Spell them alike. If they are meant to "
                f"differ, {_WAY_ON}"
            )


def check_predictions(
    reference: Predictions, answers: Mapping[str, Predictions], known: Collection[Any], counts: np.ndarray | None
) -> None:
    """Against the labels, or where there are none against the champion's answers."""
    sure, labels = set(map(key_of, known)), set(map(key_of, reference.classes))
    for role, own in answers.items():
        keys = set(map(key_of, own.classes)) - sure - labels
        if gaps := sorted(key for key in keys if key.lower() in MISSING_WORDS):
            raise InputError(
                f"The {role}'s prediction is {gaps[0]!r} in {_rows_by_class(own, counts)[gaps[0]]:,} rows, which looks "
                f"like a gap. Fill or remove those rows. If it is a real answer, {_WAY_ON}"
            )
        _check_spelling([*labels, *keys], sure | labels)


def check_coding(truth: Predictions, answers: Mapping[str, Predictions], counts: np.ndarray | None = None) -> None:
    """Labels of -1 and 1, or 1 and 2, against answers of 0 and 1 share a class, and still mean something else."""
    labels = list(dict.fromkeys(map(key_of, truth.classes)))
    for role, own in answers.items() if len(truth.labels) >= _LEAST_ROWS else ():
        keys = list(dict.fromkeys(map(key_of, own.classes)))
        if set(keys) <= set(labels) or set(labels) <= set(keys) or set(keys).isdisjoint(labels):
            continue
        if len(keys) == len(labels) == 2 or _fits_better_renumbered(truth, own, counts):
            raise InputError(
                f"The labels are {listing(sorted(labels))}, but the {role} answers {listing(sorted(keys))}. Write "
                f"both the same way. If one class has really ended and another begun, {_WAY_ON}"
            )


def _fits_better_renumbered(truth: Predictions, own: Predictions, counts: np.ndarray | None) -> bool:
    if not all(_is_number(key_of(value)) for value in (*truth.classes, *own.classes)):
        return False
    right, said = (np.array([float(key_of(value)) for value in part.classes]) for part in (truth, own))
    renumbered = [said + 1, said - 1]
    if len(said) == len(right):
        renumbered.append(np.sort(right)[said.argsort().argsort()])
    as_it_is, *others = (
        np.average(values[own.labels] == right[truth.labels], weights=counts) for values in (said, *renumbered)
    )
    return max(others) > as_it_is + 0.1


def check_direction(scores: np.ndarray, actual: np.ndarray, weights: np.ndarray | None, names: list[str]) -> None:
    """Scores that are clearly lower on the class that they were taken to be of are the other class's."""
    rows = slice(None, None, 1 + len(scores) // _SAMPLE_ROWS)
    scores, actual = scores[rows], actual[rows]
    weights = np.ones(len(scores)) if weights is None else weights[rows]
    means, variance = [], 0.0
    for members in (~actual, actual):
        if not weights[members].any():
            return
        shares = weights[members] / weights[members].sum()
        means.append(shares @ scores[members])
        variance += scores.var() * (shares @ shares)
    if means[0] - means[1] > _ERRORS_FROM_CHANCE * variance**0.5:
        raise InputError(
            f"The scores were taken to be those of {names[1]!r}, the later class in sorted order, but they are higher "
            f"for {names[0]!r}. Say which class they are of, with --positive or `positive`."
        )
