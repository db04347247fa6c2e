"""Small cohorts, trained in this process."""

from dataclasses import replace

import numpy as np

from churnflow.methods import Anchor, Baseline, Distillation, Focal, Rows
from churnflow.runtime.nodes import Single
from churnflow.runtime.predictions import softmax
from churnflow.search.cohorts import CohortJob, StudentSpec, WorkerContext, make_cohort
from churnflow.students.task import Task
from churnflow.students.torch.recipes import BiLstm, Mlp, ResNet20
from churnflow.students.training_set import TrainingSet
from tests.helpers import numbers, pictures, reviews


def spec(method, seed=0, **others):
    return StudentSpec(name=str(method), method=method, training_set="rows", seed=seed, **others)


METHODS = Baseline(), Distillation(teacher_weight=0.6), Anchor(epsilon=0.6), Focal(), Distillation(teacher_weight=0.9)
SPECS = tuple(spec(method, number % 2, role="baseline") for number, method in enumerate(METHODS))


def training_set(student, classes=3):
    table = numbers(1500, classes=classes)
    teacher = softmax(2 * np.eye(classes)[table.y] + np.random.default_rng(0).normal(size=(1500, classes)))
    rows = Rows(table.y.to_numpy(), teacher.astype(np.float32), x=table)
    parts = {"training": rows.take(slice(1100)), "selection": rows.take(slice(1100, None))}
    return TrainingSet.of(Task(classes=tuple(range(classes)), names=("p", "q", "r"), seed=0, **parts), student)


def cohort_of(specs, given):
    return make_cohort(specs, given, WorkerContext())


def run(specs, given, deadline=None, **worker):
    return CohortJob(tuple(specs), deadline).run(WorkerContext(fetch=lambda name: given, **worker))


def taught(student, x, labels, names=()):
    """The training set of a student whose champion is of the same recipe, and that champion."""
    rows = Rows.without_teacher(labels, 2, x=x)
    task = Task(classes=(0, 1), names=names, training=rows, selection=rows, seed=0)
    first = TrainingSet.of(task, student)
    champion = Single((0, 1), first.encoder, run(SPECS[:1], first)[0].scorer)
    rows = replace(rows, teacher=champion.predict(x).soft)
    return TrainingSet.of(replace(task, training=rows, selection=rows, seed=1, champion=champion), student), champion


def with_champion(kind):
    """Easy rows of a table, images or text, for a student of that kind whose champion was trained on the CPU."""
    (x, y), texts, table = pictures(256), reviews(400), numbers(1000)
    arguments = {
        "table": (Mlp(epochs=30), table, 1 * (table.r > 0).to_numpy(), ("p", "q", "r")),
        "images": (ResNet20(width=8, epochs=8, batch_size=32), x, 1 * (y == "down")),
        "text": (BiLstm(vocabulary=100, length=8, epochs=12), texts, 1 * (texts.label == "good").to_numpy(), ("text",)),
    }
    return taught(*arguments[kind])[0]
