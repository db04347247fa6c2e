"""What the guard's expert learns from beyond the student's own material, and the rows on which it teaches."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from churnflow.data.columns import fit_table
from churnflow.data.perturbing import perturb
from churnflow.methods import Workshop
from churnflow.methods.expert import build_expert
from churnflow.search.cohorts import Material
from churnflow.search.task import Task, encode
from churnflow.students import Student
from churnflow.students.sklearn.recipes import BoostedTrees, EstimatorStudent
from churnflow.students.torch.recipes import Mlp

_OF_A_KIND = 3
_RECENT_OF_A_KIND = 2
_HALF_LIFE = 1 / 8
_PERTURBED_ROWS = 60_000


def helpers(task: Task, student: Student, class_weights: np.ndarray | None) -> Iterator[tuple[str, Material, int]]:
    """Models of a table whose errors differ from the student's: each kind's name, material and number."""
    for helper in (Mlp(), BoostedTrees()) if task.is_table else ():
        is_new_kind = helper.name != student.name
        if not is_new_kind and task.training.times is None:
            continue
        material = replace(task, champion=None).material(helper, class_weights)
        if is_new_kind:
            yield helper.name, material, _OF_A_KIND
        if task.training.times is not None:
            recency = 2 ** (pd.Series(task.training.times).rank(pct=True).to_numpy() / _HALF_LIFE)
            recent = replace(material, weights=material.weights * recency / recency.mean())
            yield f"recent {helper.name}", recent, _RECENT_OF_A_KIND


def taught_by_expert(task: Task, material: Material, workshop: Workshop) -> Material:
    """Training, unlabelled and made-up rows, each with the expert's opinion."""
    _, expert = build_expert(workshop, unbounded=True)
    more = [] if task.unlabelled is None else [task.taught(task.unlabelled)]
    if task.is_table:
        features = task.training.features[list(task.names)] if task.names else task.training.features
        # Boosting grows a tree per class, so its rows cost more as classes grow.
        most = _PERTURBED_ROWS // (1 + len(task.classes) // 5 * isinstance(material.student, EstimatorStudent))
        encoded = encode(fit_table(features, task.names), features)
        more.append(task.taught(perturb(features, encoded, min(4 * len(features), most), task.seed)))
    if more:
        material = task.with_more(material, more[0] if len(more) == 1 else more[0].extend(more[1]))
    opinions = np.concatenate([task.ask(expert, part.features).soft for part in (task.training, *more)])
    check = replace(material.check, expert=workshop.answers(expert).soft)
    # The expert's opinion already carries any class weights.
    return replace(material, rows=replace(material.rows, expert=opinions), check=check, weights=1.0, check_weights=1.0)
