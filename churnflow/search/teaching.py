"""The training sets whose targets are the ensemble's probabilities. Each fold has its own ensemble, and so its own."""

from dataclasses import replace

import numpy as np

from churnflow.ensemble import fitting
from churnflow.ensemble.distillation import Imitation, TeachingRows, UntaughtSet, compact_student, without_champion
from churnflow.runtime.encoders import TableEncoder
from churnflow.runtime.nodes import Node
from churnflow.runtime.predictions import log, softmax
from churnflow.search.choosing import fit_mixture
from churnflow.search.cohorts import StudentSpec
from churnflow.search.folding import in_one_fold, set_of_fold
from churnflow.search.planning import DISTILLED, PLAIN, Search
from churnflow.search.selection import Selector
from churnflow.search.training import Students
from churnflow.students.helpers import HelperTrees
from churnflow.students.training_set import TrainingSet

COMPACT = "compact"


def teacher(students: Students, selector: Selector) -> Node:
    return without_champion(fit_mixture(students, selector), students.champion, students.members)


def teach(search: Search, students: Students) -> tuple[Students, list[StudentSpec]]:
    """The students with those sets added, and the compact ensemble to train, if a guard is to serve one."""
    task, selector = search.task, search.selector
    has_learners = any(space.kind.learns_from_ensemble for space in search.spaces)
    compact = _compact_set(search, students)
    if not has_learners and compact is None:
        return students, []
    costs = selector.class_costs(students.threshold, students.class_weights)
    max_lead = fitting.max_lead(fit_mixture(students, selector), students.champion, students.predict, costs)
    teaching = TeachingRows.of(task, costs, max_lead, only_close=not has_learners)
    untaught: dict[str, UntaughtSet] = {COMPACT: teaching.like(compact, only_close=True)} if compact else {}
    untaught |= {DISTILLED: teaching.like(search.sets[PLAIN], only_close=False)} if has_learners else {}
    spec = StudentSpec(name="compact ensemble", method=Imitation(), training_set=COMPACT, seed=task.seed, role="member")

    if not task.folds:
        whole = teacher(students, selector)
        found = task.predict(whole, teaching.rows.x).soft, students.predict(whole).soft
        sets = {name: data.taught(*found) for name, data in untaught.items()}
        return replace(students, sets={**students.sets, **sets}), [spec] if compact else []

    sets, logits = {name: data.data for name, data in untaught.items()}, np.zeros(teaching.rows.teacher.shape)
    for number, fold in enumerate(task.each_fold):
        others = selector.without(fold.held)
        probabilities = task.predict(in_one_fold(teacher(students, others), students.between, number), teaching.rows.x)
        sets |= {set_of_fold(name, number): data.taught(probabilities.soft) for name, data in untaught.items()}
        logits += log(probabilities.soft) / len(task.each_fold)

    def teach_refit(refitted: Node | None) -> dict[str, TrainingSet]:
        """With no refitted teacher, the folds' members teach together."""
        found = softmax(logits) if refitted is None else task.predict(refitted, teaching.rows.x).soft
        return {name: data.taught(found) for name, data in untaught.items()}

    return replace(students, sets={**students.sets, **sets}, teach_refit=teach_refit), [spec] if compact else []


def _compact_set(search: Search, students: Students) -> TrainingSet | None:
    """With more than two classes one small model loses too much of the ensemble, and a guard serves the members."""
    serves_ensemble = any(space.kind.uses_ensemble and not space.kind.learns_from_ensemble for space in search.spaces)
    helpers = [data for data in students.sets.values() if isinstance(data.student, HelperTrees)]
    if search.selector.single_model or len(search.task.classes) > 2 or not (serves_ensemble and helpers):
        return None
    assert isinstance(helpers[0].encoder, TableEncoder)
    return replace(helpers[0], student=compact_student(helpers[0].encoder, len(search.task.training)))
