"""Predictions on one fixed set of rows, each model's computed once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from churnflow.runtime.nodes import Cache, Node, Pool
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.values import Features


@dataclass(frozen=True)
class Predictor:
    """A search has dozens of candidates that are made of the same few models. With `rows`, it shows only those."""

    features: Features
    classes: tuple[Any, ...]
    cache: Cache = field(default_factory=dict, repr=False)
    rows: np.ndarray | None = None

    def __call__(self, node: Node) -> Predictions:
        predictions = node.predict(self.features, self.cache).over(self.classes)
        return predictions if self.rows is None else predictions.take(self.rows)

    def mean(self, pool: Pool) -> np.ndarray:
        mean = pool.mean(self.classes, self.features, self.cache)
        return mean if self.rows is None else mean[self.rows]

    def knowing(self, predictions: Mapping[Node, Predictions]) -> "Predictor":
        """A copy that need not compute these. Whatever else it computes stays out of this one."""
        return replace(self, cache={**self.cache, **predictions})

    def only(self, rows: np.ndarray | None) -> "Predictor":
        """`rows` are positions among all the features, and None is all of them."""
        return replace(self, rows=rows)
