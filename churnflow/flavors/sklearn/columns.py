"""What scikit-learn's encoders, scalers and imputers show of the cells that they learnt from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from churnflow.flavors.base import package_of
from churnflow.flavors.finding import adapter_for
from churnflow.flavors.learnt import Learnt
from churnflow.flavors.sklearn.wrappers import is_pipeline, predicting_steps, unwrapped


def learnt_by(step: Any, names: Sequence[str]) -> dict[str, Learnt]:
    """Follows the columns through the containers, to the first step that says something of them."""
    step = unwrapped(step)
    if isinstance(step, str):
        return dict.fromkeys(names, Learnt("unused")) if step == "drop" else {}
    if is_pipeline(step):
        return _by_pipeline(predicting_steps(step), names)
    if "sklearn" not in (adapter := adapter_for(step)).packages:
        return adapter.learnt(names)
    if getattr(step, "n_features_in_", len(names)) != len(names):
        return {}
    if hasattr(step, "transformers_"):
        found: dict[str, Learnt] = {}
        for _, part, chosen in step.transformers_:
            found = learnt_by(part, _chosen(chosen, names)) | {n: f for n, f in found.items() if f.kind != "unused"}
        return found
    # The same attributes may mean something else in another package's estimator.
    if package_of(type(step)) != "sklearn":
        return {}
    if hasattr(step, "categories_"):
        known = (Learnt("categories", tuple(values.tolist())) for values in step.categories_)
        return dict(zip(names, known, strict=True))
    if hasattr(step, "vocabulary_"):
        return dict.fromkeys(names, Learnt("text"))
    return dict(zip(names, _numbers(step, len(names)), strict=False))


def selected_as_categories(step: Any, names: Sequence[str]) -> set[str]:
    """The columns that a column transformer's selectors would pick as they did only if they are pandas categories."""
    pairs = zip(getattr(step, "transformers", ()), getattr(step, "transformers_", ()), strict=False)
    selectors = [(given[2], _chosen(fitted[2], names)) for given, fitted in pairs if callable(given[2])]

    def picked_alike(dtype: str) -> set[str]:
        table = pd.DataFrame(0, index=[0], columns=list(names)).astype(dtype)
        picks = [(_chosen(selector(table), names), before) for selector, before in selectors]
        return {name for name in names if all((name in now) == (name in before) for now, before in picks)}

    if not selectors:
        return set()
    others = map(picked_alike, ("object", "str", "float64", "float32", "int64", "int32", "bool"))
    return picked_alike("category").difference(*others)


def _chosen(chosen: Any, names: Sequence[str]) -> list[str]:
    """A column transformer's selection: names, positions, a mask or a slice."""
    columns = pd.Series(names, index=names)
    first = (chosen.start or chosen.stop) if isinstance(chosen, slice) else next(iter(np.atleast_1d(chosen)), None)
    return list(np.atleast_1d(columns.loc[chosen] if isinstance(first, str) else columns.iloc[chosen]))


def _by_pipeline(steps: Sequence[Any], names: Sequence[str]) -> dict[str, Learnt]:
    if not steps or not names:
        return {}
    if not hasattr(imputer := steps[0], "statistics_"):
        return learnt_by(steps[0], names)
    # An imputer drops the columns that were blank, and leaves the others as they are.
    blank = pd.isna(imputer.statistics_) & (not imputer.keep_empty_features)
    later = _by_pipeline(steps[1:], [name for name, gone in zip(names, blank, strict=True) if not gone])
    first = Learnt("numbers" if imputer.strategy in ("mean", "median") else None)
    found = {
        name: Learnt("unused") if gone else later.get(name, first) for name, gone in zip(names, blank, strict=True)
    }
    gap = imputer.missing_values
    return {name: replace(one, values=(*one.values, gap)) if one.values else one for name, one in found.items()}


def _numbers(step: Any, count: int) -> list[Learnt]:
    if getattr(step, "var_", None) is not None and getattr(step, "mean_", None) is not None:
        sizes = np.sqrt(step.mean_**2 + step.var_)
        return [Learnt.of_size("rms", size, variance > 0) for size, variance in zip(sizes, step.var_, strict=True)]
    if hasattr(step, "data_max_"):
        sizes = np.maximum(np.abs(step.data_min_), np.abs(step.data_max_))
        return [Learnt.of_size("largest", size, width > 0) for size, width in zip(sizes, step.data_range_, strict=True)]
    weights = getattr(step, "coef_", getattr(step, "feature_importances_", None))
    if isinstance(weights, np.ndarray) and weights.shape[-1] == count:
        return [Learnt("numbers", varied=bool(used)) for used in np.count_nonzero(np.atleast_2d(weights), axis=0)]
    return []
