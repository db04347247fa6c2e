"""Setting a search up, and refusing what can be refused before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from churnflow.errors import InputError, listing
from churnflow.runtime.values import positions
from churnflow.search.config import Config
from churnflow.search.every_row import require_room, untaught_set
from churnflow.search.selection import Selector
from churnflow.search.space import Space, default_spaces
from churnflow.students import Student
from churnflow.students.estimators.recipes import EstimatorStudent
from churnflow.students.task import Task
from churnflow.students.training_set import TrainingSet

# The names of the student's own training sets.
PLAIN, WITH_UNLABELLED, DISTILLED = "plain", "with unlabelled rows", "distilled"
EVERY_ROW = "every row"


@dataclass(frozen=True, kw_only=True)
class Search:
    """What to train and how to choose. The stages read it and never change it."""

    task: Task
    student: Student
    spaces: Sequence[Space]
    config: Config
    selector: Selector
    class_weights: np.ndarray | None
    sets: Mapping[str, TrainingSet]

    @cached_property
    def screened(self) -> list[Space]:
        """The default methods that must show promise in one fold before their whole grid trains in all."""
        if len(self.task.each_fold) < (1 if self.task.every_row else 2) or self.config.search != "grid":
            return []
        trains = (space for space in self.spaces if space.kind.trains and not space.kind.learns_from_ensemble)
        return [space for space in trains if space.has_choices and not space.asked]


def plan_search(task: Task, student: Student, spaces: Sequence[Space], config: Config, selector: Selector) -> Search:
    weights = class_weights(task, student, config)
    plain = TrainingSet.of(task, student, weights)
    if isinstance(student, EstimatorStudent) and config.helpers and task.is_table:
        spaces = [space for space in spaces if space.asked or not space.kind.holds_students]
    if student.default_methods and not any(space.asked for space in spaces):
        spaces = default_spaces(student.default_methods)
    sets = {PLAIN: plain} if task.unlabelled is None else {PLAIN: plain, WITH_UNLABELLED: plain.with_unlabelled(task)}
    if task.every_row:
        require_room(task.every_row.rows, plain.encoder, student.name)
        sets[EVERY_ROW] = untaught_set(task, plain, weights)
    return Search(
        task=task,
        student=student,
        spaces=[space for space in spaces if _applies(space, plain, selector.single_model)],
        config=config,
        selector=selector,
        class_weights=weights,
        sets=sets,
    )


def class_weights(task: Task, student: Student, config: Config) -> np.ndarray | None:
    """The user's, or else those of the student's own recipe."""
    labels = (task.every_row.rows if task.every_row else task.training).labels
    classes, given = task.classes, config.class_weights
    if given is None:
        return student.class_weights(labels, classes)
    if given == "balanced":
        return len(labels) / len(classes) / np.bincount(labels, minlength=len(classes)).clip(min=1)
    if (positions(given, classes) < 0).any():
        raise InputError(f"class_weights names {listing(given)}; the classes are {listing(classes)}.")
    return np.append(list(given.values()), 1.0)[positions(classes, given)]


def _applies(space: Space, data: TrainingSet, single_model: bool) -> bool:
    """A default method that cannot run is left out, and one that the user named is an error."""
    kind, problem = space.kind, None
    if missing := kind.needs - data.student.supports:
        problem = f"it needs {' and '.join(sorted(missing))}, which the student {data.student.name!r} lacks"
    elif kind.needs & {"warm_start", "merging"} and data.start is None:
        problem = "the champion's weights do not fit this student"
    if problem and space.asked:
        raise InputError(f"The method {kind.name!r} cannot run: {problem}.")
    if problem or space.asked or not kind.learns_from_ensemble:
        return not problem
    # Where boosters can be merged, one student gives what would otherwise take one for each share of the champion.
    can_merge = "merging" in data.student.supports and data.start is not None
    return single_model and (not can_merge or "merging" in kind.needs)
