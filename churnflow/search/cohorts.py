"""What a trial does: turn methods into lessons, train one cohort, and score it on the selection rows."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from churnflow.methods import Lesson, Method, Rows
from churnflow.runtime.encoders import Encoder
from churnflow.runtime.scorers import Scorer
from churnflow.students import Cohort, Pupil, Student


@dataclass(frozen=True)
class Place:
    """Where a job runs. `fetch` gets what many jobs share, by its key."""

    device: str
    report: Callable[[float, Callable[[], Any] | None], None]
    resume: Any
    fetch: Callable[[int], Any]
    threads: int = 1

    def for_part(self, start: float = 0, stop: float = 1) -> "Place":
        """For a stretch of a job's work, whose restart points would not fit the whole job."""
        return replace(self, resume=None, report=lambda done, state: self.report(start + done * (stop - start), None))


@dataclass(frozen=True)
class Material:
    """What students of one kind learn from. Rows past the first `labelled` have only a model's answers."""

    student: Student
    encoder: Encoder
    classes: tuple[Any, ...]
    x: Any
    rows: Rows
    labelled: int
    weights: np.ndarray | float
    check_x: Any
    check: Rows
    check_weights: np.ndarray | float
    seed: int
    start: Any = None
    champion: Scorer | None = None

    def lesson(self, method: Method) -> Lesson:
        rows, count = self.rows, self.labelled
        if count == len(rows.labels) or method.needs_expert:
            return _weighted(method.lesson(rows), self.weights)
        known = method.lesson(Rows(rows.labels[:count], rows.teacher[:count], rows.champion[:count], cache=rows.cache))

        def padded(values: np.ndarray | float, filler: float) -> np.ndarray:
            return np.append(np.broadcast_to(values, count), np.full(len(rows.labels) - count, filler))

        targets = np.concatenate([known.targets, rows.teacher[count:]])
        lesson = Lesson(
            targets, padded(known.weights, 1), padded(known.logit_weights, 0), padded(known.teacher_share, 1)
        )
        return _weighted(lesson, self.weights)


def _weighted(lesson: Lesson, weights: np.ndarray | float) -> Lesson:
    targets = np.asarray(lesson.targets, dtype=np.float32)
    return replace(
        lesson,
        targets=targets,
        weights=lesson.weights * weights,
        logit_weights=lesson.logit_weights * weights,
    )


@dataclass(frozen=True)
class Plan:
    """One student to train. `expert` ones are plain students that train for the guard."""

    name: str
    method: Method
    material: int
    seed: int
    warm: bool = False
    expert: bool = False
    required: bool = False


@dataclass(frozen=True)
class Outcome:
    """A scorer and its probabilities on the selection rows, or else the problem."""

    scorer: Scorer | None = None
    probabilities: np.ndarray | None = None
    problem: str | None = None


@dataclass(frozen=True)
class CohortJob:
    """Past the `deadline` it gives up, unless it holds the baseline."""

    plans: tuple[Plan, ...]
    deadline: float | None = None

    @property
    def size(self) -> int:
        return len(self.plans)

    def run(self, place: Place) -> list[Outcome]:
        def report(done: float, state: Callable[[], Any] | None) -> None:
            if (
                done < 1
                and self.deadline
                and time.time() > self.deadline
                and not any(plan.required for plan in self.plans)
            ):
                raise TimeoutError
            place.report(done, state)

        try:
            report(0, None)
            return _train(self.plans, place.fetch(self.plans[0].material), replace(place, report=report))
        except TimeoutError:
            return [Outcome(problem="the time budget ran out")] * self.size


def _train(plans: Sequence[Plan], material: Material, place: Place) -> list[Outcome]:
    """A cohort that runs out of memory, or that one student breaks, goes on in halves."""
    try:
        scorers = material.student.train(_cohort(plans, material, place))
        return [_outcome(scorer, material) for scorer in scorers]
    except TimeoutError:
        raise
    except Exception as error:  # Methods and frameworks from other packages can raise anything.
        if len(plans) == 1:
            return [Outcome(problem=f"{type(error).__name__}: {error}")]
    if place.device != "cpu" and "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()
    half = len(plans) // 2
    return _train(plans[:half], material, place.for_part()) + _train(plans[half:], material, place.for_part())


def _cohort(plans: Sequence[Plan], material: Material, place: Place) -> Cohort:
    rows, check = material.rows, material.check
    pupils = [
        Pupil(
            material.lesson(plan.method),
            _weighted(plan.method.lesson(check), material.check_weights) if len(check.labels) else None,
            plan.seed,
            material.start if plan.warm else None,
            varied=plan.expert,
            protected=plan.required or plan.expert,
        )
        for plan in plans
    ]
    data = material.x, rows.labels, rows.teacher, material.check_x, check.labels, check.teacher
    return Cohort(
        pupils, material.classes, *data, material.seed, place.device, place.threads,
        champion=material.champion, report=place.report, resume=place.resume,
    )  # fmt: skip


def _outcome(scorer: Scorer | None, material: Material) -> Outcome:
    if scorer is None:
        return Outcome(problem="it diverged")
    if not len(material.check.labels):
        return Outcome(scorer, material.check.teacher)
    probabilities = np.asarray(scorer.probabilities(material.check_x), dtype=np.float32)
    return Outcome(scorer, probabilities) if np.isfinite(probabilities).all() else Outcome(problem="it diverged")
