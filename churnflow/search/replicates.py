"""One split of a study as one trial: its champion, its whole search, and its figures on the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import Comparison
from churnflow.comparison.coding import Coded
from churnflow.comparison.weighting import Weighting
from churnflow.ensemble.predictor import Predictor
from churnflow.errors import InputError
from churnflow.methods import Candidate, Ensemble, Rows
from churnflow.promotion.policy import Policy
from churnflow.runtime.nodes import Node
from churnflow.runtime.predictions import Predictions
from churnflow.search import stages
from churnflow.search.cohorts import WorkerContext
from churnflow.search.config import Config
from churnflow.search.planning import class_weights
from churnflow.search.runners import InProcess
from churnflow.search.selection import Selector
from churnflow.search.space import Space
from churnflow.search.training import Students
from churnflow.students import Student
from churnflow.students.task import Task
from churnflow.students.training_set import TrainingSet

METRICS = (
    "champion_accuracy", "candidate_accuracy", "accuracy_change", "churn", "good_churn", "bad_churn",
    "lateral_churn", "win_loss_ratio", "churn_ratio",
)  # fmt: skip
STUDY = "study"


def for_study(spaces: Sequence[Space], config: Config) -> list[Space]:
    """Means over splits need the same settings in each, and an ensemble needs selection rows."""
    if config.search != "grid":
        raise InputError("A study tries the same settings in every split, so it needs `search: grid`.")
    if not config.study.selection_rows:
        if named := [space.kind.name for space in spaces if space.kind.uses_ensemble and space.asked]:
            raise InputError(f"The method {named[0]!r} calibrates on selection rows, so `selection_rows` cannot be 0.")
        spaces = [space for space in spaces if not space.kind.uses_ensemble]
    return [
        replace(space, values={name: list(values) for name, values in space.kind.study_space.items()} | space.values)
        for space in spaces
    ]


@dataclass(frozen=True, kw_only=True)
class Study:
    """What all the splits share. `weights` are the rows' weights in production, for choosing and for judging."""

    rows: Rows
    classes: tuple[Any, ...]
    names: tuple[str, ...]
    student: Student
    spaces: Sequence[Space]
    config: Config
    weights: np.ndarray | None = None

    def weighting(self, rows: np.ndarray) -> Weighting:
        return Weighting(None if self.weights is None else self.weights[rows])


@dataclass(frozen=True, kw_only=True)
class Replicate:
    """The first four are row positions."""

    champion: np.ndarray
    training: np.ndarray
    selection: np.ndarray
    test: np.ndarray
    seed: int
    size = 1

    def run(self, worker: WorkerContext) -> pd.DataFrame:
        study: Study = worker.fetch(STUDY)
        task = self._task(study, InProcess(study.config, worker=worker.for_part(0, 0.2)))
        selector = Selector(
            classes=study.classes,
            labels=task.selection.labels,
            champion=Predictions(study.classes, task.selection.champion, task.selection.teacher),
            weighting=study.weighting(self.selection),
            times=task.selection.times,
            policy=Policy(),
            gain_share=study.config.gain_share,
            tolerance=study.config.tolerance,
            max_models=study.config.max_models,
        )
        search = stages.plan_search(task, study.student, study.spaces, study.config, selector)
        runner = InProcess(study.config, worker=worker.for_part(0.2, 1))
        students = stages.train_further(search, stages.train_students(search, runner), runner)
        ensemble = stages.fit_ensemble(students, selector)
        candidates = stages.build_candidates(students, ensemble, selector)
        candidates += _tuned(candidates, students, ensemble, selector) if len(self.selection) else []
        return self._on_test_rows(study, students, candidates)

    def _task(self, study: Study, runner: InProcess) -> Task:
        """Trains this split's champion."""
        own, training, selection = (study.rows.take(part) for part in (self.champion, self.training, self.selection))
        first = Task(classes=study.classes, names=study.names, training=own, selection=selection, seed=self.seed)
        weights = class_weights(first, study.student, study.config)
        champion = stages.train_plain(TrainingSet.of(first, study.student, weights), runner)

        def taught(rows: Rows) -> Rows:
            found = first.predict(champion, rows.x)
            return replace(rows, teacher=found.soft.astype(np.float32, copy=False), served=found.labels)

        return replace(
            first, training=taught(training), selection=taught(selection), seed=self.seed + 1000, champion=champion
        )

    def _on_test_rows(self, study: Study, students: Students, candidates: Sequence[Candidate]) -> pd.DataFrame:
        test = study.rows.take(self.test)
        predict = Predictor(test.x, study.classes)

        def labels_of(node: Node) -> Predictions:
            return Predictions(study.classes, predict(node).labels)

        fixed, table = {"champion": labels_of(students.champion), "baseline": labels_of(students.baseline.node)}, []
        for candidate in candidates:
            coded = Coded(study.classes, test.labels, fixed | {"candidate": labels_of(candidate.node)}, None)
            comparison = Comparison(coded, study.weighting(self.test))
            figures = {name: comparison.estimate(name).value for name in METRICS}
            table.append(
                {"name": candidate.name, "method": candidate.method.name, "params": candidate.params, **figures}
            )
        return pd.DataFrame(table)


def _tuned(
    candidates: Sequence[Candidate], students: Students, ensemble: Ensemble | None, selector: Selector
) -> list[Candidate]:
    """What each method gives when one of its settings is chosen on the selection rows."""
    methods = {
        candidate.method.name: candidate.method for candidate in candidates if candidate is not students.baseline
    }
    picks = []
    for name, method in methods.items():
        own = [candidate for candidate in candidates if candidate.method.name == name]
        winner = stages.select(own, students, ensemble, selector).winner
        picks.append(Candidate(f"{name}, tuned", method, winner.node, {"tuned": True}))
    return picks
