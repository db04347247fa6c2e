"""Candidates' figures on the selection rows, with less noise than counting alone gives.

A gain over the champion is often no larger than its standard error, so the best count is mostly luck.
The expert's calibrated probabilities say what each flip is worth on average, with far less noise and
some bias. The estimate leans on them, but never strays far from what the labels show.

Rows that drift break the expert's calibration, and a gain in one period can be a loss in the next. So in
time order the count stands, less its standard error across periods.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.comparison import Objective
from churnflow.methods import Trained

_TRUST_IN_LABELS = 0.15
_MOST_ERRORS_AWAY = 2


@dataclass(frozen=True)
class Scored:
    """`gain` is over the champion and `risk` is bad churn, both steadied. `error` is the counted gain's."""

    trained: Trained
    objective: float
    accuracy: float
    churn: float
    bad_churn: float
    gain: float
    risk: float
    error: float

    @property
    def models(self) -> int:
        return len(self.trained.node.members)

    @property
    def metrics(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("objective", "accuracy", "churn", "bad_churn", "models")}


@dataclass(frozen=True)
class Grader:
    """`champion` holds its labels. `beliefs` are probabilities of the true class, and `periods` number the rows'.

    With neither, figures are as counted.
    """

    goal: Objective
    classes: tuple[Any, ...]
    positive: int | None
    labels: np.ndarray
    champion: np.ndarray
    shares: np.ndarray
    beliefs: np.ndarray | None = None
    periods: np.ndarray | None = None

    def measure(self, answers: np.ndarray) -> tuple[float, np.ndarray]:
        score, influence, _ = self.goal.measure(self.labels, answers, self.shares, self.classes, self.positive)
        return float(np.nan_to_num(score)), influence

    @cached_property
    def of_champion(self) -> tuple[float, np.ndarray]:
        return self.measure(self.champion)

    def __call__(self, trained: Trained, answers: np.ndarray) -> Scored:
        (objective, influence), (before, old_influence) = self.measure(answers), self.of_champion
        flips = np.flatnonzero(answers != self.champion)
        shares, old = self.shares[flips], self.champion[flips]
        gain, bad = objective - before, float(shares @ (old == self.labels[flips]))
        scatter = self.shares * (influence - old_influence - gain)
        risk, error = bad, float(np.linalg.norm(scatter))
        if self.periods is not None:
            gain -= float(np.linalg.norm(np.bincount(self.periods, scatter)))
        if self.beliefs is not None:
            expected = self._believed(self._confusion + self._tally(flips, answers) - self._tally(flips, self.champion))
            pull = (1 - _TRUST_IN_LABELS) * (expected - self._believed(self._confusion) - gain)
            gain += float(np.clip(pull, -_MOST_ERRORS_AWAY * error, _MOST_ERRORS_AWAY * error))
            risk = (bad + float(shares @ self.beliefs[flips, old])) / 2
        accuracy = float(self.shares @ (answers == self.labels))
        return Scored(trained, objective, accuracy, float(shares.sum()), bad, gain, risk, error)

    def _tally(self, rows: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """These rows' part of the expected confusion matrix, by answer and then true class."""
        assert self.beliefs is not None
        table = np.zeros((len(self.classes),) * 2)
        np.add.at(table, answers[rows], self.shares[rows, None] * self.beliefs[rows])
        return table

    @cached_property
    def _confusion(self) -> np.ndarray:
        return self._tally(np.arange(len(self.labels)), self.champion)

    def _believed(self, confusion: np.ndarray) -> float:
        answers, labels = np.indices(confusion.shape).reshape(2, -1)
        score = self.goal.measure(labels, answers, confusion.ravel().clip(min=0), self.classes, self.positive)[0]
        return float(np.nan_to_num(score))
