"""What students are to learn: the rows, the classes and the champion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from churnflow.data.columns import is_table
from churnflow.data.folds import Fold, Folds
from churnflow.data.privacy import Privacy
from churnflow.methods import Rows
from churnflow.runtime.nodes import Cache, Node
from churnflow.runtime.predictions import Predictions, join
from churnflow.runtime.served import BATCH_ROWS, in_batches
from churnflow.runtime.values import Features, take


class Golden(NamedTuple):
    """The golden cases, with the champion's answers. `judges` masks those that are among the judging rows too."""

    rows: Rows
    judges: np.ndarray


class EveryRow(NamedTuple):
    """All the training rows of a large table, without the champion's answers, and their roles in each fold."""

    rows: Rows
    folds: tuple[Fold, ...]


@dataclass(frozen=True, kw_only=True)
class Task:
    """With `folds`, `training` is every row and `selection` those of them that judge. Without, the two are apart.

    Attributes:
        names: The feature columns. Empty for arrays.
        champion: None for a first model.
        champion_gives_scores: Without them, `Rows.teacher` holds its labels, one-hot.
        threshold: The champion's, for the second of two classes, where it is known and is not 0.5.
        every_row: Set where `training` is only a sample.
    """

    classes: tuple[Any, ...]
    names: tuple[str, ...]
    training: Rows
    selection: Rows
    seed: int
    champion: Node | None = None
    champion_gives_scores: bool = True
    threshold: float | None = None
    unlabelled: Features | None = None
    privacy: Privacy | None = None
    folds: Folds | None = None
    golden: Golden | None = None
    every_row: EveryRow | None = None

    @property
    def each_fold(self) -> tuple[Fold, ...]:
        return self.folds.each if self.folds else ()

    @cached_property
    def is_table(self) -> bool:
        return is_table(self.training.x, self.names)

    def predict(self, node: Node, features: Features) -> Predictions:
        return in_batches(node.predict, features).over(self.classes)

    def predict_each(self, nodes: Sequence[Node], features: Features) -> list[Predictions]:
        """Models that read rows alike share their encoding."""
        batches = []
        for start in range(0, len(features), BATCH_ROWS):
            rows, cache = take(features, slice(start, start + BATCH_ROWS)), Cache()
            batches.append([node.predict(rows, cache) for node in nodes])
        return [join(parts).over(self.classes) for parts in zip(*batches, strict=True)]

    def as_champion_labels(self, features: Features) -> Rows:
        """Rows that have no labels but the champion's."""
        assert self.champion is not None
        found = self.predict(self.champion, features)
        return Rows(found.labels, found.soft.astype(np.float32, copy=False), found.labels, x=features)
