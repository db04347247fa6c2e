"""On a large table the search trains on a sample. The baseline, and in the end the winner, get every row."""

from dataclasses import replace

import numpy as np

from churnflow.limits import require_memory
from churnflow.methods import Rows
from churnflow.runtime.encoders import Encoder
from churnflow.runtime.values import take
from churnflow.students.task import Task
from churnflow.students.training_set import TrainingSet, encode, weighted

# A library makes about two copies of its own.
_COPIES = 3
_MEASURED_ROWS = 10_000


def untaught_set(task: Task, like: TrainingSet, class_weights: np.ndarray | None) -> TrainingSet:
    """For the baseline, which needs no answers from the champion. `like` is the sample's."""
    assert task.every_row is not None
    rows, folds = task.every_row
    return replace(like, training=weighted(rows, class_weights), folds=folds, is_encoded=False)


def taught_set(task: Task, untaught: TrainingSet, *, with_unlabelled: bool) -> TrainingSet:
    """The champion is asked about every row only if the winner learns from it."""
    assert task.champion is not None
    found = task.predict(task.champion, untaught.training.x)
    rows = replace(untaught.training, teacher=found.soft.astype(np.float32, copy=False), served=found.labels)
    taught = replace(untaught, training=rows)
    return taught.with_unlabelled(replace(task, training=rows)) if with_unlabelled else taught


def require_room(rows: Rows, encoder: Encoder, student: str) -> None:
    """Students hold all their rows in memory, encoded, and a target for each row and class."""
    some = encode(encoder, take(rows.x, slice(_MEASURED_ROWS)))
    size = some.memory_usage().sum() if hasattr(some, "memory_usage") else getattr(some, "nbytes", 0)
    per_row = _COPIES * (size / min(len(rows), _MEASURED_ROWS) + 4 * rows.teacher.shape[1])
    require_memory(per_row * len(rows), f"To train on all {len(rows):,} rows, the student {student!r} needs")
