"""Conformance checks for a method or a student framework. The built-in ones pass the same checks."""

from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from churnflow.comparison.weighting import Weighting
from churnflow.ensemble.predictor import Predictor
from churnflow.methods import Baseline, Candidate, Distillation, Method, Rows
from churnflow.promotion.policy import Policy
from churnflow.runtime.archive import restore, store
from churnflow.runtime.encoders import ArrayEncoder
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.predictions import softmax
from churnflow.runtime.scorers import Dense
from churnflow.runtime.values import Features
from churnflow.search.cohorts import CohortJob, StudentSpec, WorkerContext
from churnflow.search.config import Config
from churnflow.search.planning import class_weights
from churnflow.search.selection import Selector
from churnflow.search.space import Space
from churnflow.search.stages import build_candidates, fit_ensemble
from churnflow.search.training import Students
from churnflow.students import Student
from churnflow.students.task import Task
from churnflow.students.torch.recipes import Mlp
from churnflow.students.training_set import TrainingSet

_ROWS, _COLUMNS = 200, 4


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


def check_method(kind: type[Method]) -> None:
    """Raise AssertionError unless every default setting gives a sound lesson, and combines into sound candidates.

    Args:
        kind: The method's class.

    Example:
        >>> from churnflow.checks import check_method
        >>> from churnflow.methods import Guard
        >>> check_method(Guard)
    """
    _require(isinstance(getattr(kind, "name", None), str), "A method needs a `name`.")
    for method in Space(kind, {key: list(values) for key, values in kind.space.items()}, asked=True).grid():
        is_same = cloudpickle.loads(cloudpickle.dumps(method)) == method
        _require(is_same, f"{method} must survive pickling, to reach a trial.")
        for classes in (2, 12):
            _check_lesson(method, classes)
        for classes, threshold, max_models in ((2, None, 16), (2, 0.2, 16), (3, None, 2), (3, None, 1)):
            _check_combine(method, classes, threshold, max_models)


def _check_lesson(method: Method, classes: int) -> None:
    random = np.random.default_rng(0)
    teacher, labels = softmax(3 * random.normal(size=(_ROWS, classes))), random.integers(classes, size=_ROWS)
    # Trials share these arrays, so a method that writes to them fails here.
    teacher.flags.writeable = labels.flags.writeable = False
    lesson, again = (method.lesson(Rows(labels, teacher, ensemble=teacher[::-1])) for _ in range(2))
    _require(lesson.targets.shape == teacher.shape, f"{method}: targets must be rows by classes.")
    _require(
        _are_probabilities(lesson.targets), f"{method}: each row's targets must be probabilities that add up to 1."
    )
    _require(np.array_equal(lesson.targets, again.targets), f"{method}: the same rows must give the same targets.")
    for name in ("weights", "logit_weights", "teacher_weights"):
        values = np.asarray(getattr(lesson, name))
        sound = values.shape in ((), (_ROWS,)) and np.isfinite(values).all() and (values >= 0).all()
        _require(sound, f"{method}: {name} must be one number, or one per row, finite and not negative.")
    declared = "logit_distance" in method.needs or not np.any(lesson.logit_weights)
    _require(declared, f"{method} sets logit_weights, so it `needs` logit_distance.")


def _are_probabilities(values: np.ndarray) -> bool:
    return bool((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=1e-4))


def _check_combine(method: Method, size: int, threshold: float | None, max_models: int) -> None:
    """On small linear models, each a noisy copy of the true one."""
    random, classes = np.random.default_rng(0), tuple(range(size))
    x, truth = random.normal(size=(_ROWS, _COLUMNS)), random.normal(size=(size, _COLUMNS))
    labels = (x @ truth.T + random.gumbel(size=(_ROWS, size))).argmax(axis=1)
    old, *others = (Dense({"0.weight": random.normal(truth, 0.5), "0.bias": np.zeros(size)}) for _ in range(4))
    champion, plain, member, own = (
        Single(classes, ArrayEncoder((_COLUMNS,), "float64"), one, threshold) for one in (old, *others)
    )
    students = Students(
        champion=champion,
        baseline=Candidate("baseline", Baseline(), plain, {}),
        others=(Candidate(str(method), method, own, dict(method), "warm_start" in method.needs),)
        if method.trains
        else (),
        members=((plain, member),),
        methods=(method,),
        predict=Predictor(x, classes),
        threshold=threshold,
        class_weights=np.ones(size),
        between=lambda scorer, share: Mlp().between(old.weights, scorer, share),
    )
    selector = Selector(
        classes=classes,
        labels=labels,
        champion=students.predict(champion),
        weighting=Weighting(),
        policy=Policy(),
        gain_share=0.5,
        max_models=max_models,
    )
    given = 1 + len(students.others)
    built = build_candidates(students, fit_ensemble(students, selector), selector)[given:]
    _require(built or method.trains or max_models < 16, f"{method} trains nothing, so `combine` must give a candidate.")
    for candidate in built:
        _check_candidate(candidate, champion, x, threshold, max_models)


