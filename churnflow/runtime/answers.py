"""A model's answers, and the arithmetic on class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .values import positions

SMALLEST = 1e-7


@dataclass(frozen=True)
class Answers:
    """`labels` index `classes`. They are what the model serves, not always the likeliest class."""

    classes: tuple[Any, ...]
    labels: np.ndarray
    probabilities: np.ndarray | None = None

    @property
    def soft(self) -> np.ndarray:
        """The probabilities, or one-hot labels from a model that gives none."""
        return one_hot(self.labels, len(self.classes)) if self.probabilities is None else self.probabilities

    def over(self, classes: Sequence[Any]) -> "Answers":
        """The same answers in terms of a list that holds all these classes, and maybe more."""
        where = positions(self.classes, classes)
        if np.array_equal(where, np.arange(len(classes))):
            return Answers(tuple(classes), self.labels, self.probabilities)
        if (where < 0).any():
            raise ValueError(f"The model answered {self.classes[where.argmin()]!r}, which is no known class.")
        if self.probabilities is None:
            return Answers(tuple(classes), where[self.labels])
        probabilities = np.zeros((len(self.labels), len(classes)), dtype=self.probabilities.dtype)
        probabilities[:, where] = self.probabilities
        return Answers(tuple(classes), where[self.labels], probabilities)

    def take(self, rows: np.ndarray | slice) -> "Answers":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Answers(self.classes, self.labels[rows], probabilities)


def join(batches: Sequence[Answers]) -> Answers:
    """Batches end to end. Those of a model that gives only labels may each name other classes."""
    classes = tuple(dict.fromkeys(name for batch in batches for name in batch.classes))
    aligned = [batch.over(classes) for batch in batches]
    labels = np.concatenate([batch.labels for batch in aligned])
    if aligned[0].probabilities is None:
        return Answers(classes, labels)
    return Answers(classes, labels, np.concatenate([batch.soft for batch in aligned]))


def one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype(np.float32)


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, SMALLEST))


def decide(classes: Sequence[Any], probabilities: np.ndarray, threshold: float | None) -> Answers:
    """The likeliest class, or the second of two when its probability reaches the threshold."""
    if threshold is None or len(classes) != 2:
        return Answers(tuple(classes), probabilities.argmax(axis=1), probabilities)
    return Answers(tuple(classes), (probabilities[:, 1] >= threshold).astype(np.intp), probabilities)


def agreeing(probabilities: np.ndarray, labels: np.ndarray, threshold: float | None) -> np.ndarray:
    """The nearest probabilities from which `decide` gives these labels."""
    margin = 1e-4
    if probabilities.shape[1] == 2:
        cut = 0.5 if threshold is None else threshold
        above, below = cut + margin * (1 - cut), cut * (1 - margin)
        second = np.where(labels == 1, probabilities[:, 1].clip(min=above), probabilities[:, 1].clip(max=below))
        return np.stack([1 - second, second], axis=1)
    result = probabilities.copy()
    rows = np.flatnonzero(probabilities.argmax(axis=1) != labels)
    others = probabilities[rows]
    own = others[np.arange(len(rows)), labels[rows]]
    others[np.arange(len(rows)), labels[rows]] = 0
    # The label shares one level with the classes above it: the highest running mean.
    means = (own[:, None] + np.sort(others)[:, ::-1].cumsum(axis=1)) / np.arange(2, others.shape[1] + 2)
    level = means.max(axis=1)
    others = np.minimum(others, level[:, None])
    others[np.arange(len(rows)), labels[rows]] = level * (1 + margin)
    result[rows] = others / others.sum(axis=1, keepdims=True)
    return result


def matching_threshold(score: np.ndarray, flagged: np.ndarray) -> float | None:
    """The cut that flags as many rows, where it clearly explains the flags better than one half does."""
    cut = float(np.quantile(score, 1 - flagged.mean()))
    at_cut, at_half = (np.count_nonzero((score >= value) != flagged) for value in (cut, 0.5))
    return cut if at_cut < 0.8 * at_half - 2 * at_half**0.5 and 0 < cut < 1 else None
