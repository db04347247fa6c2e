"""The ensemble's further members on a table: models whose errors differ from the student's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from churnflow.students import Student
from churnflow.students.estimators.recipes import BoostedTrees
from churnflow.students.task import Task
from churnflow.students.torch.recipes import Mlp
from churnflow.students.training_set import TrainingSet

_OF_A_KIND = 3
_RECENT_OF_A_KIND = 2
# A row's weight halves with each such fraction of the rows that is newer.
_HALF_LIFE = 1 / 8


class Helpers(NamedTuple):
    """`size` members of one kind."""

    name: str
    training_set: TrainingSet
    size: int


def helpers(task: Task, student: Student, class_weights: np.ndarray | None) -> Iterator[Helpers]:
    times = task.training.times
    for helper in (Mlp(), BoostedTrees()) if task.is_table else ():
        is_new_kind = helper.name != student.name
        if not is_new_kind and times is None:
            continue
        plain = TrainingSet.of(replace(task, champion=None), helper, class_weights)
        if is_new_kind:
            yield Helpers(helper.name, plain, _OF_A_KIND)
        if times is not None:
            recency = 2 ** (pd.Series(times).rank(pct=True).to_numpy() / _HALF_LIFE)
            recent = replace(plain.training, weights=plain.training.weights * recency / recency.mean())
            yield Helpers(f"recent {helper.name}", replace(plain, training=recent), _RECENT_OF_A_KIND)
