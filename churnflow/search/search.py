"""One search: which students train, in which rounds, and the candidates that come of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from churnflow.errors import ChurnflowError, InputError
from churnflow.methods import Baseline, Method, Trained, Workshop
from churnflow.runtime.answers import decide, matching_threshold
from churnflow.runtime.nodes import Memo, Node, Single
from churnflow.search.cohorts import Outcome, Plan
from churnflow.search.config import Config
from churnflow.search.experts import helpers, taught_by_expert
from churnflow.search.runners import Runner
from churnflow.search.selection import Selector
from churnflow.search.space import Proposals, Space
from churnflow.search.task import Task
from churnflow.students import Student

OWN, WITH_UNLABELLED, PERTURBED, FIRST_HELPER = range(4)


@dataclass
class Search:
    """Setting one up checks all that can be checked before training.

    `single_model` is set when the winner must be one model, by the user's wish or the champion's flavor.
    `known` has outcomes from before an interruption, and `on_outcome` hears of each new one.
    """

    task: Task
    student: Student
    spaces: Sequence[Space]
    config: Config
    selector: Selector
    single_model: bool = False
    known: dict[str, Outcome] = field(default_factory=dict)
    on_outcome: Callable[[Plan, Outcome, Trained | None], None] = lambda plan, outcome, trained: None

    def __post_init__(self) -> None:
        self.class_weights = self.task.class_weights(self.student, self.config)
        self.materials = {OWN: self.task.material(self.student, self.class_weights)}
        self.spaces = [space for space in self.spaces if self._applies(space)]
        if self.task.unlabelled is not None:
            self.materials[WITH_UNLABELLED] = self.task.with_more(
                self.materials[OWN], self.task.taught(self.task.unlabelled)
            )
        self.memo: Memo = {self.task.champion: self.task.selection.champion}
        self.plans: dict[str, Plan] = {}
        self.trained: dict[str, Trained] = {}
        self._cache: dict[Any, Any] = {}

    def _applies(self, space: Space) -> bool:
        """A default method that cannot run is left out, and one that the user named is an error."""
        kind, problem = space.kind, None
        if missing := kind.needs - self.student.supports:
            problem = f"it needs {' and '.join(sorted(missing))}, which the student {self.student.name!r} lacks"
        elif kind.needs & {"warm_start", "merging"} and self.materials[OWN].start is None:
            problem = "the champion's weights do not fit this student"
        if problem and space.asked:
            raise InputError(f"The method {kind.name!r} cannot run: {problem}.")
        # Where the guard itself can be served, its distilled form is not worth a second round.
        return not problem and (space.asked or self.single_model or not kind.needs_expert)

    def run(self, runner: Runner) -> list[Trained]:
        """Every candidate, the baseline first."""
        proposals, methods = Proposals(self.spaces, self.config, self.task.seed), list[Method]()
        for round_ in range(proposals.rounds):
            asked = proposals.ask(round_)
            plans = [self._plan(method) for method in asked if method.trains and not method.needs_expert]
            if round_ == 0:
                plans = [
                    Plan("baseline", Baseline(), OWN, self.task.seed, required=True),
                    *plans,
                    *self._expert_plans(),
                ]
            self._train(plans, runner)
            if "baseline" not in self.trained:
                raise ChurnflowError(f"The baseline student failed: {self.known['baseline'].problem}")
            if round_ == 0:
                self._find_operating_point()
            self._train([self._plan(method) for method in asked if method.needs_expert], runner)
            if proposals.rounds > 1:
                proposals.tell(self.selector.losses(self.students, self.workshop()))
            methods += asked
        workshop = self.workshop()
        combined = {found.name: found for method in methods for found in method.combine(workshop)}
        return [*self.students, *combined.values()]

    @property
    def students(self) -> list[Trained]:
        """In the order of planning, whatever the order in which trials ended."""
        return [self.trained[name] for name, plan in self.plans.items() if name in self.trained and not plan.expert]

    def _plan(self, method: Method) -> Plan:
        material = PERTURBED if method.needs_expert else WITH_UNLABELLED if WITH_UNLABELLED in self.materials else OWN
        may_be_warm = method.needs_expert and "merging" not in method.needs and self.materials[OWN].start is not None
        warm = may_be_warm or "warm_start" in method.needs
        return Plan(str(method), method, material, self.task.seed, warm)

    def _expert_plans(self) -> list[Plan]:
        """More plain students, and the helpers."""
        if not any(space.kind.uses_experts for space in self.spaces):
            return []
        kinds = {OWN: (self.student.name, self.config.experts - 1)}
        found = helpers(self.task, self.student, self.class_weights) if self.config.helpers else ()
        for key, (name, material, count) in enumerate(found, start=FIRST_HELPER):
            self.materials[key], kinds[key] = material, (name, min(count, self.config.experts))
        return [
            Plan(f"expert {name} {number}", Baseline(), key, self.task.seed + number, expert=True)
            for key, (name, count) in kinds.items()
            for number in range(1, count + 1)
        ]

    def _train(self, plans: Sequence[Plan], runner: Runner) -> None:
        def deliver(plan: Plan, outcome: Outcome) -> None:
            self.known[plan.name] = outcome
            self._adopt(plan, outcome)
            self.on_outcome(plan, outcome, self.trained.get(plan.name))

        new = {plan.name: plan for plan in plans if plan.name not in self.plans}
        self.plans |= new
        waiting = [plan for plan in new.values() if plan.name not in self.known]
        for plan in new.values():
            if plan.name in self.known:
                deliver(plan, self.known[plan.name])
        if PERTURBED not in self.materials and any(plan.material == PERTURBED for plan in waiting):
            self.materials[PERTURBED] = taught_by_expert(self.task, self.materials[OWN], self.workshop())
        if waiting:
            runner(waiting, self.materials, deliver)

    def _find_operating_point(self) -> None:
        """A champion that gives only labels shows its threshold in the baseline's scores."""
        old, scores = self.task.selection.champion, self.memo[self.trained["baseline"].node].soft
        if old is None or old.probabilities is not None or len(old.classes) != 2 or not len(scores):
            return
        if (threshold := matching_threshold(scores[:, 1], old.labels == 1)) is not None:
            self.task = replace(self.task, threshold=threshold)
            for name in self.trained:
                self._adopt(self.plans[name], self.known[name])

    def _adopt(self, plan: Plan, outcome: Outcome) -> None:
        if outcome.scorer is not None and outcome.probabilities is not None:
            encoder = self.materials[plan.material if plan.expert else OWN].encoder
            node = Single(self.task.classes, encoder, outcome.scorer, self.task.threshold)
            self.memo[node] = decide(node.classes, outcome.probabilities, node.threshold)
            self.trained[plan.name] = Trained(plan.name, plan.method, node, dict(plan.method), plan.warm)

    def workshop(self) -> Workshop:
        assert self.task.champion is not None
        groups: dict[int, list[Node]] = {}
        for name, plan in self.plans.items():
            if name in self.trained and (plan.expert or plan.required):
                groups.setdefault(plan.material, []).append(self.trained[name].node)
        selection = self.task.selection
        tilt = np.ones(len(self.task.classes)) if self.class_weights is None else self.class_weights
        return Workshop(
            self.task.classes,
            self.task.champion,
            self.students,
            list(groups.values()),
            selection.features,
            selection.labels,
            self.selector.weights * tilt[selection.labels],
            tilt,
            self.selector.stakes(self.task.threshold, tilt),
            self.task.threshold,
            self.config.max_models,
            self.memo,
            partial(self.student.between, self.materials[OWN].start),
            self._cache,
        )
