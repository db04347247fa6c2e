"""Weighing the members and the champion against each other, which also calibrates their probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from churnflow.ensemble.predictor import Predictor
from churnflow.ensemble.pruning import prune
from churnflow.methods import Ensemble
from churnflow.runtime.nodes import Mixture, Node, Pool
from churnflow.runtime.predictions import SMALLEST, softmax

# The strength of the pull toward equal exponents, which settles them when rows are few or members alike.
_PRIOR_ROWS = 5
_HIGHEST_FLOOR = 0.05


def fit(
    groups: Sequence[Sequence[Node]],
    champion: Node,
    predict: Predictor,
    labels: np.ndarray,
    weights: np.ndarray,
    *,
    threshold: float | None,
    max_models: int,
) -> Ensemble:
    """`groups` hold the members, by kind of model. The labels and weights are those of the predictor's rows."""

    def mixture(groups: Sequence[Sequence[Node]]) -> Mixture:
        pools = [_pool(models, predict) for models in groups]
        logs = np.stack([pool.log_mean(predict.classes, predict.features, predict.cache) for pool in pools])
        exponents = fit_exponents(logs, labels, weights)
        used = tuple(replace(pool, exponent=power) for pool, power in zip(pools, exponents, strict=True) if power)
        return Mixture(predict.classes, used or (pools[0],), threshold)

    full = mixture([*groups, [champion]])
    if len(champion.members) + sum(map(len, groups)) <= max_models:
        return Ensemble(full, full, champion)
    # A champion that is a guard may use up to half of `max_models`, or more if the members leave more.
    kept = _first_of_each(groups, max_models - min(len(champion.members), max(1, max_models // 2)))
    pruned = prune(champion, max_models - sum(map(len, kept)), predict)
    return Ensemble(full, mixture([*kept, [pruned]]), pruned)


def _pool(models: Sequence[Node], predict: Predictor) -> Pool:
    """A forest says 0 when no tree votes for a class. That means "under one vote", and must not be a veto."""
    pool = Pool(tuple(models), (1.0,) * len(models))
    mean = pool.mean(predict.classes, predict.features, predict.cache)
    if not len(mean) or mean.all():
        return pool
    return replace(pool, floor=float(np.clip(np.quantile(mean[mean > 0], 0.01) / 2, SMALLEST, _HIGHEST_FLOOR)))


def _first_of_each(groups: Sequence[Sequence[Node]], count: int) -> list[Sequence[Node]]:
    """`count` members in all, taken from the groups in turn."""
    turns = sorted((place, group) for group, models in enumerate(groups) for place in range(len(models)))[:count]
    counts = np.bincount(np.array([group for _, group in turns], dtype=int), minlength=len(groups))
    return [models[:taken] for models, taken in zip(groups, counts, strict=True) if taken]


def fit_exponents(logs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> list[float]:
    """The w >= 0 for which softmax(sum of w[i] * logs[i]) has the least log loss.

    `logs` holds log probabilities, as models by rows by classes.
    """
    from scipy.optimize import minimize

    rows, logs = np.arange(len(labels)), logs.astype(np.float64)
    weights, even = weights / weights.mean(), np.full(len(logs), 1 / len(logs))
    of_labels = logs[:, rows, labels] @ weights

    def loss(exponents: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities, gap = softmax(np.tensordot(exponents, logs, 1)), exponents - even
        value = -weights @ np.log(probabilities[rows, labels] + 1e-300) + _PRIOR_ROWS * (gap**2).sum()
        slope = np.einsum("mrc,rc->m", logs, probabilities * weights[:, None]) - of_labels + 2 * _PRIOR_ROWS * gap
        return value / len(rows), slope / len(rows)

    fitted = minimize(loss, even, jac=True, bounds=[(0, None)] * len(even), options={"gtol": 1e-8, "ftol": 1e-13})
    return [round(float(exponent), 4) for exponent in fitted.x]
