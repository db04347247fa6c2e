"""Predictions on one fixed set of rows, each model's computed once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from churnflow.runtime.nodes import Cache, Node
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.values import Features


@dataclass(frozen=True)
class Predictor:
    """A search has dozens of candidates that are made of the same few models."""

    features: Features
    classes: tuple[Any, ...]
    cache: Cache = field(default_factory=dict, repr=False)

    def __call__(self, node: Node) -> Predictions:
        return node.predict(self.features, self.cache).over(self.classes)

    def knowing(self, predictions: Mapping[Node, Predictions]) -> "Predictor":
        """A copy that need not compute these. Whatever else it computes stays out of this one."""
        return replace(self, cache={**self.cache, **predictions})