def _check_candidate(
    candidate: Candidate, champion: Node, x: np.ndarray, threshold: float | None, max_models: int
) -> None:
    name, node = f"The candidate {candidate.name!r}", candidate.node
    _require(len(node.members) <= max_models, f"{name} holds more models than `max_models` allows.")
    _require(
        candidate.from_champion or champion not in node.members,
        f"{name} holds the champion, so it must set `from_champion`.",
    )
    try:
        stored = restore(store(node)).predict(x)
    except TypeError as error:
        raise AssertionError(f"{name} must be made of churnflow.runtime's classes, to be served: {error}") from error
    _require(np.array_equal(stored.labels, node.predict(x).labels), f"{name} must answer the same once it is stored.")
    _require(_are_probabilities(stored.soft), f"{name} must give probabilities that add up to 1.")
    expected = stored.soft.argmax(axis=1) if threshold is None else stored.soft[:, 1] >= threshold
    _require(
        (stored.labels == expected).all(), f"{name} must give the labels that its probabilities and `threshold` imply."
    )


def check_student(student: Student, features: Features | None = None, labels: np.ndarray | None = None) -> None:
    """Raise AssertionError unless it learns, follows soft targets, repeats itself and can be stored.

    Args:
        student: An instance, with settings that suit a small task.
        features, labels: Easy rows of the kind that it reads, with class numbers 0 and 1. By default a table.

    Example:
        >>> from churnflow.checks import check_student
        >>> from churnflow.students.estimators.recipes import BoostedTrees
        >>> check_student(BoostedTrees())
    """
    if features is None or labels is None:
        features = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=["a", "b", "c"])
        labels = np.asarray(features["a"] > 0, dtype=np.intp)
    # A champion that is always wrong shows whether a student follows its targets or the labels.
    rows = Rows(labels, np.eye(2, dtype=np.float32)[1 - labels] * 0.9 + 0.05, x=features)
    task = Task(classes=(0, 1), names=tuple(getattr(features, "columns", ())), training=rows, selection=rows, seed=0)
    data = TrainingSet.of(task, student, class_weights(task, student, Config()))
    plain = StudentSpec(name="plain", method=Baseline(), training_set="rows", seed=1, role="baseline")
    taught = replace(plain, name="taught", method=Distillation(teacher_weight=0.9))
    worker, found = WorkerContext(fetch=lambda name: cloudpickle.loads(cloudpickle.dumps(data))), []
    for result in [*CohortJob((taught, plain)).run(worker), *CohortJob((plain,)).run(worker)]:
        _require(result.scorer is not None, f"Training failed: {result.failure}")
        assert result.scorer is not None
        found.append(restore(store(Single((0, 1), data.encoder, result.scorer))).predict(features))
        same = np.allclose(found[-1].soft, np.asarray(result.probabilities), atol=1e-5)
        _require(same, "The stored model must answer as the trained one did.")
    _require(_are_probabilities(found[1].soft), "Each row's probabilities must add up to 1.")
    _require(np.mean(found[1].labels == labels) > 0.8, "It must learn an easy rule from plain labels.")
    _require(np.mean(found[0].labels == labels) < 0.2, "It must follow its lesson's targets, not the labels.")
    _require(np.allclose(found[1].soft, found[2].soft, atol=1e-3), "It must turn out the same alone as in a cohort.")
