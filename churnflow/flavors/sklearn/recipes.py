"""Recovering the recipe of a scikit-learn model. `clone` alone keeps frozen parts and loses fit-time settings."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from churnflow.errors import InputError, listing
from churnflow.flavors.estimators import Untrained, estimator_adapter
from churnflow.flavors.sklearn.wrappers import inside, is_calibrated, is_frozen, is_pipeline, is_thresholded, last_step


def untrained(model: Any, params: Mapping[str, Any]) -> Untrained:
    """A search gives its best estimator. A threshold is dropped, since every student is given the champion's."""
    from sklearn.base import clone

    if is_pipeline(model):
        *steps, (name, last) = model.steps
        found, pipeline = _of_part(last, params), copy.copy(model)
        pipeline.steps = [*((key, clone(step, safe=False)) for key, step in steps), (name, found.estimator)]
        return replace(found, estimator=pipeline)
    if (inner := inside(model)) is None:
        _refuse_trained_members(model)
        return Untrained(clone(model), weighted=_was_weighted(model))
    found = _of_part(inner, params)
    if is_calibrated(model):
        return replace(found, estimator=_calibrated(model, found.estimator))
    if is_thresholded(model) and not hasattr(model, "predict_proba"):
        return replace(found, estimator=_at_its_margin(model, found.estimator))
    return found


def _of_part(part: Any, params: Mapping[str, Any]) -> Untrained:
    return estimator_adapter(part).untrained({name.rpartition("__")[2]: value for name, value in params.items()})


def _calibrated(model: Any, estimator: Any) -> Any:
    """A frozen model was calibrated on rows of its own. The freeze stays as the mark of that."""
    from sklearn.frozen import FrozenEstimator

    settings = model.get_params(deep=False) | {"estimator": estimator}
    if settings["cv"] == "prefit" or is_frozen(model.estimator):
        settings |= {"estimator": FrozenEstimator(estimator), "cv": None}
    return type(model)(**settings)


def _at_its_margin(model: Any, estimator: Any) -> Any:
    """Without probabilities, a student's threshold has to be part of its recipe."""
    from sklearn.model_selection import FixedThresholdClassifier

    threshold = model.best_threshold_ if hasattr(model, "best_threshold_") else model.threshold
    return FixedThresholdClassifier(estimator, threshold=threshold, pos_label=getattr(model, "pos_label", None))


def _refuse_trained_members(model: Any) -> None:
    """A voting or stacking model does not pass on fit-time settings, and does not retrain a frozen member."""
    params = model.get_params()
    frozen = [name for name, part in params.items() if is_frozen(part) and hasattr(part, "predict")]
    frozen += [name for name, value in params.items() if isinstance(value, str) and value == "prefit"]
    if frozen:
        raise InputError(
            f"Its {type(model).__name__} holds models that were trained beforehand, at {listing(frozen)}, and how "
            "they were trained cannot be recovered. Give the whole recipe as --student."
        )
    members = getattr(model, "estimators_", ())
    for member in members[:10] if isinstance(members, list) else ():
        if lost := estimator_adapter(last_step(member)).fit_only_setting():
            raise InputError(
                f"A {type(member).__name__} in its {type(model).__name__} was fitted with {lost}, "
                "which cannot be passed on there. Give the whole recipe as --student."
            )


def _was_weighted(model: Any) -> bool:
    """Only trees and forests show it."""
    if getattr(model, "class_weight", None) is not None:
        return False
    boosted = isinstance(getattr(model, "estimators_", None), np.ndarray)
    if (tree := getattr(model.estimators_.flat[0] if boosted else model, "tree_", None)) is not None:
        return bool(np.ptp(tree.weighted_n_node_samples / tree.n_node_samples) > 0.01)
    weights = getattr(model, "_sample_weight", None)
    return weights is not None and bool(np.ptp(weights) > 0)
