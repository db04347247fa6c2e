"""Two ways to train a round of students: as cohorts on Ray Tune, or in this process."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from churnflow.console import progress
from churnflow.errors import Failure
from churnflow.runtime.encoders import Inputs, TableEncoder
from churnflow.search.cohorts import CohortJob, StudentSpec, TrainingResult, WorkerContext
from churnflow.search.config import Config
from churnflow.search.devices import local_device
from churnflow.search.planning import EVERY_ROW
from churnflow.students.training_set import REFIT, TrainingSet

type Results = dict[str, TrainingResult]
# Takes students and the training sets that they name, and gives each student's result by its key.
type Runner = Callable[[Sequence[StudentSpec], Mapping[str, TrainingSet]], Results]

_LOCAL_MEMORY = 2e9
_FEW_MODELS, _FEW_CELLS = 4, 20_000_000


def into_cohorts(
    specs: Sequence[StudentSpec], data: TrainingSet, config: Config, *, slots: int, memory: float, timed: bool
) -> list[tuple[StudentSpec, ...]]:
    """As few cohorts as fill the slots and fit in memory. Students are dealt out in turn, to even the load."""
    # The baseline ignores a deadline, so it gets its own trial.
    alone = [spec for spec in specs if timed and spec.role == "baseline" and spec.fold != REFIT]
    rest = [spec for spec in specs if spec not in alone]
    # A lesson, its packed copy and a compacted one, in float32.
    per_student = 12 * len(data.training) * (len(data.classes) + 2)
    limit = min(config.cohort_size or data.student.cohort_limit, max(1, int(memory / 2 / per_student)))
    count = math.ceil(len(rest) / limit)
    if not config.cohort_size:
        count = min(len(rest), math.ceil(count / slots) * slots)
    return [(spec,) for spec in alone] + [tuple(rest[start::count]) for start in range(count)]


def _by_rows(specs: Sequence[StudentSpec], sets: Mapping[str, TrainingSet]) -> list[tuple[str, list[StudentSpec]]]:
    """The students that share a training set and a fold, and that set's name."""
    groups: dict[tuple[str, int | None, bool], list[StudentSpec]] = {}
    for spec in specs:
        # Those have frozen layers, which the others lack.
        is_apart = spec.warm and sets[spec.training_set].student.starts_warm
        groups.setdefault((spec.training_set, spec.fold, is_apart), []).append(spec)
    return [(name, group) for (name, *_), group in groups.items()]


def _is_small(specs: Sequence[StudentSpec], sets: Mapping[str, TrainingSet]) -> bool:
    own = [sets[spec.training_set] for spec in specs]
    is_table = all(isinstance(data.encoder, TableEncoder | Inputs) for data in own)
    return is_table and len(own) <= _FEW_MODELS and sum(data.training.x.size for data in own) <= _FEW_CELLS


def _title(count: int, devices: Sequence[str]) -> str:
    return f"Training {count} model{'s' if count > 1 else ''} on {' and '.join(dict.fromkeys(devices))}"


