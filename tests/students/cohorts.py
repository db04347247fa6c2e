"""Small cohorts, trained in this process."""

from dataclasses import replace

import numpy as np
import torch

from churnflow.methods import Anchor, Baseline, Distillation, Focal, Rows
from churnflow.runtime.nodes import Single
from churnflow.runtime.predictions import softmax
from churnflow.search.cohorts import CohortJob, StudentSpec, WorkerContext, make_cohort
from churnflow.students import Cohort, Pupil
from churnflow.students.task import Task
from churnflow.students.torch.batches import Batches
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


def image_rows(mixed_precision=False):
    return ResNet20(augment=False, mixed_precision=mixed_precision), pictures(32)[0]


def text_rows(units=16, embedding=5, length=7):
    """Their number fills no whole tile of the kernel. Some are padded, and the first is empty."""
    random = np.random.default_rng(0)
    x = random.integers(1, 30, (19, length)) * (np.arange(length)[::-1] < np.arange(19)[:, None])
    return BiLstm(vocabulary=30, units=units, embedding=embedding, mixed_precision=False), x.astype(np.int32)


def one_step(kind, recipe, x, live, device="cpu"):
    """Two students' gradients, and their logits, which show the running statistics. A third has diverged."""
    random = np.random.default_rng(0)
    rows = Rows(random.integers(2, size=len(x)), softmax(random.normal(size=(len(x), 2))), x=x)
    pupils = [Pupil(method.lesson(rows), seed=seed) for seed, method in enumerate((Focal(), *METHODS[:2]))]
    cohort = Cohort(pupils=pupils, classes=(0, 1), training=rows, validation=rows, device=device)
    networks, batches = kind(recipe, cohort), Batches(recipe, cohort)
    for layer in (layer for module in networks.all for layer in module.modules()):
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    weights = networks.initial(pupils)[live]
    weights[2:] = np.nan
    networks.bind(weights, gradient := torch.zeros_like(weights), live)
    batches.serve(live)
    networks.descend(next(batches.epoch(0)), 0)
    return gradient[:2].cpu(), networks.evaluate(torch.tensor(x))[:2]
