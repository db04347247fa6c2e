"""Training rows: the one type in which they pass from the split to methods and students."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from churnflow.runtime.predictions import one_hot
from churnflow.runtime.values import take


@dataclass(frozen=True)
class Rows:
    """A method needs only `labels` and `teacher`. Any batch of them, from `take`, is again a `Rows`.

    Attributes:
        labels: Each row's class number. For a row with no true label, the champion's.
        teacher: The champion's probabilities, rows by classes.
        served: The champion's labels, where they are not its likeliest classes.
        ensemble: The ensemble's probabilities, for methods that set `learns_from_ensemble`.
        x: The features: as the champion takes them, or in a `TrainingSet` as the student does.
        weights: Each row's weight in training, or one for all. Methods leave these out of their lessons.
        times: Each row's moment, under --time.
        is_labelled: The mask of the rows with a true label. None if all have one.
    """

    labels: np.ndarray
    teacher: np.ndarray
    served: np.ndarray | None = None
    ensemble: np.ndarray | None = None
    x: Any = field(default=None, kw_only=True)
    weights: np.ndarray | float = field(default=1.0, kw_only=True)
    times: np.ndarray | None = field(default=None, kw_only=True)
    is_labelled: np.ndarray | None = field(default=None, kw_only=True)

    @classmethod
    def without_teacher(cls, labels: np.ndarray, classes: int, **others: Any) -> "Rows":
        """For a model that learns from no champion."""
        return cls(labels, np.broadcast_to(np.float32(1 / classes), (len(labels), classes)), **others)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def one_hot(self) -> np.ndarray:
        return one_hot(self.labels, self.teacher.shape[1])

    @property
    def best_guess(self) -> np.ndarray:
        """The ensemble's probabilities, or the labels where there is no ensemble."""
        return self.one_hot if self.ensemble is None else self.ensemble

    @cached_property
    def champion(self) -> np.ndarray:
        """The champion's labels."""
        return self.teacher.argmax(axis=1) if self.served is None else self.served

    @cached_property
    def champion_right(self) -> np.ndarray:
        return self.champion == self.labels

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """Where a method may keep what its other settings can reuse on these rows."""
        return {}

    @cached_property
    def labelled(self) -> "Rows":
        return self if self.is_labelled is None else replace(self, x=None).take(np.flatnonzero(self.is_labelled))

    def take(self, rows: np.ndarray | slice) -> "Rows":
        per_row = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return replace(self, **{name: take(values, rows) for name, values in per_row.items() if np.ndim(values)})

    def with_unlabelled(self, other: "Rows") -> "Rows":
        """These rows, and then the other's as rows with no true label. Those get the mean weight."""
        is_table = isinstance(self.x, pd.DataFrame)
        is_labelled = np.ones(len(self), dtype=bool) if self.is_labelled is None else self.is_labelled
        return Rows(
            np.append(self.labels, other.champion),
            np.concatenate([self.teacher, other.teacher]),
            np.append(self.champion, other.champion),
            x=pd.concat([self.x, other.x], ignore_index=True) if is_table else np.concatenate([self.x, other.x]),
            weights=np.append(np.broadcast_to(self.weights, len(self)), np.full(len(other), np.mean(self.weights))),
            is_labelled=np.append(is_labelled, np.zeros(len(other), dtype=bool)),
        )
