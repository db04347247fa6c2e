"""How callers talk to a model: its inputs, its form of output and its flavor."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature, infer_signature
from mlflow.types.schema import AnyType, ColSpec, Schema, TensorSpec

from churnflow.models.model import Model
from churnflow.runtime.answers import Answers
from churnflow.runtime.forms import Form
from churnflow.runtime.values import Features


@dataclass(frozen=True)
class Interface:
    """How callers talk to the model. `flavor` is the native flavor to keep, and the rest are the champion's."""

    form: Form
    inputs: Any
    outputs: Any = None
    flavor: str | None = None
    flavors: Any = None
    code: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    @property
    def signature(self) -> Any:
        return ModelSignature(self.inputs, self.outputs) if self.inputs else False

    @property
    def predict_method(self) -> str:
        return (self.flavors or {}).get("python_function", {}).get("predict_fn", "predict")


def _output_schema(form: Form, classes: tuple[Any, ...]) -> Any:
    example = Answers(classes, np.arange(len(classes)), np.eye(len(classes)))
    output = form.write(example)
    return infer_signature(np.zeros(1), output.astype(str) if getattr(output, "dtype", None) == "O" else output).outputs


def any_columns(names: Iterable[str]) -> list[ColSpec]:
    # A typed column refuses integers for floats and gaps in integers. The model's encoder takes both.
    return [ColSpec(AnyType(), name) for name in names]


def first_interface(
    features: Features, names: tuple[str, ...], classes: tuple[Any, ...], text: bool = False
) -> Interface:
    if text and len(names) == 1:
        # Unnamed, so that a list of strings is a request too.
        inputs = Schema([ColSpec("string")])
    elif isinstance(features, pd.DataFrame):
        inputs = Schema(any_columns(names))
    else:
        inputs = Schema([TensorSpec(features.dtype, (-1, *features.shape[1:]))])
    return Interface(Form(), inputs, _output_schema(Form(), classes))


def same_interface(
    champion: Model,
    known: int,
    classes: tuple[Any, ...],
    added: tuple[str, ...],
    *,
    native: bool,
    label_threshold: float | None,
) -> Interface:
    """The champion's interface, widened for any classes beyond the `known` first ones, and `added` columns.

    It has none of the champion's params, since no student would heed them.
    """
    form, signature = replace(champion.form, label_threshold=label_threshold), champion.loaded.signature
    inputs, outputs = (getattr(signature, part, None) for part in ("inputs", "outputs"))
    if len(classes) > known:
        form = _widened(form, classes, known)
        outputs = outputs and _output_schema(form, classes)
    if added and inputs is not None:
        inputs = Schema([*inputs.inputs, *any_columns(added)])
    loaded = champion.loaded
    if not native or loaded.folder is None:
        return Interface(form, inputs, outputs)
    code = tuple(
        str(path) for path in loaded.folder.glob("code/*") if not path.name.startswith(("churnflow_runtime", "__"))
    )
    return Interface(form, inputs, outputs, loaded.native_flavor, loaded.flavors, code, loaded.requirements)


def _widened(form: Form, classes: tuple[Any, ...], known: int) -> Form:
    scores = [field for field in form.fields if field.startswith(("probability", "logit", "margin"))]
    if not scores:
        return form
    kind = "probability" if scores[0].startswith("probability") else "logit"
    if len(scores) == 1:
        return Form(tuple(f"{kind}:{position}" for position in range(len(classes))), "matrix")
    new = range(known, len(classes))
    numbered = form.names == tuple(range(len(form.names)))
    return replace(
        form,
        fields=(*form.fields, *(f"{kind}:{position}" for position in new)),
        names=form.names and (*form.names, *(position if numbered else classes[position] for position in new)),
        types=form.types and (*form.types, *[form.types[form.fields.index(scores[0])]] * len(new)),
    )
