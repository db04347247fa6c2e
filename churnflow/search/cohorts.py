"""What a trial does: turn methods into lessons, train one cohort, and score it on the selection rows."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from churnflow.errors import Failure
from churnflow.methods import Method
from churnflow.runtime.scorers import Scorer
from churnflow.students import Cohort, Pupil
from churnflow.students.training_set import REFIT, TrainingSet, lesson_for

_DIVERGED, _OUT_OF_TIME = Failure("it diverged"), Failure("the time budget ran out")


@dataclass(frozen=True, kw_only=True)
class WorkerContext:
    """Where a job runs.

    Attributes:
        report: Takes the fraction of the job that is done, and a function that gives a checkpoint, or None.
        resume: The last such checkpoint, after a restart.
        fetch: Gives what many jobs share, such as a training set, by its name.
    """

    device: str = "cpu"
    threads: int = 1
    report: Callable[[float, Callable[[], Any] | None], None] = lambda done, checkpoint: None
    resume: Any = None
    fetch: Callable[[str], Any] = dict[str, Any]().__getitem__

    def for_part(self, start: float = 0, stop: float = 1) -> "WorkerContext":
        """For one stretch of a job's work. It saves no checkpoints, since they could not restore the whole job."""
        return replace(self, resume=None, report=lambda done, _: self.report(start + done * (stop - start), None))


@dataclass(frozen=True, kw_only=True)
class StudentSpec:
    """One student to train.

    Attributes:
        training_set: The name of its `TrainingSet`.
        warm: It starts from the champion.
        role: A "member" is trained for the ensemble, and is no candidate itself.
        fold: The number of the fold that it trains for, or `REFIT`.
        length: For a refit, how long its folds trained.
    """

    name: str
    method: Method
    training_set: str
    seed: int
    warm: bool = False
    role: Literal["baseline", "student", "member"] = "student"
    fold: int | None = None
    length: int | None = None

    @property
    def key(self) -> str:
        """What its result goes by."""
        return self.name if self.fold is None else f"{self.name}, fold {self.fold}"

    @property
    def ignores_deadline(self) -> bool:
        return self.role == "baseline" or self.fold == REFIT


@dataclass(frozen=True)
class TrainingResult:
    """A scorer and its probabilities on the selection rows, or else why there is none.

    `length` is how long it trained, if it stopped early.
    """

    scorer: Scorer | None = None
    probabilities: np.ndarray | None = None
    failure: Failure | None = None
    length: int | None = None


@dataclass(frozen=True)
class CohortJob:
    """Students of one training set and fold. Past the `deadline` it gives up, unless one of them is needed."""

    specs: tuple[StudentSpec, ...]
    deadline: float | None = None

    @property
    def size(self) -> int:
        return len(self.specs)

    def run(self, worker: WorkerContext) -> list[TrainingResult]:
        deadline = None if any(spec.ignores_deadline for spec in self.specs) else self.deadline

        def report(done: float, checkpoint: Callable[[], Any] | None) -> None:
            if done < 1 and deadline and time.time() > deadline:
                raise TimeoutError
            worker.report(done, checkpoint)

        try:
            report(0, None)
            data, fold = worker.fetch(self.specs[0].training_set), self.specs[0].fold
            if fold is not None:
                data = data.for_fold(fold, knows_length=all(spec.length for spec in self.specs))
            data = data.ready()
            return _train(self.specs, data, replace(worker, report=report))
        except TimeoutError:
            return [TrainingResult(failure=_OUT_OF_TIME)] * self.size


def _train(specs: Sequence[StudentSpec], data: TrainingSet, worker: WorkerContext) -> list[TrainingResult]:
    """A cohort that runs out of memory, or that one student breaks, goes on in halves."""
    try:
        lengths: dict[int, int] = {}
        scorers = data.student.train(replace(make_cohort(specs, data, worker), stopped=lengths.__setitem__))
        return [replace(_scored(scorer, data), length=lengths.get(number)) for number, scorer in enumerate(scorers)]
    except TimeoutError:
        raise
    except Exception as error:  # Methods and frameworks from other packages can raise anything.
        if len(specs) == 1:
            return [TrainingResult(failure=Failure.of(error))]
    if worker.device != "cpu" and (torch := sys.modules.get("torch")):
        torch.cuda.empty_cache()
    half = len(specs) // 2
    return _train(specs[:half], data, worker.for_part()) + _train(specs[half:], data, worker.for_part())


def make_cohort(specs: Sequence[StudentSpec], data: TrainingSet, worker: WorkerContext) -> Cohort:
    pupils = [
        Pupil(
            lesson=lesson_for(spec.method, data.training),
            validation=lesson_for(spec.method, data.validation) if len(data.validation) else None,
            seed=spec.seed,
            start=data.start if spec.warm else None,
            is_member=spec.role == "member",
            protected=spec.role != "student" or spec.fold == REFIT,
            length=spec.length,
        )
        for spec in specs
    ]
    return Cohort(
        pupils=pupils,
        classes=data.classes,
        training=data.training,
        validation=data.validation,
        seed=data.seed,
        device=worker.device,
        threads=worker.threads,
        champion=data.champion,
        report=worker.report,
        resume=worker.resume,
    )


def _scored(scorer: Scorer | None, data: TrainingSet) -> TrainingResult:
    if scorer is None:
        return TrainingResult(failure=_DIVERGED)
    x = data.validation.x if data.scored is None else data.scored
    if x is None or not len(x):
        return TrainingResult(scorer, np.empty((0, len(data.classes)), dtype=np.float32))
    probabilities = np.asarray(scorer.probabilities(x), dtype=np.float32)
    return (
        TrainingResult(scorer, probabilities) if np.isfinite(probabilities).all() else TrainingResult(failure=_DIVERGED)
    )
