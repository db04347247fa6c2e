"""Working out what the output of a model from elsewhere means."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from churnflow.data.dataset import Dataset, classes_of
from churnflow.errors import InputError, listing
from churnflow.models.card import StoredThreshold
from churnflow.models.libraries import library_of, raw_model
from churnflow.runtime.encoders import Inputs
from churnflow.runtime.forms import Form, tabulate
from churnflow.runtime.outside import Reader
from churnflow.runtime.values import key_of, positions
from churnflow.settings import Settings

Output = Literal["labels", "probabilities", "logits"]
Threshold = Annotated[float, Field(ge=0, le=1)]


class Reading(Settings):
    """What the user declares about a model.

    Attributes:
        threshold: What production applies to the score of the `positive` class.
        stored: The threshold was declared in an earlier command, and is dropped where it cannot apply.
        pyfunc_only: Production gets nothing but what pyfunc's `predict` returns.
    """

    classes: tuple[Any, ...] | None = None
    output: Output | None = None
    threshold: Threshold | None = None
    positive: Any = None
    stored: bool = False
    pyfunc_only: bool = False

    def or_else(self, stored: StoredThreshold | None) -> Self:
        if stored is None or self.threshold is not None:
            return self
        return self.model_copy(update={"threshold": stored.value, "positive": stored.positive, "stored": True})

    def second_class_threshold(self, classes: Sequence[Any], form: Form, *, has_scores: bool) -> float | None:
        """The declared threshold, restated for the second class, whichever one is positive."""
        out_of_reach = self.pyfunc_only and set(form.fields) <= {"label", "index"}
        if self.threshold is None or (self.stored and (out_of_reach or len(classes) > 2)):
            return None
        if len(classes) != 2 or not has_scores:
            raise InputError("A threshold needs a model with two classes that gives scores.")
        if out_of_reach:
            raise InputError(
                "Through pyfunc it gives only labels, to which production cannot apply a threshold. If production "
                "reads its scores another way, leave out --pyfunc-only. If it uses the labels, leave out the threshold."
            )
        positive = max(classes) if self.positive is None else self.positive
        if positions([positive], classes)[0] < 0:
            raise InputError(f"The positive class {positive!r} is none of the classes: {listing(classes)}.")
        return 1 - self.threshold if key_of(positive) == key_of(classes[0]) else self.threshold


def find_reader(pyfunc: Any, inputs: Inputs, output: Any, data: Dataset, reading: Reading) -> Reader:
    """`output` is what `predict` gave for some of the data's rows."""
    raw, table = raw_model(pyfunc), tabulate(output)
    own, scores = _own_classes(raw)
    known = classes_of(data.labels) if data.target else ()
    fields = _fields(table, raw, reading, reading.classes or own or known)
    width = sum(field.startswith(("probability", "logit")) for field in fields)
    width = 2 if width == 1 or "margin" in fields else width
    classes = reading.classes or own
    if not classes and width:
        classes = _classes_of_scores(table, fields, width, known)
    if max(width, len(own)) not in (0, len(classes)):
        raise InputError(f"The model has {max(width, len(own))} classes, but these are named: {listing(classes)}.")
    if "label" in fields and reading.classes:
        served = own or pd.unique(table.iloc[:, fields.index("label")])
        if (positions(served, classes) >= 0).all():
            classes = own or classes
        elif (positions(served, range(len(classes))) >= 0).all():
            fields = tuple("index" if field == "label" else field for field in fields)
        else:
            raise InputError(f"The model answers {listing(served)}, but the classes named are {listing(classes)}.")
    reader = Reader(inputs, _form(output, table, fields), tuple(classes), None if width else scores)
    threshold = reading.second_class_threshold(classes, reader.form, has_scores=bool(width or scores))
    return replace(reader, threshold=threshold, rethreshold=threshold is not None)


def _own_classes(raw: Any) -> tuple[tuple[Any, ...], str | None]:
    """The classes that the model knows of itself, and where its probabilities are."""
    if library_of(raw) == "transformers":
        return tuple(label for _, label in sorted(raw.model.config.id2label.items())), "pipeline"
    if hasattr(raw, "classes_"):
        return tuple(np.asarray(raw.classes_).tolist()), "predict_proba" if hasattr(raw, "predict_proba") else None
    if library_of(raw) == "xgboost" and '"multi:softmax"' in (config := raw.save_config()):
        return tuple(range(int(json.loads(config)["learner"]["learner_model_param"]["num_class"]))), "margins"
    return (), None


