"""One search: which students train, in which rounds, and the candidates that come of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.data.columns import fit_table
from churnflow.data.perturbing import perturb
from churnflow.errors import ChurnflowError, InputError
from churnflow.methods import Baseline, Method, Trained, Workshop
from churnflow.methods.expert import build_expert
from churnflow.runtime.answers import decide, matching_threshold
from churnflow.runtime.nodes import Memo, Node, Single
from churnflow.search.cohorts import Material, Outcome, Plan
from churnflow.search.config import Config
from churnflow.search.runners import Runner
from churnflow.search.selection import Selector
from churnflow.search.space import Proposals, Space
from churnflow.search.task import Task, encode
from churnflow.students import Student
from churnflow.students.sklearn.recipes import BoostedTrees, EstimatorStudent
from churnflow.students.torch.recipes import Mlp

OWN, WITH_UNLABELLED, PERTURBED, FIRST_HELPER = range(4)
_PERTURBED_ROWS = 60_000
_HELPERS_OF_A_KIND = 3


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
        elif "warm_start" in kind.needs and self.materials[OWN].start is None:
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
            if late := [method for method in asked if method.needs_expert]:
                self.materials[PERTURBED] = self._perturbed
                self._train([self._plan(method) for method in late], runner)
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
        warm = "warm_start" in method.needs or (method.needs_expert and self.materials[OWN].start is not None)
        return Plan(str(method), method, material, self.task.seed, warm)

    def _expert_plans(self) -> list[Plan]:
        """More plain students and, on tables, other kinds of model, whose errors differ more."""
        if not any(space.kind.uses_experts for space in self.spaces):
            return []
        counts = {OWN: self.config.experts - 1}
        for helper in (Mlp(), BoostedTrees()) if self.config.helpers and self._is_table else ():
            if helper.name != self.student.name:
                counts[key := FIRST_HELPER + len(counts)] = min(self.config.experts, _HELPERS_OF_A_KIND)
                self.materials[key] = replace(self.task, champion=None).material(helper, self.class_weights)
        return [
            Plan(
                f"expert {self.materials[key].student.name} {number}",
                Baseline(),
                key,
                self.task.seed + number,
                expert=True,
            )
            for key, count in counts.items()
            for number in range(1, count + 1)
        ]

    @cached_property
    def _is_table(self) -> bool:
        features = self.task.training.features
        try:
            return features.ndim == 2 and bool(fit_table(features[:5000], self.task.names).outputs)
        except InputError:
            return False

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
            node = Single(self.task.classes, self.materials[plan.material].encoder, outcome.scorer, self.task.threshold)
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
            self.materials[OWN].start,
            self._cache,
        )

    @cached_property
    def _perturbed(self) -> Material:
        """Training, unlabelled and made-up rows, each with the expert's opinion."""
        task, material = self.task, self.materials[OWN]
        _, expert = build_expert(self.workshop(), unbounded=True)
        more = [] if task.unlabelled is None else [task.taught(task.unlabelled)]
        if self._is_table:
            features = task.training.features[list(task.names)] if task.names else task.training.features
            # Boosting grows a tree per class, so its rows cost more as classes grow.
            most = _PERTURBED_ROWS // (1 + len(task.classes) // 5 * isinstance(self.student, EstimatorStudent))
            encoded = encode(fit_table(features, task.names), features)
            more.append(task.taught(perturb(features, encoded, min(4 * len(features), most), task.seed)))
        if more:
            material = task.with_more(material, more[0] if len(more) == 1 else more[0].extend(more[1]))
        opinions = np.concatenate([task.ask(expert, part.features).soft for part in (task.training, *more)])
        check = replace(material.check, expert=expert.answer(task.selection.features, self.memo).soft)
        # The expert's opinion already carries any class weights.
        return replace(
            material,
            rows=replace(material.rows, expert=opinions),
            check=check,
            weights=1.0,
            check_weights=1.0,
        )
