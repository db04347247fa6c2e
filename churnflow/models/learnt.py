"""What a trained model shows of the cells that it learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from churnflow.data.profiles import Profile, digest
from churnflow.models.libraries import booster_of, library_of, lightgbm_ranges, unwrapped
from churnflow.runtime.encoders import CategoryColumn, Encoder, Inputs, TableEncoder, TextEncoder
from churnflow.runtime.values import MISSING_WORDS, key_of

# A model shows that a column varied, but not in how many rows.
_SOME_ROWS = 0.05


@dataclass(frozen=True)
class Learnt:
    """One column. What is not known is None, or empty.

    Attributes:
        kind: "unused" is for a column that the model takes and then drops.
        values: Its categories and gaps, each of the very type that the model holds.
        any_case: It reads its categories whatever their letter case.
    """

    kind: Literal["numbers", "dates", "text", "categories", "unused"] | None = None
    values: tuple[Any, ...] = ()
    any_case: bool = False
    filled: float | None = None
    varied: bool | None = None
    sizes: dict[str, float] = field(default_factory=dict)

    @property
    def profile(self) -> Profile:
        keys = {digest(value) for value in self.values if key_of(value).lower() not in MISSING_WORDS}
        return Profile(
            kind=self.kind if self.kind in ("numbers", "dates") else None,
            filled=0.0 if self.kind == "unused" else self.filled,
            varied=_SOME_ROWS if self.varied or len(keys) > 1 else None,
            sizes=self.sizes,
            categories={key: 1 / len(keys) for key in keys},
        )


def by_encoder(encoder: Encoder) -> dict[str, Learnt]:
    """Of churnflow's own preprocessing."""
    if isinstance(encoder, TextEncoder):
        return {encoder.column: Learnt("text")}
    if not isinstance(encoder, TableEncoder):
        return {}
    found = dict.fromkeys(encoder.inputs, Learnt("unused"))
    for column in encoder.columns:
        if isinstance(column, CategoryColumn):
            found[column.name] = Learnt("categories", column.categories, column.ignores_case)
            continue
        varied, sizes = column.scale != 1, {"robust" if column.squash else "rms": np.hypot(column.center, column.scale)}
        found[column.name] = Learnt(
            "dates" if column.dates else "numbers",
            filled=None if column.flag_missing else 1.0,
            varied=varied,
            sizes=sizes if varied else {},
        )
    return found


def by_model(raw: Any, inputs: Inputs) -> dict[str, Learnt]:
    """Of a model from elsewhere: what is inside it, and for the other columns what its signature says."""
    inside = _by_step(raw, inputs.columns) if inputs.columns else {}
    categories, found = dict(inputs.categories), {}
    for name, declared in zip(inputs.columns, inputs.types, strict=True):
        if declared == "category":
            found[name] = Learnt("categories", categories.get(name, ()))
        elif declared == "string":
            known = inside.get(name, Learnt())
            found[name] = known if known.kind in ("categories", "unused") else Learnt("text")
        elif declared and declared.startswith("datetime"):
            found[name] = Learnt("dates")
        else:
            numeric = declared is not None or inputs.tensor not in (None, "object")
            found[name] = inside.get(name, Learnt("numbers" if numeric else None))
    return found


def _by_step(step: Any, names: Sequence[str]) -> dict[str, Learnt]:
    """Follows the columns through scikit-learn's containers, to the first step that says something of them."""
    step = unwrapped(step)
    if isinstance(step, str):
        return dict.fromkeys(names, Learnt("unused")) if step == "drop" else {}
    if hasattr(step, "steps"):
        return _by_pipeline([part for _, part in step.steps if part not in (None, "passthrough")], names)
    if getattr(step, "n_features_in_", len(names)) != len(names):
        return {}
    if hasattr(step, "transformers_"):
        found: dict[str, Learnt] = {}
        for _, part, chosen in step.transformers_:
            found = _by_step(part, _chosen(chosen, names)) | {n: f for n, f in found.items() if f.kind != "unused"}
        return found
    if (booster := booster_of(step)) is not None:
        return _by_booster(booster, names)
    if library_of(step) != "sklearn":
        return {}
    if hasattr(step, "categories_"):
        return {
            name: Learnt("categories", tuple(known.tolist()))
            for name, known in zip(names, step.categories_, strict=True)
        }
    if hasattr(step, "vocabulary_"):
        return dict.fromkeys(names, Learnt("text"))
    return dict(zip(names, _numbers(step, len(names)), strict=False))


def _chosen(chosen: Any, names: Sequence[str]) -> list[str]:
    """A column transformer's selection: names, positions, a mask or a slice."""
    columns = pd.Series(names, index=names)
    first = (chosen.start or chosen.stop) if isinstance(chosen, slice) else next(iter(np.atleast_1d(chosen)), None)
    return list(np.atleast_1d(columns.loc[chosen] if isinstance(first, str) else columns.iloc[chosen]))


def _by_pipeline(steps: Sequence[Any], names: Sequence[str]) -> dict[str, Learnt]:
    if not steps or not names:
        return {}
    if not hasattr(imputer := steps[0], "statistics_"):
        return _by_step(steps[0], names)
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
        return [_of_size("rms", size, variance > 0) for size, variance in zip(sizes, step.var_, strict=True)]
    if hasattr(step, "data_max_"):
        sizes = np.maximum(np.abs(step.data_min_), np.abs(step.data_max_))
        return [_of_size("largest", size, width > 0) for size, width in zip(sizes, step.data_range_, strict=True)]
    weights = getattr(step, "coef_", getattr(step, "feature_importances_", None))
    if isinstance(weights, np.ndarray) and weights.shape[-1] == count:
        return [Learnt("numbers", varied=bool(used)) for used in np.count_nonzero(np.atleast_2d(weights), axis=0)]
    return []


def _of_size(measure: str, size: float, varied: bool) -> Learnt:
    return Learnt("numbers", varied=bool(varied), sizes={measure: float(size)} if varied else {})


def _by_booster(booster: Any, names: Sequence[str]) -> dict[str, Learnt]:
    """The columns that it took as pandas categories are known from its inputs."""
    if library_of(booster) == "xgboost":
        kinds, own = booster.feature_types or ["float"] * len(names), booster.feature_names
        used = booster.get_score()
        return {
            name: Learnt("numbers", varied=(own[at] if own else f"f{at}") in used)
            for at, (name, kind) in enumerate(zip(names, kinds, strict=False))
            if kind != "c"
        }
    found = {}
    for name, text in zip(names, lightgbm_ranges(booster), strict=False):
        if text.startswith("["):
            found[name] = _of_size("largest", max(abs(float(end)) for end in text[1:-1].split(":")), varied=True)
        elif text == "none":
            found[name] = Learnt("numbers", filled=0.0, varied=False)
    return found
