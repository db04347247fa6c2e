"""The stages of a search. Each takes values and returns a new one.

students = train_students(search, runner)
ensemble = fit_ensemble(students, search.selector)
students = train_further(search, students, ensemble, runner)
candidates = build_candidates(students, ensemble, search.selector)
selection = select(candidates, students, ensemble, search.selector)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from churnflow.ensemble import fitting
from churnflow.ensemble.distillation import taught_by
from churnflow.ensemble.pruning import prune
from churnflow.methods import Candidate, CombineContext, Ensemble
from churnflow.search.planning import DISTILLED, PLAIN, Search, plan_search
from churnflow.search.proposals import first_round, next_round, rounds
from churnflow.search.runners import Runner
from churnflow.search.scoring import Figures, Scored
from churnflow.search.selection import Choice, Selector
from churnflow.search.training import Students, add_students, student_specs, train_plain, train_students

__all__ = [
    "Selection",
    "build_candidates",
    "fit_ensemble",
    "plan_search",
    "run_search",
    "select",
    "train_further",
    "train_plain",
    "train_students",
]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Every candidate's figures on the selection rows, and the choice among them.

    Attributes:
        choice: The winner. It is `single` where one model must be served, and otherwise `unbound`.
        single, unbound: The choice among single models, and among all.
    """

    students: Students
    scored: Sequence[Scored]
    champion: Figures
    baseline: Scored
    choice: Choice
    single: Choice
    unbound: Choice

    @property
    def winner(self) -> Candidate:
        return self.choice.winner.candidate


def fit_ensemble(students: Students, selector: Selector) -> Ensemble | None:
    """None if no method uses one."""
    if not any(method.uses_ensemble for method in students.methods):
        return None
    # The members' probabilities reflect their class weights, and the ensemble's must too.
    weights = selector.weights * students.class_weights[selector.labels]
    return fitting.fit(
        students.members,
        students.champion,
        students.predict,
        selector.labels,
        weights,
        threshold=students.threshold,
        max_models=selector.max_models,
    )


def train_further(search: Search, students: Students, ensemble: Ensemble | None, runner: Runner) -> Students:
    """The students that learn from the ensemble, and the later rounds of a search that learns from its scores."""
    sets, config, seed = dict(search.sets), search.config, search.task.seed
    if ensemble is not None and any(space.kind.learns_from_ensemble for space in search.spaces):
        sets[DISTILLED] = taught_by(ensemble.full, search.task, sets[PLAIN], students.predict)
    waiting = [method for method in students.methods if method.learns_from_ensemble]
    students = add_students(students, student_specs(search, waiting), sets, runner)
    tried = first_round(search.spaces, config, seed)
    for number in range(1, rounds(search.spaces, config)):
        baseline, *others = _score([students.baseline, *students.others], students, ensemble, search.selector)
        proposals = next_round(search.spaces, config, seed, number, tried, search.selector.losses(baseline, others))
        methods, tried = [proposal.method for proposal in proposals], [*tried, *proposals]
        students = add_students(students, student_specs(search, methods), sets, runner)
        students = replace(students, methods=(*students.methods, *methods))
    return students


def build_candidates(students: Students, ensemble: Ensemble | None, selector: Selector) -> list[Candidate]:
    """The students themselves, and all that the methods combine from them."""
    context = CombineContext(
        classes=selector.classes,
        baseline=students.baseline,
        students=(students.baseline, *students.others),
        ensemble=ensemble,
        class_costs=selector.class_costs(students.threshold, students.class_weights),
        threshold=students.threshold,
        max_models=selector.max_models,
        predict=students.predict,
        champion_within=cache(lambda max_models: prune(students.champion, max_models, students.predict)),
        between=students.between,
    )
    combined = {found.name: found for method in students.methods for found in method.combine(context)}
    return [*context.students, *combined.values()]


def select(
    candidates: Sequence[Candidate], students: Students, ensemble: Ensemble | None, selector: Selector
) -> Selection:
    """The baseline is always among the choices."""
    others = [candidate for candidate in candidates if candidate is not students.baseline]
    baseline, *scored = _score([students.baseline, *others], students, ensemble, selector)
    single, unbound = (selector.choose(baseline, scored, students.predict, single_model=one) for one in (True, False))
    return Selection(
        students=students,
        scored=[baseline, *scored],
        champion=selector.counter(selector.champion.labels),
        baseline=baseline,
        choice=single if selector.single_model else unbound,
        single=single,
        unbound=unbound,
    )


def run_search(search: Search, runner: Runner) -> Selection:
    """All the stages, for a caller that needs only their result."""
    students = train_students(search, runner)
    ensemble = fit_ensemble(students, search.selector)
    students = train_further(search, students, ensemble, runner)
    return select(build_candidates(students, ensemble, search.selector), students, ensemble, search.selector)


def _score(
    candidates: Sequence[Candidate], students: Students, ensemble: Ensemble | None, selector: Selector
) -> list[Scored]:
    # An ensemble whose only member is the baseline would favour the baseline over the other students.
    is_fair = sum(map(len, students.members)) > 1 or not students.others
    beliefs = students.predict(ensemble.full).soft / students.class_weights if ensemble and is_fair else None
    measure = selector.estimator(beliefs)
    return [Scored(candidate, measure(students.predict(candidate.node).labels)) for candidate in candidates]
