"""What a column of text most likely holds: numbers, booleans or just text."""

import re
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from churnflow.runtime.values import MISSING_WORDS

_TRUTH = "True", "TRUE", "true", "False", "FALSE", "false"
_FIRST_ROWS = 100
# Past this, a float cannot hold every whole number.
_EXACT_FLOATS = 2**53
# A space, a no-break space, a narrow one, or an apostrophe.
_GROUP_MARKS = " \u00a0\u202f'"


def typed(column: pd.Series, decimal: str = ".", *, gaps: bool = True) -> pd.Series:
    """The column as numbers or booleans if every cell is one, and otherwise as it is.

    With `gaps`, words such as NA count as missing numbers. Codes such as 007, and whole numbers too long to
    hold exactly, stay text.
    """
    if column[:_FIRST_ROWS].isin(_TRUTH).all() and column.isin(_TRUTH).all():
        return column.isin(_TRUTH[:3])
    text = pa.array(column, pa.large_string(), from_pandas=True)
    # Most columns of text show it in their first rows.
    if _numbers(text[:_FIRST_ROWS], decimal, gaps) is None or (numbers := _numbers(text, decimal, gaps)) is None:
        return column
    only_gap_words = numbers.null_count == len(text) > text.null_count
    return column if only_gap_words else pd.Series(numbers.to_numpy(zero_copy_only=False), column.index, copy=True)


def _numbers(text: pa.Array, decimal: str, gaps: bool) -> pa.Array | None:
    floats = _cast(text, pa.float64()) if decimal == "." else None
    if floats is None:
        text = _plain(text, decimal, gaps)
        floats = _cast(text, pa.float64())
    if floats is None or _any(text, r"^-?0\d") or (not gaps and pc.any(pc.is_nan(floats)).as_py()):
        return None
    if not text.null_count and (whole := _cast(text[:_FIRST_ROWS], pa.int64()) and _cast(text, pa.int64())):
        return whole
    too_long = (pc.max(pc.abs(floats)).as_py() or 0) >= _EXACT_FLOATS and not _any(text, r"[^-\d]")
    return None if too_long else floats


def _plain(text: pa.Array, decimal: str, gaps: bool) -> pa.Array:
    """Without outer spaces, words for gaps and marks between thousands, and with a decimal point."""
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(sorted(MISSING_WORDS) if gaps else [""])), None, text)
    marks = f"[{_GROUP_MARKS}{'' if decimal == '.' else '.'}]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+({re.escape(decimal)}\d+)?$"
    if _any(text, marks):
        text = pc.if_else(pc.match_substring_regex(text, grouped), pc.replace_substring_regex(text, marks, ""), text)
    return text if decimal == "." else pc.replace_substring(text, decimal, ".")


def _cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        return pc.cast(text, kind)
    return None


def _any(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())
