"""Finding out by trial how a model wants the columns of which it shows nothing.

A file of text does not say whether 1 is a number or a word. Given the wrong one, a model either raises or meets
only unknown categories, so that its answers no longer depend on the column.
"""

import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from churnflow.data.columns import holds_dates
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.models.casting import Cast, cast, gap_words
from churnflow.runtime.formats import tabulate
from churnflow.runtime.values import is_nested

_ROWS, _WORD_ROWS = 2_000, 256
_MOST_COLUMNS, _MOST_TRIES = 100, 400
_NO_CATEGORY = "qzx no such category"

Casts = dict[str, Cast]


class _Trial:
    """Some of the rows, and what the model makes of them: a table of answers, or the text of its error."""

    def __init__(self, predict: Callable[[pd.DataFrame], Any], data: Dataset, rows: int) -> None:
        self.predict = predict
        self.rows = data.take(np.unique(np.linspace(0, len(data) - 1, rows).astype(int)))

    def __call__(self, casts: Casts, name: str | None = None, change: Any = None) -> pd.DataFrame | str:
        try:
            features = cast(self.rows, casts).features
            if name is not None:
                label = self.rows.label_of(name)
                features = features.copy()
                features[label] = change(features[label])
            with warnings.catch_warnings(action="ignore"):
                return tabulate(self.predict(features))
        except Exception as error:  # The model's own code.
            return f"{type(error).__name__}: {error}"

    def depends_on(self, casts: Casts, name: str) -> bool:
        shuffled = self(casts, name, lambda column: column.sample(frac=1, random_state=0).set_axis(column.index))
        return not _same(self(casts), shuffled)


def _fails(outcome: pd.DataFrame | str) -> bool:
    return isinstance(outcome, str)


def _same(first: pd.DataFrame | str, second: pd.DataFrame | str) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return _fails(first) and _fails(second)
    if first.shape == second.shape and all(kind.kind == "f" for kind in (*first.dtypes, *second.dtypes)):
        return np.allclose(first, second, atol=1e-6, equal_nan=True)
    return first.equals(second)


def settle(predict: Callable[[pd.DataFrame], Any], data: Dataset, known: Mapping[str, Cast | None]) -> Casts:
    """Casts for all the columns. `known` has None for those that are open."""
    choices = {name: _choices(data, name) for name, how in known.items() if how is None}
    casts = {name: how or choices[name][0] for name, how in known.items()}
    # Categories have few values, so those columns come first.
    names = [name for name, ways in choices.items() if len(ways) > 1]
    names = sorted(names, key=lambda name: data.column(name)[:_ROWS].nunique())[:_MOST_COLUMNS]
    others = {name: choices[name] for name in names}
    if others:
        trial = _Trial(predict, data, _ROWS)
        casts = _heeded(trial, _accepted(trial, casts, others), others)
    if data.untyped:
        casts |= _with_gaps(_Trial(predict, data, _WORD_ROWS), casts, data)
    return casts


def _choices(data: Dataset, name: str) -> list[Cast]:
    """The ways to read a column, the likeliest first."""
    column, cells = data.column(name), data.cells(name)
    ways = [Cast()] if data.untyped or cells.dtype == column.dtype else [Cast("cells"), Cast()]
    if is_nested(column):
        return ways
    sample = column[:_ROWS].dropna()
    if column.dtype.kind == "O" and holds_dates(column):
        ways.append(Cast("dates"))
    elif column.dtype.kind == "O" and len(sample) and set(sample.astype(str).str.lower()) <= {"true", "false"}:
        ways.append(Cast("numbers"))
    elif column.dtype.kind in "biuM" or (column.dtype.kind == "f" and sample.nunique() < 0.9 * len(sample)):
        ways.append(Cast("text"))
    if data.untyped and (len(ways) > 1 or column.dtype.kind == "O") and (words := gap_words(cells)):
        ways.append(Cast("text", gaps=frozenset(words)))
    return ways


def _accepted(trial: _Trial, casts: Casts, choices: Mapping[str, Sequence[Cast]]) -> Casts:
    """Casts on which the model does not raise, with as few changes as the search finds."""
    first = trial(casts)
    if not isinstance(first, str):
        return casts
    waiting, errors, tried = deque([casts]), {first}, {tuple(casts.values())}
    while waiting and len(tried) < _MOST_TRIES:
        start = waiting.popleft()
        for changed in (start | {name: way} for name, ways in choices.items() for way in ways[1:]):
            if tuple(changed.values()) in tried:
                continue
            tried.add(tuple(changed.values()))
            if not isinstance(outcome := trial(changed), str):
                return changed
            # A change that brings another error may have got past the first, so it goes on first.
            waiting.append(changed) if outcome in errors else waiting.appendleft(changed)
            errors.add(outcome)
    all_others = casts | {name: ways[1] for name, ways in choices.items()}
    return casts if _fails(trial(all_others)) else all_others


def _heeded(trial: _Trial, casts: Casts, choices: Mapping[str, Sequence[Cast]]) -> Casts:
    """For each column that the model takes in two ways and answers differently, the way that it heeds."""
    answers = trial(casts)
    # Words for gaps are settled one by one, afterwards.
    others = {name: [way for way in ways if way != casts[name] and not way.gaps] for name, ways in choices.items()}
    others = {name: ways for name, ways in others.items() if ways and not casts[name].gaps}
    if _fails(answers) or _same(answers, trial(casts | {name: ways[0] for name, ways in others.items()})):
        return casts
    for name, way in ((name, way) for name, ways in others.items() for way in ways):
        other = casts | {name: way}
        if _fails(outcome := trial(other)) or _same(answers, outcome) or not trial.depends_on(other, name):
            continue
        if not trial.depends_on(casts, name):
            casts, answers = other, outcome
        elif trial.rows.untyped:
            raise InputError(
                f"It takes the column {name!r} both as text and otherwise, and answers differently, and "
                f"{trial.rows.name} does not say which is right. Use Parquet, or log the model with a signature."
            )
    return casts


def _with_gaps(trial: _Trial, casts: Casts, data: Dataset) -> Casts:
    """A word such as NA is a gap, unless the model knows it as a category or takes no gaps."""
    found = {}
    for name, how in casts.items():
        is_text = how.to == "text" or (how.to == "table" and data.column(name).dtype.kind == "O")
        if not is_text or is_nested(data.column(name)) or not (words := gap_words(data.cells(name))):
            continue

        def filled_with(cell: Any, name: str = name) -> pd.DataFrame | str:
            return trial(casts, name, lambda column: pd.Series(cell, column.index, dtype=object))

        unknown, takes_gaps = filled_with(_NO_CATEGORY), not _fails(filled_with(np.nan))
        gaps = frozenset(word for word in words if takes_gaps and _same(filled_with(word), unknown))
        found[name] = replace(how, to="text", gaps=gaps)
    return found
