"""Fewer trees that give nearly the same logits, for a booster of any library.

Trees that the others can stand in for are dropped. The leaves of those that stay are then refitted by least squares
to the booster's own logits, so no labels are needed.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from churnflow.flavors.estimators import take_rows

_MOST_ROWS = 10_000
# In rows times trees: the most leaf numbers to keep, and the most values to work on at once.
_MOST_CELLS, _CELLS_AT_ONCE = 2**27, 2**21
# A tree that gives many logits is judged on fewer rows.
_MOST_LOGITS = 40_000
# Rows far from the decision boundary count a little, so that the boundary cannot move to them.
_LEAST_WEIGHT = 0.05
# These hold a tree's factor near 1, and a leaf near its value. The second is in rows of average weight.
_TREE_RIDGE, _LEAF_RIDGE = 0.1, 20.0
_SWEEPS = 10


@dataclass(frozen=True)
class Tree:
    """One tree of a booster.

    Attributes:
        number: Its position in the original booster.
        values: Leaves by outputs. A tree gives either one logit or all of them.
        output: The first logit that it adds to.
        factor: How much it has been scaled, apart from the changes to single leaves.
    """

    number: int
    values: np.ndarray
    output: int = 0
    factor: float = 1.0


def shrink(
    trees: Sequence[Tree], base: np.ndarray, x: Any, find_leaves: Callable[[Any], np.ndarray], keep: int
) -> list[list[Tree]]:
    """For each `output` in order, `keep` of its trees with new values.

    Args:
        base: The logits before the first tree.
        x: Rows on which the logits should stay as they are. A sample of them is used.
        find_leaves: Gives the leaf that some of those rows reach in each tree, rows by trees.
    """
    leaves = _sampled_leaves(trees, x, find_leaves)
    logits, groups = np.tile(base.astype(float), (leaves.shape[1], 1)), defaultdict(list)
    for tree in trees:
        logits[:, tree.output : tree.output + tree.values.shape[1]] += tree.values[leaves[tree.number]]
        groups[tree.output].append(tree)
    weights, shrunk = _weights(logits), []
    for output, group in sorted(groups.items()):
        columns = slice(output, output + group[0].values.shape[1])
        kept = _choose(group, leaves, weights[:, columns], keep)
        shrunk.append(_refit(kept, leaves, weights[:, columns], (logits - base)[:, columns]))
    return shrunk


def _sampled_leaves(trees: Sequence[Tree], x: Any, find_leaves: Callable[[Any], np.ndarray]) -> np.ndarray:
    """Trees by rows, with the rows in random order."""
    rows = np.random.default_rng(0).permutation(x.shape[0])[: min(_MOST_ROWS, _MOST_CELLS // len(trees))]
    leaves = np.empty((len(trees), len(rows)), np.min_scalar_type(max(len(tree.values) for tree in trees)))
    for part in _batches(len(rows), len(trees)):
        leaves[:, part] = np.reshape(find_leaves(take_rows(x, rows[part])), (-1, len(trees))).T
    return leaves


def _batches(rows: int, cells_per_row: int) -> list[slice]:
    step = max(1, _CELLS_AT_ONCE // cells_per_row)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def _weights(logits: np.ndarray) -> np.ndarray:
    """p(1 - p) for each row and logit: an error near the decision boundary is the one that changes a label."""
    p = expit(logits) if logits.shape[1] == 1 else softmax(logits, axis=1)
    weights = p * (1 - p) + 1e-12
    return weights / weights.mean(axis=0) + _LEAST_WEIGHT


def _choose(trees: Sequence[Tree], leaves: np.ndarray, weights: np.ndarray, keep: int) -> list[Tree]:
    """Backward elimination: drop the tree whose loss the others best make up for by rescaling, and repeat.

    This is the Optimal Brain Surgeon's rule. With H the Gram matrix, dropping tree j costs factor[j]² / H⁻¹[j, j].
    """
    gram = _gram(trees, leaves, weights[: _MOST_LOGITS // weights.shape[1]])
    sizes = gram.diagonal()
    inverse = np.linalg.inv(gram + np.diag(_TREE_RIDGE * (sizes + 1e-3 * sizes.mean()) + 1e-12))
    factors, diagonal = np.ones(len(trees)), inverse.diagonal().copy()
    # Each drop subtracts an outer product from the inverse. Keeping its vector is much cheaper than applying it.
    updates = np.zeros((max(0, len(trees) - keep), len(trees)))
    # The first tree stays, since it shows how the booster was trained, and often holds its intercept.
    others = np.arange(1, len(trees))
    for step in range(len(updates)):
        dropped = others[np.argmin(factors[others] ** 2 / diagonal[others])]
        column = inverse[dropped] - updates[:step, dropped] @ updates[:step]
        factors -= factors[dropped] / column[dropped] * column
        updates[step] = column / np.sqrt(column[dropped])
        diagonal -= updates[step] ** 2
        others = others[others != dropped]
    return [replace(trees[n], values=factors[n] * trees[n].values, factor=float(factors[n])) for n in (0, *others)]


def _gram(trees: Sequence[Tree], leaves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted inner products of the trees' centred outputs, on as many rows as there are weights."""
    gram, sums = np.zeros((len(trees), len(trees))), np.zeros((len(trees), weights.shape[1]))
    for part in _batches(len(weights), len(trees) * weights.shape[1]):
        roots = np.sqrt(weights[part])
        outputs = np.stack([tree.values[leaves[tree.number, part]] * roots for tree in trees])
        sums += np.einsum("tro,ro->to", outputs, roots)
        flat = outputs.reshape(len(trees), -1)
        gram += flat @ flat.T
    return gram - sums / weights.sum(axis=0) @ sums.T


def _refit(trees: Sequence[Tree], leaves: np.ndarray, weights: np.ndarray, target: np.ndarray) -> list[Tree]:
    """Ridge regression of what is still missing from `target` on the leaves, solved one tree at a time."""
    missing = target - sum(tree.values[leaves[tree.number]] for tree in trees)
    intercept = np.average(missing, axis=0, weights=weights)
    values = [tree.values.astype(float) for tree in trees]
    values[0] += intercept
    for output in range(target.shape[1]):
        weight, residual = weights[:, output].copy(), missing[:, output] - intercept[output]
        totals = [np.bincount(leaves[tree.number], weight, len(tree.values)) + _LEAF_RIDGE for tree in trees]
        changes = [np.zeros(len(tree.values)) for tree in trees]
        for _ in range(_SWEEPS):
            for tree, total, change in zip(trees, totals, changes, strict=True):
                reached = leaves[tree.number].astype(np.intp)
                step = (np.bincount(reached, weight * residual, len(total)) - _LEAF_RIDGE * change) / total
                change += step
                residual -= step[reached]
        for value, change in zip(values, changes, strict=True):
            value[:, output] += change
    return [replace(tree, values=value) for tree, value in zip(trees, values, strict=True)]
