"""Soft targets for estimators that take only hard labels."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from churnflow.methods import Lesson

_LEAST_TARGET = 0.002
_MOST_CLASSES = 4


def hard_rows(lesson: Lesson) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, classes and weights: a copy of each row for each of its likeliest classes."""
    targets = lesson.targets
    floor = np.sort(targets, axis=1)[:, -_MOST_CLASSES, None] if targets.shape[1] > _MOST_CLASSES else 0
    kept = np.where(
        targets >= np.minimum(np.maximum(floor, _LEAST_TARGET), targets.max(axis=1, keepdims=True)),
        targets,
        0,
    )
    kept = kept * (np.reshape(lesson.weights, (-1, 1)) / kept.sum(axis=1, keepdims=True))
    rows, classes = np.nonzero(kept)
    return rows, classes, kept[rows, classes].astype(np.float64)


def fit(
    estimator: Any, x: Any, labels: np.ndarray, lesson: Lesson, names: np.ndarray, seed: int, **options: Any
) -> None:
    """`names` are the values to fit on, by class number. A pipeline's first steps see each row once."""
    if type(estimator) is Pipeline:
        x = estimator[:-1].fit_transform(x, names[labels]) if len(estimator) > 1 else x
        return fit(estimator[-1], x, labels, lesson, names, seed, **options)
    rows, classes, weights = hard_rows(lesson)
    # A class with no rows must still have its column, and a stratified split wants two.
    absent = np.repeat(np.flatnonzero(np.bincount(classes, minlength=len(names)) < 2), 2)
    if not np.allclose(weights, 1) and not has_fit_parameter(estimator, "sample_weight"):
        drawn = np.sort(np.random.default_rng(seed).choice(len(rows), len(labels), p=weights / weights.sum()))
        rows, classes, weights = rows[drawn], classes[drawn], np.ones(len(drawn))
    rows, classes = np.append(rows, np.zeros_like(absent)), np.append(classes, absent)
    weights = np.append(weights, np.full(len(absent), 1e-9))
    if not np.allclose(weights, 1) and has_fit_parameter(estimator, "sample_weight"):
        options["sample_weight"] = weights
    estimator.fit(_safe_indexing(x.tocsr() if hasattr(x, "tocsr") else x, rows), names[classes], **options)
    return None
