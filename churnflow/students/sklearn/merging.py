"""Two boosters as one, whose margin is a weighted mean of theirs. Neither library has a call for that."""

import json
import re
from typing import Any

import numpy as np
from scipy.special import logit

from churnflow.models.libraries import booster_of, library_of, rounds_used

_OUTPUTS = re.compile(r"^(leaf_value|internal_value|leaf_const|leaf_coeff)=(.*)$", re.MULTILINE)
_SAME_IN_BOTH = re.compile(r"^(?:objective|feature_names|average_output)\b.*$", re.MULTILINE)


def merge_into(estimator: Any, champion: Any, share: float) -> bool:
    """Add the `champion` booster's trees to a trained estimator. False where their margins cannot be added."""
    if library_of(estimator) == "xgboost":
        return _xgboost(booster_of(estimator), champion, share)
    from lightgbm import Booster

    text = _lightgbm(champion.model_to_string(), booster_of(estimator).model_to_string(), share)
    if text:
        # The public `booster_` is read-only.
        estimator._Booster = Booster(model_str=text)
    return bool(text)


def _lightgbm(old: str, new: str, share: float) -> str | None:
    (old_head, *old_trees), (head, *trees) = (
        re.split(r"\nTree=\d+\n", text.partition("end of trees")[0]) for text in (old, new)
    )
    if _SAME_IN_BOTH.findall(old_head) != _SAME_IN_BOTH.findall(head) or "\naverage_output" in head:
        return None
    scaled = [*(_scaled(tree, share) for tree in old_trees), *(_scaled(tree, 1 - share) for tree in trees)]
    body = "".join(f"\nTree={number}\n{tree}" for number, tree in enumerate(scaled))
    return re.sub(r"tree_sizes=.*\n", "", head) + body + new[new.index("end of trees") :]


def _scaled(tree: str, factor: float) -> str:
    return _OUTPUTS.sub(lambda line: f"{line[1]}={' '.join(repr(factor * float(n)) for n in line[2].split())}", tree)


def _xgboost(booster: Any, champion: Any, share: float) -> bool:
    rounds = rounds_used(champion)
    saved = [json.loads(part.save_raw("json")) for part in (champion[:rounds], booster)]
    learners = [part["learner"] for part in saved]
    kinds = {(part["gradient_booster"]["name"], part["objective"]["name"].partition(":")[0]) for part in learners}
    if kinds not in ({("gbtree", "binary")}, {("gbtree", "multi")}):
        return False
    old, new = (learner["gradient_booster"]["model"] for learner in learners)
    if len(old["trees"]) * (len(new["iteration_indptr"]) - 1) != len(new["trees"]) * rounds:
        return False
    margins = [_base_margin(learner) for learner in learners]
    for model, factor in ((old, share), (new, 1 - share)):
        for tree in model["trees"]:
            _move_leaves(tree, factor, 0)
    # Only one base score can be kept, so the first tree of each class makes up the difference.
    for output, shift in enumerate(share * (margins[0] - margins[1])):
        _move_leaves(old["trees"][old["tree_info"].index(output)], 1, float(shift))
    new["iteration_indptr"] = old["iteration_indptr"] + [len(old["trees"]) + n for n in new["iteration_indptr"][1:]]
    new["trees"] = [tree | {"id": number} for number, tree in enumerate(old["trees"] + new["trees"])]
    new["tree_info"] = old["tree_info"] + new["tree_info"]
    new["gbtree_model_param"]["num_trees"] = str(len(new["trees"]))
    booster.load_model(bytearray(json.dumps(saved[1]).encode()))
    return True


def _base_margin(learner: dict[str, Any]) -> np.ndarray:
    score = np.array(json.loads(learner["learner_model_param"]["base_score"]))
    return logit(score) if learner["objective"]["name"] == "binary:logistic" else score


def _move_leaves(tree: dict[str, Any], factor: float, shift: float) -> None:
    """A leaf keeps its output where a split keeps its threshold."""
    is_leaf, values = np.array(tree["left_children"]) < 0, np.array(tree["split_conditions"])
    tree["split_conditions"] = np.where(is_leaf, factor * values + shift, values).tolist()
    tree["base_weights"] = (factor * np.array(tree["base_weights"]) + shift).tolist()
