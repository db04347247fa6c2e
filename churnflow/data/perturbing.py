"""Made-up rows near the real ones, on which one model can be taught another's answers."""

import numpy as np
import pandas as pd

from churnflow.runtime.values import Features

_NEIGHBOURS = 8
_LEAF_ROWS = 512


def perturb(features: Features, encoded: np.ndarray, count: int, seed: int) -> tuple[Features, np.ndarray]:
    """Each new row mixes a real row with a near one, column by column. `encoded` says what is near.

    Also returns the positions of those two rows, as 2 by `count`.
    """
    random, table = np.random.default_rng(seed), pd.DataFrame(features)
    rows = np.resize(random.permutation(len(table)), count)
    near = _neighbours(encoded, random)
    others = near[rows, random.integers(near.shape[1], size=count)]
    columns = {}
    for name, column in table.items():
        mixed = column.iloc[np.where(random.random(count) < 0.5, rows, others)].reset_index(drop=True)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            values = column.to_numpy(dtype=np.float64)
            with np.errstate(invalid="ignore"):
                between = values[rows] + random.uniform(-0.25, 1.25, count) * (values[others] - values[rows])
            between = between.clip(column.min(), column.max())
            between = between.round() if (values % 1 == 0).all() else between
            mixed = pd.Series(np.where(np.isfinite(between), between, mixed)).astype(column.dtype)
        columns[name] = mixed
    made = pd.DataFrame(columns)
    parents = np.stack([rows, others])
    return made if isinstance(features, pd.DataFrame) else made.to_numpy(dtype=features.dtype), parents


def _neighbours(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Near rows, found within the leaves of one random projection tree, so the cost is n log n."""
    near = np.empty((len(points), min(_NEIGHBOURS, len(points) - 1)), dtype=np.intp)
    waiting = [np.arange(len(points))]
    while waiting:
        rows = waiting.pop()
        block = points[rows]
        if len(rows) > 2 * _LEAF_ROWS:
            first, second = block[random.choice(len(rows), 2, replace=False)]
            waiting += np.array_split(rows[np.argsort(block @ (first - second), kind="stable")], 2)
            continue
        distances = (block**2).sum(axis=1) - 2 * block @ block.T
        np.fill_diagonal(distances, np.inf)
        near[rows] = rows[np.argpartition(distances, near.shape[1] - 1, axis=1)[:, : near.shape[1]]]
    return near
