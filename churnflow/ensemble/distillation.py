"""The rows on which a single student learns the ensemble's probabilities."""

from dataclasses import replace

import numpy as np

from churnflow.data.columns import fit_table
from churnflow.data.perturbing import perturb
from churnflow.ensemble.predictor import Predictor
from churnflow.runtime.nodes import Node
from churnflow.students.estimators.recipes import EstimatorStudent
from churnflow.students.task import Task
from churnflow.students.training_set import TrainingSet, encode

_MADE_UP_ROWS = 60_000
_MADE_UP_PER_ROW = 4


def taught_by(ensemble: Node, task: Task, plain: TrainingSet, on_selection: Predictor) -> TrainingSet:
    """The training and unlabelled rows, and on a table made-up rows near them.

    A model's probabilities on its own training rows say little about those on other rows.
    """
    rows = task.training
    if task.unlabelled is not None:
        rows = rows.with_unlabelled(task.as_champion_labels(task.unlabelled))
    if task.is_table:
        features = task.training.x[list(task.names)] if task.names else task.training.x
        # Boosting grows a tree per class, so its rows cost more as classes grow.
        cost = 1 + len(task.classes) // 5 if isinstance(plain.student, EstimatorStudent) else 1
        count = min(_MADE_UP_PER_ROW * len(features), _MADE_UP_ROWS // cost)
        made_up = perturb(features, encode(fit_table(features, task.names), features), count, task.seed)
        rows = replace(rows, x=rows.x[list(task.names)] if task.names else rows.x)
        rows = rows.with_unlabelled(task.as_champion_labels(made_up))
    probabilities = task.predict(ensemble, rows.x).soft.astype(np.float32)
    # The ensemble's probabilities already reflect any row and class weights.
    return replace(
        plain,
        training=replace(rows, x=encode(plain.encoder, rows.x), ensemble=probabilities, weights=1.0),
        validation=replace(plain.validation, ensemble=on_selection(ensemble).soft, weights=1.0),
    )
