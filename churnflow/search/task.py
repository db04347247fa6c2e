"""The rows of one search, and the material that each kind of student makes of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from churnflow.data.columns import fit_table
from churnflow.data.privacy import Privacy
from churnflow.errors import InputError, listing
from churnflow.methods import Rows
from churnflow.runtime.answers import Answers
from churnflow.runtime.encoders import Encoder
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.served import in_batches
from churnflow.runtime.values import Features, positions
from churnflow.search.cohorts import Material
from churnflow.search.config import Config
from churnflow.students import Student


@dataclass(frozen=True)
class Part:
    """Some rows. `weights` are the user's weights for training, not those for judging. `times` go with --time."""

    features: Features
    labels: np.ndarray
    champion: Answers | None = None
    weights: np.ndarray | float = 1.0
    times: np.ndarray | None = None

    def rows(self, classes: int) -> Rows:
        if self.champion is None:
            return Rows(self.labels, np.full((len(self.labels), classes), 1 / classes, dtype=np.float32))
        return Rows(self.labels, self.champion.soft.astype(np.float32, copy=False), self.champion.labels)

    def extend(self, other: "Part") -> "Part":
        assert self.champion is not None
        assert other.champion is not None
        pair = self.features, other.features
        features = pd.concat(pair, ignore_index=True) if isinstance(pair[0], pd.DataFrame) else np.concatenate(pair)
        labels, served = (
            np.append(self.labels, other.labels),
            np.append(self.champion.labels, other.champion.labels),
        )
        champion = Answers(self.champion.classes, served, np.concatenate([self.champion.soft, other.champion.soft]))
        weights = np.concatenate([np.broadcast_to(part.weights, len(part.labels)) for part in (self, other)])
        return Part(features, labels, champion, weights)


@dataclass(frozen=True)
class Task:
    """`names` are the feature columns, and empty for arrays. A first champion's task has no `champion`."""

    classes: tuple[Any, ...]
    names: tuple[str, ...]
    training: Part
    selection: Part
    seed: int
    champion: Node | None = None
    threshold: float | None = None
    unlabelled: Features | None = None
    privacy: Privacy | None = None

    @cached_property
    def is_table(self) -> bool:
        features = self.training.features
        try:
            return features.ndim == 2 and bool(fit_table(features[:5000], self.names).outputs)
        except InputError:
            return False

    def ask(self, node: Node, features: Features) -> Answers:
        return in_batches(node.answer, features).over(self.classes)

    def taught(self, features: Features) -> Part:
        """Rows without labels, as the champion answers them."""
        assert self.champion is not None
        answers = self.ask(self.champion, features)
        return Part(features, answers.labels, answers)

    def class_weights(self, student: Student, config: Config) -> np.ndarray | None:
        """The user's, or else those of the student's own recipe."""
        labels, size = self.training.labels, len(self.classes)
        if config.class_weights is None:
            return student.class_weights(labels, self.classes)
        if config.class_weights == "balanced":
            return len(labels) / size / np.bincount(labels, minlength=size).clip(min=1)
        if (positions(config.class_weights, self.classes) < 0).any():
            raise InputError(
                f"class_weights names {listing(config.class_weights)}; the classes are {listing(self.classes)}."
            )
        return np.append(list(config.class_weights.values()), 1.0)[positions(self.classes, config.class_weights)]

    def material(self, student: Student, class_weights: np.ndarray | None) -> Material:
        encoder = student.encoder(self.training.features, self.names, self.champion)
        if self.privacy:
            encoder = self.privacy.encoder(encoder, self.training.features)
        start = (
            student.start(self.champion, encoder, self.classes)
            if self.champion and "warm_start" in student.supports
            else None
        )
        same_rows = (
            isinstance(self.champion, Single)
            and self.champion.encoder == encoder
            and self.champion.classes == self.classes
        )
        size, training, selection = len(self.classes), self.training, self.selection
        weights = [
            part.weights * (1.0 if class_weights is None else class_weights[part.labels])
            for part in (training, selection)
        ]
        return Material(
            student, encoder, self.classes,
            encode(encoder, training.features), training.rows(size), len(training.labels), weights[0],
            encode(encoder, selection.features), selection.rows(size), weights[1],
            self.seed, start, getattr(self.champion, "scorer", None) if same_rows else None,
        )  # fmt: skip

    def with_more(self, material: Material, more: Part) -> Material:
        """The material, and further rows that have only the champion's answers."""
        whole = replace(self.training, weights=material.weights).extend(
            replace(more, weights=float(np.mean(material.weights)))
        )
        return replace(
            material,
            x=encode(material.encoder, whole.features),
            rows=whole.rows(len(self.classes)),
            weights=whole.weights,
        )


def encode(encoder: Encoder, features: Features) -> Any:
    try:
        encoded = encoder.encode(features)
    except ValueError as error:
        raise InputError(str(error)) from error
    return np.ascontiguousarray(encoded) if isinstance(encoded, np.ndarray) else encoded
