"""The models that churnflow builds: one trained student, or several combined with a champion."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .answers import Answers, agreeing, decide, log, softmax
from .encoders import Encoder
from .scorers import Scorer

# What is already known about one batch of rows: encodings by encoder, and answers by model.
Memo = dict[Any, Any]


class Node(ABC):
    classes: tuple[Any, ...]

    def answer(self, features: Any, memo: Memo | None = None) -> Answers:
        memo = {} if memo is None else memo
        if self not in memo:
            memo[self] = self._answer(features, memo)
        return memo[self]

    @abstractmethod
    def _answer(self, features: Any, memo: Memo) -> Answers: ...

    @property
    def members(self) -> list["Node"]:
        """The trained models that run for each request."""
        return [self]


@dataclass(frozen=True, eq=False)
class Single(Node):
    classes: tuple[Any, ...]
    encoder: Encoder
    scorer: Scorer
    threshold: float | None = None

    def _answer(self, features: Any, memo: Memo) -> Answers:
        if self.encoder not in memo:
            memo[self.encoder] = self.encoder.encode(features)
        return decide(self.classes, self.scorer.probabilities(memo[self.encoder]), self.threshold)


@dataclass(frozen=True, eq=False)
class Pool:
    """Models whose probabilities are averaged by `shares`, and the weight of that opinion."""

    models: tuple[Node, ...]
    shares: tuple[float, ...]
    power: float = 1.0

    def mean(self, classes: Sequence[Any], features: Any, memo: Memo) -> np.ndarray:
        shares = np.array(self.shares) / sum(self.shares)
        opinions = (model.answer(features, memo).over(classes).soft for model in self.models)
        return np.asarray(sum(float(share) * opinion for share, opinion in zip(shares, opinions, strict=True)))


@dataclass(frozen=True, eq=False)
class Mixture(Node):
    """The normalised product of the pools' opinions, each to its power."""

    classes: tuple[Any, ...]
    pools: tuple[Pool, ...]
    threshold: float | None = None

    def _answer(self, features: Any, memo: Memo) -> Answers:
        logits = sum(pool.power * log(pool.mean(self.classes, features, memo)) for pool in self.pools)
        return decide(self.classes, softmax(np.asarray(logits)), self.threshold)

    @property
    def members(self) -> list[Node]:
        models = (model for pool in self.pools for model in pool.models)
        return list(dict.fromkeys(member for model in models for member in model.members))


@dataclass(frozen=True, eq=False)
class Guarded(Node):
    """Keeps the champion's label unless the expert's evidence against it passes `bonus`.

    `stakes` is the cost of missing each class.
    """

    classes: tuple[Any, ...]
    champion: Node
    expert: Node
    bonus: float
    stakes: tuple[float, ...]
    threshold: float | None = None

    def _answer(self, features: Any, memo: Memo) -> Answers:
        old = self.champion.answer(features, memo).over(self.classes).labels
        probabilities = self.expert.answer(features, memo).over(self.classes).soft
        best, evidence = challenge(probabilities, old, self.stakes)
        labels = np.where(evidence > self.bonus, best, old)
        return Answers(self.classes, labels, agreeing(probabilities, labels, self.threshold))

    @property
    def members(self) -> list[Node]:
        return list(dict.fromkeys([*self.champion.members, *self.expert.members]))


def challenge(probabilities: np.ndarray, old: np.ndarray, stakes: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The expert's own label, and the log of its expected worth over the old label's."""
    worth = log(probabilities) + np.log(stakes)
    best, rows = worth.argmax(axis=1), np.arange(len(old))
    return best, worth[rows, best] - worth[rows, old]
