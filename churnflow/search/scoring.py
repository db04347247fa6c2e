"""Candidates' figures on the selection rows, with less noise than counting alone gives.

A gain over the champion is often no larger than its standard error, so the best count is mostly luck.
The ensemble's calibrated probabilities say what each flip is worth on average, with far less noise and
some bias. The estimate leans on them, but never strays far from what the labels show.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.comparison import Objective
from churnflow.methods import Candidate

_WEIGHT_OF_COUNTS = 0.35
_MOST_ERRORS_AWAY = 2


@dataclass(frozen=True, kw_only=True)
class Figures:
    """One model's, on the selection rows.

    Attributes:
        objective, accuracy, churn, bad_churn: As counted.
        expected_gain, expected_bad_churn: The gain over the champion on the objective, and bad churn, both
            shrunk toward the ensemble's expectation.
        gain_error: The counted gain's standard error.
    """

    objective: float
    accuracy: float
    churn: float
    bad_churn: float
    expected_gain: float
    expected_bad_churn: float
    gain_error: float

    @property
    def counted(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("objective", "accuracy", "churn", "bad_churn")}


@dataclass(frozen=True)
class Scored:
    candidate: Candidate
    figures: Figures

    @cached_property
    def models(self) -> int:
        return len(self.candidate.node.members)

    @property
    def metrics(self) -> dict[str, float]:
        return self.figures.counted | {"models": self.models}


@dataclass(frozen=True, kw_only=True)
class Measure:
    """Gives the figures for a model's labels. Without `beliefs`, all are as counted.

    Attributes:
        labels, champion: The true labels and the champion's.
        weights: The rows' weights, which add up to 1.
        beliefs: The ensemble's probability of each class.
    """

    goal: Objective
    classes: tuple[Any, ...]
    positive: int | None
    labels: np.ndarray
    champion: np.ndarray
    weights: np.ndarray
    beliefs: np.ndarray | None = None

    def _objective(self, predicted: np.ndarray) -> tuple[float, np.ndarray]:
        """Its value, and each row's influence on that."""
        score, influence, _ = self.goal.measure(self.labels, predicted, self.weights, self.classes, self.positive)
        return float(np.nan_to_num(score)), influence

    @cached_property
    def _of_champion(self) -> tuple[float, np.ndarray]:
        return self._objective(self.champion)

    def __call__(self, predicted: np.ndarray) -> Figures:
        (objective, influence), (before, old_influence) = self._objective(predicted), self._of_champion
        flips = np.flatnonzero(predicted != self.champion)
        weights, old = self.weights[flips], self.champion[flips]
        gain, bad_churn = objective - before, float(weights @ (old == self.labels[flips]))
        residuals = self.weights * (influence - old_influence - gain)
        expected_bad_churn, error = bad_churn, float(np.linalg.norm(residuals))
        if self.beliefs is not None:
            believed_gain, believed_bad_churn = self.expected(predicted)
            pull = (1 - _WEIGHT_OF_COUNTS) * (believed_gain - gain)
            gain += float(np.clip(pull, -_MOST_ERRORS_AWAY * error, _MOST_ERRORS_AWAY * error))
            expected_bad_churn = (bad_churn + believed_bad_churn) / 2
        return Figures(
            objective=objective,
            accuracy=float(self.weights @ (predicted == self.labels)),
            churn=float(weights.sum()),
            bad_churn=bad_churn,
            expected_gain=gain,
            expected_bad_churn=expected_bad_churn,
            gain_error=error,
        )

    def expected(self, predicted: np.ndarray) -> tuple[float, float]:
        """The gain and the bad churn by the beliefs alone. No label is looked at."""
        assert self.beliefs is not None
        flips = np.flatnonzero(predicted != self.champion)
        change = self._confusion(flips, predicted) - self._confusion(flips, self.champion)
        gain = self._believed(self._champion_confusion + change) - self._believed(self._champion_confusion)
        return gain, float(self.weights[flips] @ self.beliefs[flips, self.champion[flips]])

    def _confusion(self, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """These rows' part of the expected confusion matrix, by prediction and then true class."""
        assert self.beliefs is not None
        table = np.zeros((len(self.classes),) * 2)
        np.add.at(table, predicted[rows], self.weights[rows, None] * self.beliefs[rows])
        return table

    @cached_property
    def _champion_confusion(self) -> np.ndarray:
        return self._confusion(np.arange(len(self.labels)), self.champion)

    def _believed(self, confusion: np.ndarray) -> float:
        """The objective of an expected confusion matrix."""
        predicted, labels = np.indices(confusion.shape).reshape(2, -1)
        score = self.goal.measure(labels, predicted, confusion.ravel().clip(min=0), self.classes, self.positive)[0]
        return float(np.nan_to_num(score))
