"""The --time column, and moments that options name."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from churnflow.data.columns import holds_dates
from churnflow.data.dataset import Dataset
from churnflow.data.recognition import NEW, TRAINING, Match
from churnflow.errors import InputError
from churnflow.runtime.values import ISO_DATE, as_keys, as_numbers, key_of, parse_numbers

_MONTH, _YEAR = "(?:0?[1-9]|1[0-2])", r"(?:19|20)\d\d"
# As in 03.2024, 032024 and 31032024. Read as a number, 03.2020 loses its last zero.
_YEAR_LAST = rf"{_MONTH}\.(?:19|20)\d\d?|(?:{_MONTH}|[0-3]?\d[0-3]\d){_YEAR}"
_UNEVEN_MONTH = rf"{_YEAR}\.{_MONTH}"
_DAY = 86_400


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


def _moment(option: str, column: str | None, given: object) -> float:
    if column is None:
        raise InputError(f"{option} needs --time, the column to compare it with.")
    (moment,) = parse_numbers([str(given)])
    if np.isnan(moment):
        raise InputError(f"{option} takes a number or an ISO date such as 2026-03-01, got {given!r}.")
    return float(moment)


def since(data: Dataset, column: str | None, start: object) -> np.ndarray:
    """The mask of the rows at or after a time."""
    mask = _moment("--holdout-since", column, start) <= times(data, str(column))
    if mask.all() or not mask.any():
        raise InputError(f"{'Every' if mask.any() else 'No'} row has {column!r} at or after {start}.")
    return mask


@dataclass(frozen=True)
class SeenUntil:
    """A model has trained on every row whose `time` column is at most `until`, in whichever file."""

    time: str
    until: float
    features: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Dataset, column: str | None, end: object) -> Self:
        """A date with no time of day includes all of that day."""
        until = _moment("--trained-until", column, end)
        if holds_dates(data.column(str(column))) != bool(re.match(ISO_DATE, str(end))):
            example = data.cells(str(column)).iloc[0]
            raise InputError(
                f"--trained-until must be written as the column {column!r} is, such as {example}, got {end!r}."
            )
        is_whole_day = re.fullmatch(ISO_DATE, str(end).strip())
        return cls(data.label_of(str(column)), float(np.nextafter(until + _DAY, 0)) if is_whole_day else until)

    def find(self, data: Dataset, *, exact_only: bool = False) -> tuple[Match, np.ndarray]:
        """As `KnownRows.find`. No file holds all of a period's rows, so this record is never used up."""
        seen = times(data, self.time) <= self.until if data.has([self.time]) else np.zeros(len(data), dtype=bool)
        return Match(np.where(seen, TRAINING, NEW).astype(np.uint8)), np.zeros(1, dtype=bool)

    def take(self, rows: np.ndarray) -> Self:
        return self
