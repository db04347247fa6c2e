"""What a whole model, with every model inside it, has learnt of each column, and the casts that follow."""

from collections.abc import Callable
from typing import Any, NamedTuple

from churnflow.data.columns import input_names
from churnflow.data.dataset import Dataset
from churnflow.models.casting import Cast, for_learnt
from churnflow.models.learnt import Learnt, by_encoder, by_model
from churnflow.models.libraries import raw_model
from churnflow.models.probing import settle
from churnflow.runtime.encoders import Inputs
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.outside import Outside
from churnflow.runtime.scorers import Estimator


class Columns(NamedTuple):
    learnt: dict[str, Learnt]
    casts: dict[str, Cast]


def of_outside(pyfunc: Any, inputs: Inputs, data: Dataset) -> Columns:
    raw = raw_model(pyfunc)
    # Scores show more of what a model heeds than labels do.
    return _of_one(raw, getattr(raw, "predict_proba", pyfunc.predict), inputs, data)


def _of_one(raw: Any, predict: Callable[[Any], Any], inputs: Inputs, data: Dataset) -> Columns:
    if data.array is not None and data.array.ndim == 2:
        names = input_names(data.array, ())
        return Columns(by_model(raw, Inputs(names, (None,) * len(names), "float64")), {})
    if data.array is not None or not data.has(inputs.columns):
        return Columns({}, {})
    learnt = by_model(raw, inputs)
    known = {name: for_learnt(found) for name, found in learnt.items()}
    return Columns(learnt, settle(lambda features: predict(inputs.encode(features)), data, known))


def of_own(node: Node, data: Dataset) -> Columns:
    """churnflow's own encoders read any form of a cell, so the other members have the last word."""
    own, others = Columns({}, {}), Columns({}, {})
    members = {getattr(member, "encoder", member): member for member in node.members}
    for member in members.values() if data.array is None else ():
        if isinstance(member, Outside):
            found = of_outside(member.pyfunc, member.reader.inputs, data)
        elif isinstance(member, Single) and isinstance(member.encoder, Inputs):
            raw = member.scorer.estimator if isinstance(member.scorer, Estimator) else None
            found = _of_one(raw, member.scorer.probabilities, member.encoder, data)
        else:
            assert isinstance(member, Single)
            learnt = {name: found for name, found in by_encoder(member.encoder).items() if data.has([name])}
            own.learnt.update({name: found for name, found in learnt.items() if _says_more(found, own, name)})
            continue
        others.learnt.update({name: one for name, one in found.learnt.items() if _says_more(one, others, name)})
        others.casts.update({name: how for name, how in found.casts.items() if name not in others.casts})
    casts = {name: Cast("cells") for name, found in own.learnt.items() if found.kind in ("categories", "text")}
    learnt = own.learnt | {name: found for name, found in others.learnt.items() if _says_more(found, own, name)}
    return Columns(learnt, casts | others.casts)


def _says_more(found: Learnt, so_far: Columns, name: str) -> bool:
    return name not in so_far.learnt or found.kind not in (None, "unused")
