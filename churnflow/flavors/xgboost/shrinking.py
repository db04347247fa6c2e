"""A booster with fewer trees. XGBoost can only slice off whole rounds, so this edits its JSON file."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from churnflow.flavors.shrinking import Tree, shrink
from churnflow.flavors.xgboost.merging import base_margin, has_plain_trees


def within(booster: Any, max_rounds: int, x: Any, find_leaves: Callable[[Any], np.ndarray]) -> bytearray | None:
    """The JSON file of a booster of `max_rounds` rounds. None where its logits are no plain sum of trees."""
    saved = json.loads(booster.save_raw("json"))
    if not has_plain_trees(learner := saved["learner"]):
        return None
    model = learner["gradient_booster"]["model"]
    # XGBoost numbers a leaf among all the nodes of its tree.
    trees = [
        Tree(number, np.array(tree["split_conditions"])[:, None] * _is_leaf(tree)[:, None], output)
        for number, (tree, output) in enumerate(zip(model["trees"], model["tree_info"], strict=True))
    ]
    parallel = int(model["gbtree_model_param"]["num_parallel_tree"])
    base = np.broadcast_to(base_margin(learner), max(model["tree_info"]) + 1)
    groups = shrink(trees, base, x, find_leaves, max_rounds * parallel)
    kept = [tree for n in range(max_rounds) for group in groups for tree in group[n * parallel : (n + 1) * parallel]]
    model["trees"] = [_with_values(model["trees"][tree.number], tree) | {"id": n} for n, tree in enumerate(kept)]
    model["tree_info"] = [tree.output for tree in kept]
    model["iteration_indptr"] = model["iteration_indptr"][: max_rounds + 1]
    model["gbtree_model_param"]["num_trees"] = str(len(kept))
    return bytearray(json.dumps(saved).encode())


def _is_leaf(saved: dict[str, Any]) -> np.ndarray:
    return np.array(saved["left_children"]) < 0


def _with_values(saved: dict[str, Any], tree: Tree) -> dict[str, Any]:
    return saved | {
        "split_conditions": np.where(_is_leaf(saved), tree.values[:, 0], saved["split_conditions"]).tolist(),
        "base_weights": (tree.factor * np.array(saved["base_weights"])).tolist(),
    }
