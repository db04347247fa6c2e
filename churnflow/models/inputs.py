"""Working out what a model from elsewhere takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.errors import InputError, listing
from churnflow.models.libraries import booster_of, library_of, lightgbm_ranges, raw_model, unwrapped
from churnflow.runtime.encoders import Inputs
from churnflow.runtime.values import as_keys, key_of

_COLUMN_TYPES = {
    "boolean": "bool", "integer": "int32", "long": "int64", "float": "float32", "double": "float64",
    "string": "string", "datetime": "datetime64[ns]",
}  # fmt: skip


def trained_columns(raw: Any) -> list[str]:
    """The names that the model recorded."""
    if (booster := _first_booster(raw)) is None:
        return list(getattr(raw, "feature_names_in_", []))
    if library_of(booster) == "xgboost":
        return booster.feature_names or []
    return [] if booster.feature_name()[0] == "Column_0" else booster.feature_name()


def _first_booster(raw: Any) -> Any:
    raw = unwrapped(raw)
    return _first_booster(raw.steps[0][1]) if hasattr(raw, "steps") else booster_of(raw)


def _categories(raw: Any, columns: Sequence[str], data: Dataset) -> dict[str, tuple[Any, ...]]:
    """The columns that a booster took as pandas categories, each with its values in the order of their codes."""
    booster = _first_booster(raw)
    if library_of(booster) == "xgboost":
        known = dict(booster.get_categories(export_to_arrow=True).to_arrow() or ())
        names = [name for name, kind in zip(columns, booster.feature_types or [], strict=False) if kind == "c"]
        return {name: tuple(known[name].to_pylist()) if name in known else () for name in names}
    if booster is None or not booster.pandas_categorical:
        return {}
    # LightGBM keeps the categories without their columns' names, and marks only those that have no order.
    marked = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    lists, ranges = list(map(tuple, booster.pandas_categorical)), lightgbm_ranges(booster)
    samples = [data.cells(name)[:10_000] if data.has([name]) else pd.Series([]) for name in columns]
    keys = [set(as_keys(sample)[1]) - {""} for sample in samples]
    is_text = [data.has([name]) and data.column(name).dtype.kind == "O" for name in columns]
    learnt = [set(map(key_of, values)) for values in lists]

    def fit(position: int, number: int) -> float:
        alike = len(keys[position] & learnt[number]) / (len(keys[position] | learnt[number]) or 1)
        has_its_codes = ranges[position] == f"[0:{len(lists[number]) - 1}]"
        return 4 * (position in marked) + 2 * alike + has_its_codes + is_text[position]

    # The lists are in the order of the columns: keep the best way to place the first few, column by column.
    best: list[tuple[float, tuple[int, ...]]] = [(0, ()), *[(-np.inf, ())] * len(lists)]
    for position in range(len(columns)):
        for count in range(min(position + 1, len(lists)), 0, -1):
            score, places = best[count - 1]
            best[count] = max(best[count], (score + fit(position, count - 1), (*places, position)))
    return {columns[position]: values for position, values in zip(best[-1][1], lists, strict=False)}


def find_inputs(pyfunc: Any, data: Dataset) -> Inputs:
    metadata, raw = getattr(pyfunc, "metadata", None), raw_model(pyfunc)
    schema = metadata.get_input_schema() if metadata else None
    names = trained_columns(raw)
    # LightGBM writes spaces in a name as underscores.
    spelt = (
        {name.replace(" ", "_"): name for name in data.feature_names}
        if library_of(_first_booster(raw)) == "lightgbm"
        else {}
    )
    columns = tuple(spelt.get(name, name) for name in names) or data.feature_names
    if schema is not None and schema.is_tensor_spec():
        if len(schema.inputs) > 1:
            raise InputError("The model takes several tensors. Wrap it in a PythonModel that takes one table.")
        shape = tuple(schema.inputs[0].shape[1:])
        inputs = Inputs(columns, (None,) * len(columns), str(schema.inputs[0].type), () if -1 in shape else shape)
        if columns and len(shape) == 1 and shape[0] not in (-1, len(columns)) and len(columns) > 1:
            raise InputError(
                f"The model takes {shape[0]} unnamed values per row, but {data.name} has {len(columns)} feature "
                f"columns: {listing(columns)}. Leave just the model's inputs in it, in their order."
            )
        return inputs
    if schema is not None:
        specs = [spec for spec in schema.inputs if spec.required or data.has([spec.name])]
        if schema.has_input_names() and data.array is None:
            columns = tuple(str(spec.name) for spec in specs)
        elif len(specs) != len(columns):
            columns = tuple(map(str, range(len(specs)))) if data.array is not None else _text_column(data, len(specs))
        return Inputs(columns, tuple(_COLUMN_TYPES.get(getattr(spec.type, "name", "")) for spec in specs))
    if library_of(raw) in ("torch", "keras") or "pytorch" in getattr(metadata, "flavors", ()):
        return Inputs(columns, (None,) * len(columns), "float32")
    if library_of(raw) == "transformers":
        return Inputs(_text_column(data, 1), ("string",))
    if not names and len(columns) == 1 and hasattr(raw, "steps") and data.column(columns[0]).dtype.kind == "O":
        return Inputs(columns, ("string",), "object", ())
    categories = _categories(raw, columns, data)
    types = tuple("category" if name in categories else None for name in columns)
    return Inputs(columns, types, categories=tuple(categories.items()))


def _text_column(data: Dataset, count: int) -> tuple[str, ...]:
    text = tuple(name for name in data.feature_names if data.column(name).dtype.kind == "O")
    if len(text) != count:
        raise InputError(
            f"The model takes {count} unnamed columns, but {data.name} has these: {listing(data.feature_names)}. "
            "Leave just the model's inputs in it, in their order."
        )
    return text