def _fields(table: pd.DataFrame, raw: Any, reading: Reading, classes: Sequence[Any]) -> tuple[str, ...]:
    numeric = [column.dtype.kind == "f" for _, column in table.items()]
    values = table.loc[:, numeric].to_numpy(dtype=np.float64)
    in_range = bool(((values >= 0) & (values <= 1)).all())
    if len(numeric) == 1:
        whole = not (np.nan_to_num(values) % 1).any()
        gives_scores = library_of(raw) in ("lightgbm", "xgboost") and not _own_classes(raw)[0]
        named = numeric[0] and len(classes) and (positions(pd.unique(values[:, 0]), classes) >= 0).all()
        if reading.output == "labels" or (reading.output is None and (whole or named) and not gives_scores):
            return ("label",)
        if reading.output == "logits":
            return ("margin",)
        if not in_range:
            raise InputError(
                f"The model gives one number per row, from {values.min():.3g} to {values.max():.3g}, so it is no "
                "probability. If it is a logit, declare the model's output as 'logits'."
            )
        return ("probability:1",)
    if all(numeric):
        sums_to_one = in_range and np.allclose(values.sum(axis=1), 1, atol=1e-2)
        logged = (values <= 0).all() and np.allclose(np.exp(values).sum(axis=1), 1, atol=1e-2)
        if reading.output is None and in_range and not sums_to_one:
            raise InputError(
                "The model's scores lie between 0 and 1 but do not add up to 1. "
                "Declare its output as 'probabilities' or 'logits'."
            )
        kind = "logit" if reading.output == "logits" or logged or not in_range else "probability"
        if kind == "logit" and reading.output == "probabilities":
            raise InputError("The model's output is declared as probabilities, but is not between 0 and 1.")
        return tuple(f"{kind}:{position}" for position in range(len(numeric)))
    if numeric.count(False) == 1 and in_range:
        return _label_with_scores(table, numeric, raw, classes)
    raise InputError(f"Cannot tell which of the model's output columns is the label: {listing(table.columns)}.")


def _label_with_scores(table: pd.DataFrame, numeric: list[bool], raw: Any, classes: Sequence[Any]) -> tuple[str, ...]:
    order = iter(range(len(numeric)))
    if numeric.count(True) > 1:
        return tuple(f"probability:{next(order)}" if is_score else "label" for is_score in numeric)
    # One score is the positive class's if it sorts the labels, and otherwise that of each label.
    labels, score = table.iloc[:, numeric.index(False)], table.iloc[:, numeric.index(True)]
    second = positions(labels, classes) == 1
    sorts = len(classes) == 2 and score[~second].max() < min(score[second].min(), 0.5 + second.any())
    sorts = sorts or (len(classes) == 2 and not second.any() and score.max() < 0.5)
    field = "probability:1" if sorts and library_of(raw) != "transformers" else "top_score"
    return tuple(field if is_score else "label" for is_score in numeric)


def _classes_of_scores(table: pd.DataFrame, fields: Sequence[str], width: int, known: Sequence[Any]) -> tuple[Any, ...]:
    names = [name for name, field in zip(table.columns, fields, strict=True) if field != "label"]
    if len(names) == width and names != list(range(width)) and (positions(known, names) >= 0).all():
        return tuple(known[at] if at >= 0 else name for name, at in zip(names, positions(names, known), strict=True))
    if "label" in fields and len(known) == width:
        return tuple(known)
    if (positions(known, range(width)) >= 0).all():
        return tuple(range(width))
    raise InputError(
        f"The model gives scores for {width} classes but does not name them, and the labels are {listing(known)}. "
        "Declare its classes in the order of its scores, as in --classes no,yes."
    )


def _form(output: Any, table: pd.DataFrame, fields: tuple[str, ...]) -> Form:
    types = tuple(str(column.dtype) if column.dtype.kind in "biuf" else "object" for _, column in table.items())
    if isinstance(output, pd.Series):
        return Form(fields, "series", (output.name,), types)
    if isinstance(output, pd.DataFrame | dict):
        return Form(fields, "table", tuple(table.columns), types)
    if isinstance(output, list):
        return Form(fields, "records" if isinstance(output[0], dict) else "list", tuple(table.columns), types)
    return Form(fields, "matrix" if np.ndim(output) == 2 else "vector", (), types)
