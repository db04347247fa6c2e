"""Training the winner and the baseline again, on every row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from churnflow.data.folds import TRAINS
from churnflow.data.rehearsal import Likeness
from churnflow.runtime.nodes import Node
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.scorers import Scorer
from churnflow.runtime.values import take
from churnflow.search.choosing import Selection, select
from churnflow.search.cohorts import StudentSpec
from churnflow.search.every_row import taught_set
from churnflow.search.folding import OutOfFold, in_one_fold, out_of_fold, realised
from churnflow.search.golden import minding_golden
from churnflow.search.planning import EVERY_ROW, WITH_UNLABELLED, Search
from churnflow.search.runners import Runner
from churnflow.search.teaching import teacher
from churnflow.search.training import Students, required
from churnflow.students.training_set import REFIT

_CHECKED_ROWS = 4_000
_GOLDEN_ROUNDS = 3


@dataclass(frozen=True, kw_only=True)
class Final:
    """A model to serve.

    Attributes:
        rehearsed: For a refit, the out-of-sample predictions that it is judged by, on the selection rows.
        likeness: How a refitted winner compares with its rehearsal.
    """

    node: Node
    rehearsed: Predictions | None = None
    likeness: Likeness | None = None


class _Refits:
    """The students that have trained on every row. Each does so once, however many candidates hold it."""

    def __init__(self, search: Search, students: Students, runner: Runner) -> None:
        self.search, self.students, self.runner = search, students, runner
        self.sets, self.trained, self.is_taught = dict(students.sets), dict[str, Scorer](), False
        self.between: Callable[..., Scorer | None] = cache(students.between)

    def has(self, node: Node) -> bool:
        return all(one.spec.name in self.trained for one in out_of_fold(node))

    def real(self, node: Node) -> Node:
        """A student that has not been refitted is stood in for by its last fold."""
        return realised(node, self.between, lambda one: self.trained.get(one.spec.name, one.parts[-1]))

    def train(self, *nodes: Node) -> None:
        needed, folds = [one for node in nodes for one in out_of_fold(node)], self.search.task.folds
        if folds and not self.is_taught and any(one.spec.method.learns_from_ensemble for one in needed):
            # Between them, cross-fitted members have learnt every row. Forward in time, none has learnt the newest.
            whole = teacher(self.students, self.search.selector) if folds.forward or len(folds.each) == 1 else None
            if whole is not None:
                self._train([*out_of_fold(whole), *out_of_fold(self.students.baseline.node)])
            self.sets |= self.students.teach_refit(whole and self.real(whole))
            self.is_taught = True
        self._train(needed)

    def _train(self, stand_ins: Sequence[OutOfFold]) -> None:
        specs = {one.spec.name: replace(one.spec, fold=REFIT, length=one.length) for one in stand_ins}
        waiting = [self._on_every_row(spec) for name, spec in specs.items() if name not in self.trained]
        results = self.runner(waiting, self.sets) if waiting else {}
        for spec in waiting:
            self.trained[spec.name] = required(results[spec.key], f"The refit of {spec.name} on all the rows failed")

    def _on_every_row(self, spec: StudentSpec) -> StudentSpec:
        """The ensemble's members keep to the sample, and so do the students that learn from them."""
        if EVERY_ROW not in self.sets or spec.role != "student" or spec.method.learns_from_ensemble:
            return spec
        if (name := f"{EVERY_ROW}, taught") not in self.sets:
            with_unlabelled = spec.training_set == WITH_UNLABELLED
            self.sets[name] = taught_set(self.search.task, self.sets[EVERY_ROW], with_unlabelled=with_unlabelled)
        return replace(spec, training_set=name)


def refit(search: Search, selection: Selection, runner: Runner) -> tuple[Selection, Final, Final]:
    """The selection, its winner and the baseline. Without folds they stay as they are.

    Only a refit shows which golden cases would break, so with such cases the winner is then chosen again.
    """
    students, refits = selection.students, _Refits(search, selection.students, runner)
    baseline, candidates = students.baseline.node, [item.candidate for item in selection.scored]
    refits.train(selection.winner.node, baseline)
    for _ in range(_GOLDEN_ROUNDS if search.task.golden else 0):
        minding = minding_golden(students, search.task, search.selector, refits.real)
        selection = select(candidates, minding, selection.ensemble, search.selector)
        if refits.has(selection.winner.node):
            break
        refits.train(selection.winner.node)
    winner = selection.winner.node
    if search.task.folds is None:
        return selection, Final(node=winner), Final(node=baseline)
    served = refits.real(winner)
    likeness = _likeness(search, served, in_one_fold(winner, students.between))
    return (
        selection,
        Final(node=served, rehearsed=selection.rehearsed, likeness=likeness),
        Final(node=refits.real(baseline), rehearsed=students.predict(baseline)),
    )


def _likeness(search: Search, refitted: Node, rehearsed: Node) -> Likeness:
    """A model that memorises has more churn on its own training rows, so both are measured on theirs.

    In time order those are the newest, since models that favour recent rows may say anything about old ones.
    """
    task = search.task
    rows = np.flatnonzero(task.each_fold[-1].roles == TRAINS)
    if (times := task.training.times) is not None:
        rows = rows[np.argsort(times[rows], kind="stable")[-_CHECKED_ROWS:]]
    rows = rows[:: -(-len(rows) // _CHECKED_ROWS)]
    new, judged = (task.predict(node, take(task.training.x, rows)).labels for node in (refitted, rehearsed))
    old = task.training.champion[rows]
    return Likeness(*(float(np.mean(one != other)) for one, other in ((new, old), (judged, old), (new, judged))))
