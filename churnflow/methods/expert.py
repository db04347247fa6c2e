"""The guard's expert: the plain students and the champion, weighed and calibrated together."""

from collections.abc import Sequence

import numpy as np

from churnflow.methods.base import Workshop
from churnflow.methods.folding import fold
from churnflow.runtime.answers import log, softmax
from churnflow.runtime.nodes import Mixture, Node, Pool


def build_expert(workshop: Workshop, *, unbounded: bool = False) -> tuple[Node, Mixture]:
    """The champion as it will be served, folded if it must be, and the expert beside it.

    An `unbounded` expert is not for serving, and uses every model there is.
    """
    everything = 2 * (len(workshop.champion.members) + sum(map(len, workshop.experts)))
    room = everything if unbounded else workshop.room
    if ("expert", room) not in workshop.cache:
        # An old guard keeps at least half of the room.
        groups = _share_out(workshop.experts, room - min(len(workshop.champion.members), room // 2))
        champion = fold(workshop, room - sum(map(len, groups)))
        pools = [Pool(tuple(models), (1.0,) * len(models)) for models in (*groups, [champion])]
        opinions = np.stack([log(pool.mean(workshop.classes, workshop.features, workshop.memo)) for pool in pools])
        powers = fit_powers(opinions, workshop.labels, workshop.weights)
        weighed = tuple(
            Pool(pool.models, pool.shares, power) for pool, power in zip(pools, powers, strict=True) if power
        )
        workshop.cache["expert", room] = (
            champion,
            Mixture(workshop.classes, weighed or (pools[0],), workshop.threshold),
        )
    return workshop.cache["expert", room]


def _share_out(groups: Sequence[Sequence[Node]], room: int) -> list[Sequence[Node]]:
    """The first models of each group, taken in turn while there is room."""
    turns = sorted((place, group) for group, models in enumerate(groups) for place in range(len(models)))[:room]
    counts = np.bincount([group for _, group in turns], minlength=len(groups))
    return [models[:count] for models, count in zip(groups, counts, strict=True) if count]


def fit_powers(opinions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> list[float]:
    """The non-negative weights on each opinion's log probabilities that best predict the labels."""
    from scipy.optimize import minimize

    rows, opinions = np.arange(len(labels)), opinions.astype(np.float64)
    weights, even = weights / weights.mean(), np.full(len(opinions), 1 / len(opinions))
    chosen = opinions[:, rows, labels] @ weights

    def loss(powers: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax(np.tensordot(powers, opinions, 1))
        # A weak pull toward equal weights settles it when the rows are few or the opinions alike.
        value = -weights @ np.log(probabilities[rows, labels] + 1e-300) + 5 * ((powers - even) ** 2).sum()
        slope = np.einsum("orc,rc->o", opinions, probabilities * weights[:, None]) - chosen + 10 * (powers - even)
        return value / len(rows), slope / len(rows)

    fitted = minimize(loss, even, jac=True, bounds=[(0, None)] * len(even), options={"gtol": 1e-8, "ftol": 1e-13})
    return [round(float(power), 4) for power in fitted.x]
