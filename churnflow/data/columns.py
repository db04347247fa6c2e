"""What kind of thing each column holds, and the encoder that follows from it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from churnflow.errors import InputError
from churnflow.runtime.encoders import CategoryColumn, NumberColumn, TableEncoder, TextEncoder, words
from churnflow.runtime.values import ISO_DATE, Features, as_keys, as_numbers, folded, is_nested, parse_numbers, select

MAX_CATEGORIES = 100
_SAMPLE_ROWS = 50_000
_ID_NAME = re.compile(r"(?i:(.*[_ .])?(id|key|uuid|index|row|row_?number)|unnamed: \d+|column0+)|.*[a-z]I[dD]")
_COMMA_NUMBER = r"-?\d+(?:[. ]\d{3})*,\d+(?:[eE]-?\d+)?|-?\d{1,3}(?:,\d{3})+(?:\.\d+)?"
_DRESSED_NUMBER = r"[\u2212(+$€£ -]*\d[\d.,' ]*[)%$€£ -]*"
_LOCAL_DATE = (
    r"(\d{1,4}[./-]\d{1,2}[./-]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9},?[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})"
    r"( [\d: APM]+)?"
)

Kind = Literal["number", "category", "text", "id", "local date", "nested", "blank"]


def kind_of(column: pd.Series) -> Kind:
    if column.isna().all():
        return "blank"
    if column.dtype.kind in "biufM":
        counts_rows = column.dtype.kind in "iu" and _ID_NAME.fullmatch(str(column.name)) and column.is_unique
        return "id" if counts_rows else "number"
    if is_nested(column):
        return "nested"
    codes, keys = as_keys(column)
    values = pd.Series([key for key in keys if key], dtype=object)
    if not len(values):
        return "blank"
    numeric = ~np.isnan(parse_numbers(values.tolist()))
    if numeric.all() and not values.str.fullmatch(r"0\d+").any():
        return "number"
    others = values[~numeric]
    if len(values) > 20 and len(others) and others.str.fullmatch(_LOCAL_DATE).all():
        return "local date"
    refuse_comma_numbers(values.rename(column.name))
    stray = len(values) > 50 and len(others) <= 0.02 * len(values)
    if len(others) and (stray or (len(values) > 20 and others.str.fullmatch(_DRESSED_NUMBER).all())):
        raise InputError(
            f"Column {column.name!r} holds numbers, but also {others.iloc[0][:40]!r}. Write plain "
            "numbers, or leave cells blank."
        )
    if len(values) > 20 and len(values) > 0.5 * (codes >= 0).sum():
        return "text" if values.head(1000).str.count(" ").mean() >= 2 else "id"
    return "category"


def refuse_comma_numbers(values: pd.Series) -> None:
    if values.dtype.kind in "biufM" or pd.api.types.infer_dtype(values) != "string":
        return
    text = values.dropna().drop_duplicates().astype(str)
    commas = text[text.str.fullmatch(_COMMA_NUMBER)]
    if len(text) > 20 and len(commas) and pd.to_numeric(text.drop(commas.index), errors="coerce").notna().all():
        raise InputError(
            f"Column {values.name!r} has numbers with commas, such as {commas.iloc[0]!r}. If those are "
            "decimal commas, pass --decimal ','. If they group thousands, export the file without them."
        )


def input_names(features: Features, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names) or tuple(map(str, range(int(np.prod(features.shape[1:])))))


def fit_table(
    features: Features, names: Sequence[str], *, squash: bool = True, previous: TableEncoder | None = None
) -> TableEncoder:
    """Number columns keep the scale of a `previous` encoder, so that its network's weights still fit.

    A column that is blank here is left out: nothing says what it holds, or what its values would mean.
    """
    names = input_names(features, names)
    earlier = {column.name: column for column in previous.columns} if previous else {}
    columns: list[NumberColumn | CategoryColumn] = []
    for name, column in zip(names, select(features, names), strict=True):
        known = earlier.get(name) if column.notna().any() else None
        kind = kind_of(column) if known is None else "number" if isinstance(known, NumberColumn) else "category"
        if kind == "number":
            fitted = _fit_numbers(name, column, squash, known if isinstance(known, NumberColumn) else None)
            columns += [replace(fitted, dates=holds_dates(column))] if fitted else []
        elif kind == "category":
            columns.append(_fit_categories(name, column, known.categories if isinstance(known, CategoryColumn) else ()))
    encoder = TableEncoder(names, tuple(columns))
    if not encoder.outputs:
        raise InputError("No column holds numbers or categories that a table student could learn from.")
    return encoder


def is_table(features: Features, names: Sequence[str]) -> bool:
    """Whether some column holds numbers or categories. Images and plain text do not."""
    try:
        return features.ndim == 2 and bool(fit_table(features[:5000], names).outputs)
    except InputError:
        return False


def count_keys(column: pd.Series) -> pd.Series:
    """The number of rows of each key, whatever its letter case. Gaps have the key ""."""
    codes, keys = as_keys(column)
    return pd.Series(np.bincount(codes % len(keys), minlength=len(keys))).groupby(list(map(folded, keys))).sum()


def _fit_categories(name: str, column: pd.Series, kept: Sequence[str]) -> CategoryColumn:
    counts, spellings = count_keys(column), {folded(key): key for key in (*as_keys(column)[1], *kept)}
    common = dict.fromkeys([*map(folded, kept), *counts[counts > 1].nlargest(MAX_CATEGORIES).index])
    return CategoryColumn(name, tuple(spellings[key] for key in common)[: 2 * MAX_CATEGORIES], ignores_case=True)


def holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "biufM":
        return column.dtype.kind == "M"
    return any(re.match(ISO_DATE, key) for key in as_keys(column.dropna().head(100))[1])


def _fit_numbers(name: str, column: pd.Series, squash: bool, known: NumberColumn | None) -> NumberColumn | None:
    """None for a column with one value and no gaps. Weights on it would stay random, and any other value meet them."""
    try:
        numbers = as_numbers(column)
    except ValueError as error:
        raise InputError(str(error)) from error
    missing = bool(np.isnan(numbers).any())
    if known is not None and known.squash == squash:
        return NumberColumn(name, known.center, known.scale, squash, missing or known.flag_missing)
    finite = numbers[np.isfinite(numbers)]
    if not len(finite) or finite.min() == finite.max():
        return NumberColumn(name, float(finite[0]), 1.0, squash, missing) if len(finite) and missing else None
    if not squash:
        return NumberColumn(name, float(finite.mean()), float(finite.std()), squash, missing)
    low, median, high = np.quantile(finite[:: 1 + len(finite) // _SAMPLE_ROWS], [0.25, 0.5, 0.75])
    return NumberColumn(name, float(median), float((high - low) / 1.35 or finite.std()), squash, missing)


def fit_text(features: Features, name: str, size: int, length: int, previous: TextEncoder | None = None) -> TextEncoder:
    """Words of a `previous` encoder keep their numbers."""
    (texts,) = select(features, [name])
    counts = Counter(word for text in texts for word in words(text))
    common = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word))
    vocabulary = dict.fromkeys([*(previous.vocabulary if previous else ()), *common])
    return TextEncoder(name, tuple(vocabulary)[:size], length)
