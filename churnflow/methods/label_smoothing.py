"""Locally adaptive label smoothing (Bahri and Jiang 2021): lean each label toward its neighbours'."""

import numpy as np
from pydantic import Field

from churnflow.methods.base import Fraction, Lesson, Method
from churnflow.methods.rows import Rows
from churnflow.runtime.predictions import log

# Past this much work an exact search in many dimensions costs more than training does.
_MAX_DISTANCES = 10**9
_TREE_DIMENSIONS = 8


class LabelSmoothing(Method):
    """`a` is the amount of smoothing, `b` the part of it that is uniform, and `k` the neighbours."""

    name = "label_smoothing"
    space = {"a": (0.5, 0.9), "b": (0.0,), "k": (10,)}

    a: Fraction = 0.5
    b: Fraction = 0.0
    k: int = Field(default=10, ge=1, le=1000)

    def lesson(self, rows: Rows) -> Lesson:
        if ("neighbours", self.k) not in rows.cache:
            rows.cache["neighbours", self.k] = neighbour_labels(rows, self.k)
        smooth = self.b / rows.teacher.shape[1] + (1 - self.b) * rows.cache["neighbours", self.k]
        return Lesson((1 - self.a) * rows.one_hot + self.a * smooth)


def neighbour_labels(rows: Rows, k: int) -> np.ndarray:
    """The mean label of each row's k nearest rows, itself included, in the champion's logit space.

    With many classes and rows, neighbours come from a fixed random subset of the rows.
    """
    from scipy.spatial import KDTree

    logits = log(rows.teacher)
    points = logits - logits.mean(axis=1, keepdims=True)
    count, classes = points.shape
    # A champion that gives few distinct answers would make every row a tie, which trees search slowly.
    points = points + np.random.default_rng(0).normal(scale=1e-5, size=points.shape)
    if classes <= _TREE_DIMENSIONS:
        points = points[:, :1] if classes == 2 else points
        pool = np.arange(count)
        nearest = KDTree(points).query(points, k=range(1, min(k, count) + 1))[1]
    else:
        from sklearn.neighbors import NearestNeighbors

        pool = np.random.default_rng(0).permutation(count)[: max(_MAX_DISTANCES // count, 5 * k * classes)]
        search = NearestNeighbors(n_neighbors=min(k, len(pool)), algorithm="brute").fit(points[pool])
        nearest = search.kneighbors(points, return_distance=False)
    cells = np.arange(count)[:, None] * classes + rows.labels[pool][nearest]
    return np.bincount(cells.ravel(), minlength=count * classes).reshape(count, classes) / nearest.shape[1]
