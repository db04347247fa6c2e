"""Recovering the recipe of a scikit-learn, LightGBM or XGBoost champion from the trained model."""

import base64
import json
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from churnflow.models.libraries import booster_of, inside, library_of, rounds_used
from churnflow.models.model import Model
from churnflow.students.sklearn.own_recipe import EstimatorRecipe
from churnflow.students.sklearn.recipes import last_step

_LIGHTGBM_SETTINGS = (
    "num_leaves", "max_depth", "learning_rate", "min_data_in_leaf", "min_sum_hessian_in_leaf", "bagging_fraction",
    "bagging_freq", "feature_fraction", "lambda_l1", "lambda_l2", "min_gain_to_split", "max_bin", "is_unbalance",
    "scale_pos_weight", "boosting", "monotone_constraints", "extra_trees", "cat_smooth", "path_smooth",
)  # fmt: skip


def rebuild(champion: Model, like: Any = None) -> EstimatorRecipe:
    """`like` is a student whose estimator takes the place of the champion's."""
    from sklearn.base import clone

    raw, thresholded, objective = champion.loaded.raw, False, None
    while (inner := inside(raw)) is not None:
        thresholded |= "Threshold" in type(raw).__name__
        raw = inner
    library, bare = library_of(raw), not hasattr(raw, "get_params")
    if library == "xgboost":
        estimator, objective = _xgboost(raw)
    elif bare:
        estimator, objective = _lightgbm(raw), "lightgbm"
    else:
        estimator = clone(raw)
        _fix_rounds(last_step(estimator), last_step(raw))
    return EstimatorRecipe(
        pickled=base64.b64encode(cloudpickle.dumps(like.estimator((1,), 2) if like else estimator)).decode(),
        inputs=replace(champion.inputs, categories=()),
        flavor=champion.loaded.native_flavor or "sklearn",
        by_index=bare or champion.reader is None or list(champion.reader.classes) != list(raw.classes_),
        thresholded=thresholded,
        booster=objective if bare else None,
    )


def _fix_rounds(estimator: Any, trained: Any) -> None:
    """A booster that stopped early on rows of its own gets the number of rounds that it settled on."""
    library, params = library_of(trained), estimator.get_params(deep=False)
    if library in ("lightgbm", "xgboost"):
        estimator.set_params(**{name: None for name in params if name.startswith("early_stopping")})
    if library == "lightgbm":
        estimator.set_params(verbose=-1, n_estimators=trained.best_iteration_ or trained.n_estimators)
    elif library == "xgboost" and hasattr(trained, "best_iteration"):
        estimator.set_params(n_estimators=trained.best_iteration + 1)


def _lightgbm(booster: Any) -> Any:
    from lightgbm import LGBMClassifier

    params = {name: booster.params[name] for name in _LIGHTGBM_SETTINGS if name in booster.params}
    return LGBMClassifier(n_estimators=booster.current_iteration(), verbose=-1, **params)


def _xgboost(model: Any) -> tuple[Any, str]:
    """XGBoost's files keep no training settings, so depth and learning rate are read off the trees."""
    from xgboost import XGBClassifier

    booster = booster_of(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    params = {"n_estimators": rounds_used(booster)}
    if hasattr(model, "get_params") and model.n_estimators is not None:
        given = model.get_params() | {"early_stopping_rounds": None}
        return XGBClassifier(**given | params), learner["objective"]["name"]
    depths, rates = [1], []
    for tree in learner["gradient_booster"].get("model", {}).get("trees", [])[:200]:
        left, right, depth = tree["left_children"], tree["right_children"], {0: 0}
        for node in (node for node in range(len(left)) if left[node] >= 0 and node in depth):
            depth[left[node]] = depth[right[node]] = depth[node] + 1
            # A node's gradient sum is its children's, and only leaves are scaled by the learning rate.
            if left[left[node]] == left[right[node]] == -1 and tree["base_weights"][node]:
                leaves = sum(
                    tree["split_conditions"][n] * (tree["sum_hessian"][n] + 1) for n in (left[node], right[node])
                )
                rates.append(leaves / (tree["base_weights"][node] * (tree["sum_hessian"][node] + 1)))
        depths.append(max(depth.values()))
    rate = float(f"{np.clip(np.median(rates), 1e-3, 1):.2g}") if rates else None
    weight = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
    estimator = XGBClassifier(max_depth=max(depths), learning_rate=rate, enable_categorical=True, **params)
    return estimator.set_params(scale_pos_weight=None if weight == 1 else weight), learner["objective"]["name"]
