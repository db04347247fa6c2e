"""Working out what a model from elsewhere takes."""

from collections.abc import Sequence
from typing import Any

from churnflow.data.dataset import Dataset
from churnflow.errors import InputError, listing
from churnflow.models.libraries import booster_of, library_of, raw_model
from churnflow.runtime.encoders import Inputs

_COLUMN_TYPES = {
    "boolean": "bool", "integer": "int32", "long": "int64", "float": "float32", "double": "float64",
    "string": "string", "datetime": "datetime64[ns]",
}  # fmt: skip


def _trained_columns(raw: Any) -> list[str]:
    """The names that the model recorded."""
    if (booster := _first_booster(raw)) is None:
        return list(getattr(raw, "feature_names_in_", []))
    if library_of(booster) == "xgboost":
        return booster.feature_names or []
    return [] if booster.feature_name()[0] == "Column_0" else booster.feature_name()


def _first_booster(raw: Any) -> Any:
    return booster_of(raw.steps[0][1] if hasattr(raw, "steps") else raw)


def _categories(raw: Any, columns: Sequence[str], data: Dataset) -> dict[str, tuple[Any, ...]]:
    """The columns that a booster took as pandas categories, each with its values in the order of their codes."""
    booster = _first_booster(raw)
    if library_of(booster) == "xgboost":
        known = dict(booster.get_categories(export_to_arrow=True).to_arrow() or ())
        names = [name for name, kind in zip(columns, booster.feature_types or [], strict=False) if kind == "c"]
        return {name: tuple(known[name].to_pylist()) if name in known else () for name in names}
    if booster is None or not booster.pandas_categorical:
        return {}
    # LightGBM marks the columns that it splits by category. An ordered one is known only by its text.
    marked = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    text = [name for name in columns if data.has([name]) and data.column(name).dtype.kind == "O"]
    either = [name for position, name in enumerate(columns) if position in marked or name in text]
    names = either if len(either) == len(booster.pandas_categorical) else text
    return dict(zip(names, map(tuple, booster.pandas_categorical), strict=False))


def find_inputs(pyfunc: Any, data: Dataset) -> Inputs:
    metadata, raw = getattr(pyfunc, "metadata", None), raw_model(pyfunc)
    schema = metadata.get_input_schema() if metadata else None
    names = _trained_columns(raw)
    # LightGBM writes spaces in a name as underscores.
    spelt = {name.replace(" ", "_"): name for name in data.feature_names} if library_of(raw) == "lightgbm" else {}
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
