"""Conformance checks for a method or a student framework. The built-in ones pass the same checks."""

from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from churnflow.methods import Baseline, Distillation, Method, Rows
from churnflow.runtime.answers import Answers, softmax
from churnflow.runtime.archive import restore, store
from churnflow.runtime.nodes import Single
from churnflow.runtime.values import Features
from churnflow.search.cohorts import CohortJob, Place, Plan
from churnflow.search.config import Config
from churnflow.search.space import Space
from churnflow.search.task import Part, Task
from churnflow.students import Student


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


def check_method(kind: type[Method]) -> None:
    """Raise AssertionError unless every default setting gives a sound lesson."""
    _require(isinstance(getattr(kind, "name", None), str), "A method needs a `name`.")
    for method in Space(kind, {key: list(values) for key, values in kind.space.items()}, asked=True).grid():
        _require(
            cloudpickle.loads(cloudpickle.dumps(method)) == method, f"{method} must survive pickling, to reach a trial."
        )
        for classes in (2, 12):
            random = np.random.default_rng(0)
            teacher, labels = softmax(3 * random.normal(size=(60, classes))), random.integers(classes, size=60)
            # Trials share these arrays, so a method that writes to them fails here.
            teacher.flags.writeable = labels.flags.writeable = False
            lesson, again = (method.lesson(Rows(labels, teacher, expert=teacher[::-1])) for _ in range(2))
            _require(lesson.targets.shape == teacher.shape, f"{method}: targets must be rows by classes.")
            is_distribution = (lesson.targets >= 0).all() and np.allclose(lesson.targets.sum(axis=1), 1, atol=1e-4)
            _require(is_distribution, f"{method}: each row's targets must be probabilities that add up to 1.")
            _require(
                np.array_equal(lesson.targets, again.targets), f"{method}: the same rows must give the same targets."
            )
            for name in ("weights", "logit_weights", "teacher_share"):
                values = np.asarray(getattr(lesson, name))
                sound = values.shape in ((), (60,)) and np.isfinite(values).all() and (values >= 0).all()
                _require(sound, f"{method}: {name} must be one number, or one per row, finite and not negative.")
            declared = "logit_distance" in kind.needs or not np.any(lesson.logit_weights)
            _require(declared, f"{method} sets logit_weights, so it `needs` logit_distance.")


def check_student(student: Student, features: Features | None = None, labels: np.ndarray | None = None) -> None:
    """Raise AssertionError unless it learns, follows soft targets, repeats itself and can be stored.

    Args:
        features, labels: Easy rows of the kind that it reads, with class numbers 0 and 1. By default a table.
    """
    if features is None or labels is None:
        features = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=["a", "b", "c"])
        labels = np.asarray(features["a"] > 0, dtype=np.intp)
    contrary = Answers((0, 1), 1 - labels, np.eye(2, dtype=np.float32)[1 - labels] * 0.9 + 0.05)
    rows, names = Part(features, labels, contrary), tuple(getattr(features, "columns", ()))
    task = Task((0, 1), names, rows, rows, seed=0)
    material = task.material(student, task.class_weights(student, Config()))
    plain = Plan("plain", Baseline(), 0, seed=1, required=True)
    taught = replace(plain, name="taught", method=Distillation(teacher_weight=0.9))
    place = Place("cpu", lambda done, state: None, None, lambda key: cloudpickle.loads(cloudpickle.dumps(material)))
    answers = []
    for outcome in [*CohortJob((taught, plain)).run(place), *CohortJob((plain,)).run(place)]:
        _require(outcome.scorer is not None, f"Training failed: {outcome.problem}")
        assert outcome.scorer is not None
        node = restore(store(Single((0, 1), material.encoder, outcome.scorer)))
        answers.append(node.answer(features))
        same = np.allclose(answers[-1].soft, np.asarray(outcome.probabilities), atol=1e-5)
        _require(same, "The stored model must answer as the trained one did.")
    _require(np.allclose(answers[1].soft.sum(axis=1), 1, atol=1e-4), "Each row's probabilities must add up to 1.")
    _require(np.mean(answers[1].labels == labels) > 0.8, "It must learn an easy rule from plain labels.")
    _require(np.mean(answers[0].labels == labels) < 0.2, "It must follow its lesson's targets, not the labels.")
    _require(
        np.allclose(answers[1].soft, answers[2].soft, atol=1e-3), "It must turn out the same alone as in a cohort."
    )
