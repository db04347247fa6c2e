"""Adding up, choosing and rewriting the trees of CatBoost models.

A CTR table holds a model's target statistics for some categorical columns. Each tree must keep its own model's tables.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from churnflow.flavors.shrinking import Tree, shrink


def is_symmetric(params: dict[str, Any]) -> bool:
    return params.get("grow_policy", "SymmetricTree") == "SymmetricTree"


def has_plain_columns(model: Any) -> bool:
    """CatBoost cannot add up models that have text or embedding features."""
    return not model.get_text_feature_indices() and not model.get_embedding_feature_indices()


def _can_be_cut(model: Any) -> bool:
    return is_symmetric(model.get_all_params()) and has_plain_columns(model)


def first_leaf_weights(model: Any) -> np.ndarray:
    """The rows' total weight in each leaf of the first tree. Empty where CatBoost does not tell."""
    if _leaf_values(model).shape[1] == 1:
        return np.asarray(model.get_leaf_weights()[: model.get_tree_leaf_counts()[0]])
    if not _can_be_cut(model):
        return np.empty(0)
    # `get_leaf_weights` fails where a leaf has several values.
    with tempfile.TemporaryDirectory() as folder:
        _cut(model, 0, 1).save_model(str(file := Path(folder, "tree.json")), format="json")
        return np.array(json.loads(file.read_bytes())["oblivious_trees"][0].get("leaf_weights", ()))


def logits(model: Any, x: Any, threads: int) -> np.ndarray:
    """With the classes in sorted order, as a new model has them."""
    found, order = model.predict(x, "RawFormulaVal", thread_count=threads), np.argsort(model.classes_)
    if found.ndim > 1:
        return found[:, order]
    return -found if order.tolist() == [1, 0] else found


def add(champion: Any, student: Any, factors: tuple[float, float]) -> Any:
    """A model like the student, with both models' trees, each times its factor. None if they cannot be added."""
    from catboost import CatBoostError, sum_models

    if champion.feature_names_ != student.feature_names_ or _link(champion) != _link(student):
        return None
    if set(champion.classes_) != set(student.classes_):
        return None
    try:
        models = [_with_classes_of(student, champion), student]
        if not is_symmetric(student.get_all_params()):
            return _like(student, sum_models(models, factors, "FailIfCtrIntersects"))
        # The default policy would average the two models' tables, and so change the logits of both.
        total = sum_models(models, factors, "KeepAllTables")
    except CatBoostError:
        return None
    # CatBoost cannot save the tables that it has just renumbered. Averaging each with itself rebuilds it, unchanged.
    twice = sum_models([total, total], [1.0, 0.0], "IntersectingCountersAverage")
    twice.shrink(total.tree_count_)
    return _like(student, twice)


def within(model: Any, max_rounds: int, x: Any) -> Any:
    """None for the models that CatBoost cannot cut up and put together again."""
    from catboost import sum_models

    if not _can_be_cut(model):
        return None
    scale, bias = model.get_scale_and_bias()
    values = np.split(scale * _leaf_values(model), np.cumsum(model.get_tree_leaf_counts())[:-1].astype(int))
    trees, base = [Tree(*pair) for pair in enumerate(values)], np.broadcast_to(bias, values[0].shape[1])
    [kept] = shrink(trees, base, x, model.calc_leaf_indexes, max_rounds)
    # Where two parts have a table of the same name, it is the same table.
    parts = _ranges(model, np.array([tree.number for tree in kept]))
    total = sum_models(parts, ctr_merge_policy="LeaveMostDiversifiedTable")
    total.set_leaf_values(np.concatenate([tree.values for tree in kept]).ravel())
    total.set_scale_and_bias(1.0, base.tolist())
    return _like(model, total)


def _link(model: Any) -> str:
    """Losses that turn logits into probabilities in the same way have the same link."""
    loss = str(model.get_all_params().get("loss_function"))
    return "Logloss" if loss == "CrossEntropy" else loss.partition(":")[0]


def _leaf_values(model: Any) -> np.ndarray:
    """The leaves of all the trees, by outputs."""
    return model.get_leaf_values().reshape(int(model.get_tree_leaf_counts().sum()), -1)


def _with_classes_of(other: Any, model: Any) -> Any:
    """A copy of `model` that lists its classes as `other` does."""
    from catboost import sum_models

    # A plain `copy` cannot be edited.
    copied, own = sum_models([model]), list(model.classes_)
    if (order := [own.index(name) for name in other.classes_]) != sorted(order):
        values = _leaf_values(copied)
        bias = np.broadcast_to(copied.get_scale_and_bias()[1], values.shape[1])
        values, bias = (-values, -bias) if values.shape[1] == 1 else (values[:, order], bias[order])
        copied.set_leaf_values(values.ravel())
        copied.set_scale_and_bias(1.0, bias.tolist())
    # CatBoost compares the classes as text, in which even 1 and 1.0 differ.
    return _like(other, copied)


def _cut(model: Any, start: int, end: int) -> Any:
    part = model.copy()
    part.shrink(end, start)
    return part


def _ranges(model: Any, wanted: np.ndarray) -> list[Any]:
    """A model for each unbroken run of these trees. CatBoost cuts only copies, and halving keeps most of them small."""
    part = _cut(model, int(wanted[0]), int(wanted[-1]) + 1)
    if part.tree_count_ == len(wanted):
        return [part]
    gaps = np.flatnonzero(np.diff(wanted) > 1) + 1
    return [found for half in np.split(wanted - wanted[0], [gaps[len(gaps) // 2]]) for found in _ranges(part, half)]


def _like(model: Any, total: Any) -> Any:
    """What `sum_models` returned, which has no settings and is no classifier, with the type and settings of `model`."""
    metadata = total.get_metadata()
    # It holds all the metadata of each part, which would double with each retrain.
    for key in set(metadata) - {"model_guid"}:
        del metadata[key]
    for key, value in dict(model.get_metadata()).items():
        if key != "model_guid":
            metadata[key] = value
    result = type(model)()
    result.__setstate__(model.get_params() | {"__model": total.__getstate__()["__model"]})
    return result
