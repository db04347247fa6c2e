"""Two ways to train a round of students: as cohorts on Ray Tune, or in this process."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from churnflow.console import progress
from churnflow.errors import ChurnflowError
from churnflow.methods import Baseline
from churnflow.runtime.nodes import Single
from churnflow.search.cohorts import CohortJob, Material, Outcome, Place, Plan
from churnflow.search.config import Config

Deliver = Callable[[Plan, Outcome], None]


class Runner(Protocol):
    def __call__(self, plans: Sequence[Plan], materials: Mapping[int, Material], deliver: Deliver) -> None: ...


def lay_out(
    plans: Sequence[Plan], material: Material, config: Config, slots: int, memory: float
) -> list[tuple[Plan, ...]]:
    """As few cohorts as fill the slots and fit in memory. Students are dealt out in turn, to even the load."""
    # A lesson, its packed copy and a compacted one, in float32.
    per_student = 12 * len(material.rows.labels) * (len(material.classes) + 2)
    limit = min(config.cohort_size or material.student.cohort_limit, max(1, int(memory / 2 / per_student)))
    count = math.ceil(len(plans) / limit)
    if not config.cohort_size:
        count = min(len(plans), math.ceil(count / slots) * slots)
    return [tuple(plans[start::count]) for start in range(count)]


def _by_material(plans: Sequence[Plan]) -> dict[int, list[Plan]]:
    return {
        key: [plan for plan in plans if plan.material == key] for key in dict.fromkeys(plan.material for plan in plans)
    }


@dataclass
class OnRay:
    """Needs a Ray session. Each material goes into the object store once."""

    config: Config
    deadline: float | None = None
    stored: dict[int, Any] = field(default_factory=dict)

    def __call__(self, plans: Sequence[Plan], materials: Mapping[int, Material], deliver: Deliver) -> None:
        import ray

        from churnflow.search.tuning import Failure, capacity, run_jobs

        groups, cohorts = _by_material(plans), list[tuple[Plan, ...]]()
        rooms = {key: capacity(self.config, materials[key].student.uses_gpu) for key in groups}
        # Cohorts for a GPU go first, or those for the CPU would take the cores that they need beside it.
        for key, members in sorted(groups.items(), key=lambda group: -rooms[group[0]].gpus):
            room = rooms[key]
            if key not in self.stored:
                self.stored[key] = ray.put(materials[key])
            # The baseline outlasts a time budget, and must not take others along.
            alone = [plan for plan in members if plan.required and self.deadline]
            rest = [plan for plan in members if plan not in alone]
            slots = max(1, round(room.slots * len(members) / sum(rooms[plan.material] == room for plan in plans)))
            cohorts += [(plan,) for plan in alone] + lay_out(rest, materials[key], self.config, slots, room.memory)

        def collect(job: CohortJob, result: Any) -> None:
            if isinstance(result, Failure) and job.size > 1:
                # A worker that dies again and again has most likely run out of memory.
                cohorts.extend([job.plans[::2], job.plans[1::2]])
                return
            outcomes = [Outcome(problem=result.message)] if isinstance(result, Failure) else result
            for plan, outcome in zip(job.plans, outcomes, strict=True):
                deliver(plan, outcome)

        while cohorts:
            jobs = [CohortJob(cohort, self.deadline) for cohort in cohorts]
            cohorts.clear()
            count = sum(job.size for job in jobs)
            needs = [rooms[job.plans[0].material] for job in jobs]
            devices = " and ".join(dict.fromkeys("GPU" if room.gpus else "CPU" for room in needs))
            with progress(f"Training {count} student{'s' * (count > 1)} on {devices}", count) as update:
                run_jobs(jobs, self.stored, needs, self.config, collect, update)


@dataclass
class Here:
    """For a search that is itself one trial."""

    config: Config
    place: Place
    memory: float = 2e9

    def __call__(self, plans: Sequence[Plan], materials: Mapping[int, Material], deliver: Deliver) -> None:
        place = replace(self.place.for_part(), fetch=materials.__getitem__)
        for key, members in _by_material(plans).items():
            for cohort in lay_out(members, materials[key], self.config, 1, self.memory):
                for plan, outcome in zip(cohort, CohortJob(cohort).run(place), strict=True):
                    deliver(plan, outcome)


def train_plain(material: Material, place: Place) -> Single:
    """One student with no champion, in this process."""
    job = CohortJob((Plan("champion", Baseline(), 0, material.seed, required=True),))
    (outcome,) = job.run(replace(place, fetch=lambda key: material))
    if outcome.scorer is None:
        raise ChurnflowError(f"Training failed: {outcome.problem}")
    return Single(material.classes, material.encoder, outcome.scorer)