@dataclass(frozen=True)
class OnRay:
    """Needs a Ray session. `on_result` hears of each student as soon as its trial ends.

    Tune starts new workers for each round, which takes seconds. So on one machine a small later round trains here.
    So do students of a large table's every row, which then have all the cores and need no copy of it.
    """

    config: Config
    deadline: float | None = None
    on_result: Callable[[StudentSpec, TrainingResult], None] = lambda spec, result: None
    # Each training set goes into Ray's object store once.
    references: dict[str, Any] = field(default_factory=dict)

    def __call__(self, specs: Sequence[StudentSpec], sets: Mapping[str, TrainingSet]) -> Results:
        from churnflow.search.tuning import is_one_cpu_machine

        here = [spec for spec in specs if spec.training_set.startswith(EVERY_ROW) and is_one_cpu_machine()]
        others = [spec for spec in specs if spec not in here]
        if self.references and _is_small(others, sets) and is_one_cpu_machine():
            here, others = list(specs), []
        results = self._as_trials(others, sets) if others else {}
        if here:
            results |= InProcess(self.config.model_copy(update={"gpus_per_trial": 0}), self.deadline)(here, sets)
        for spec in here:
            self.on_result(spec, results[spec.key])
        return results

    def _as_trials(self, specs: Sequence[StudentSpec], sets: Mapping[str, TrainingSet]) -> Results:
        import ray

        from churnflow.search.tuning import capacity, run_jobs

        groups, cohorts, results = _by_rows(specs, sets), list[tuple[StudentSpec, ...]](), dict[str, TrainingResult]()
        resources = {name: capacity(self.config, sets[name].student.uses_gpu) for name, _ in groups}
        # Cohorts for a GPU go first, or those for the CPU would take the cores that they need beside it.
        for name, group in sorted(groups, key=lambda pair: -resources[pair[0]].gpus):
            if name not in self.references:
                self.references[name] = ray.put(sets[name])
            own, rivals = resources[name], sum(resources[spec.training_set] == resources[name] for spec in specs)
            slots, timed = max(1, round(own.slots * len(group) / rivals)), self.deadline is not None
            cohorts += into_cohorts(group, sets[name], self.config, slots=slots, memory=own.memory, timed=timed)

        def collect(job: CohortJob, returned: list[TrainingResult] | Failure) -> None:
            if isinstance(returned, Failure) and job.size > 1:
                # A worker that dies again and again has most likely run out of memory.
                cohorts.extend([job.specs[::2], job.specs[1::2]])
                return
            each = [TrainingResult(failure=returned)] if isinstance(returned, Failure) else returned
            for spec, result in zip(job.specs, each, strict=True):
                results[spec.key] = result
                self.on_result(spec, result)

        while cohorts:
            jobs = [CohortJob(cohort, self.deadline) for cohort in cohorts]
            cohorts.clear()
            count, needs = sum(job.size for job in jobs), [resources[job.specs[0].training_set] for job in jobs]
            with progress(_title(count, ["GPU" if need.gpus else "CPU" for need in needs]), count) as update:
                run_jobs(jobs, self.references, needs, self.config, collect, update)
        return results


@dataclass(frozen=True)
class InProcess:
    """Trains one cohort after another. Inside a trial, `worker` is that trial's. Otherwise it has the machine."""

    config: Config
    deadline: float | None = None
    worker: WorkerContext | None = None

    def __call__(self, specs: Sequence[StudentSpec], sets: Mapping[str, TrainingSet]) -> Results:
        if self.worker is not None:
            return self._run(specs, sets, self.worker)
        import joblib

        wants_gpu = any(sets[spec.training_set].student.uses_gpu for spec in specs)
        device = local_device(self.config.gpus_per_trial) if wants_gpu else "cpu"
        with progress(_title(len(specs), ["CPU" if device == "cpu" else "GPU"]), len(specs)) as update:
            # Unlike os.cpu_count, it heeds a container's limit.
            threads = joblib.cpu_count()
            worker = WorkerContext(device=device, threads=threads, report=lambda done, _: update(done * len(specs)))
            return self._run(specs, sets, worker)

    def _run(self, specs: Sequence[StudentSpec], sets: Mapping[str, TrainingSet], worker: WorkerContext) -> Results:
        results, timed = dict[str, TrainingResult](), self.deadline is not None
        for name, group in _by_rows(specs, sets):
            for cohort in into_cohorts(group, sets[name], self.config, slots=1, memory=_LOCAL_MEMORY, timed=timed):
                part = worker.for_part(len(results) / len(specs), (len(results) + len(cohort)) / len(specs))
                returned = CohortJob(cohort, self.deadline).run(replace(part, fetch=sets.__getitem__))
                results |= {spec.key: result for spec, result in zip(cohort, returned, strict=True)}
                part.report(1, None)
        return results
