"""Small cohorts, trained in this process."""

from dataclasses import replace

import numpy as np

from churnflow.methods import Anchor, Baseline, Distillation, Focal
from churnflow.runtime.answers import Answers, softmax
from churnflow.runtime.nodes import Single
from churnflow.search.cohorts import CohortJob, Plan
from churnflow.search.task import Part, Task
from churnflow.students.torch.recipes import BiLstm, Mlp, ResNet20
from tests.helpers import PLACE, numbers, pictures, reviews

METHODS = Baseline(), Distillation(teacher_weight=0.6), Anchor(epsilon=0.6), Focal(), Distillation(teacher_weight=0.9)
PLANS = tuple(Plan(str(method), method, 0, seed=number % 2, required=True) for number, method in enumerate(METHODS))


def material(student, classes=3):
    table = numbers(1500, classes=classes)
    teacher = softmax(2 * np.eye(classes)[table.y] + np.random.default_rng(0).normal(size=(1500, classes)))
    answers = Answers(tuple(range(classes)), teacher.argmax(axis=1), teacher)
    parts = (
        Part(table[rows], table.y.to_numpy()[rows], answers.take(rows)) for rows in (slice(1100), slice(1100, None))
    )
    return Task(answers.classes, ("p", "q", "r"), *parts, seed=0).material(student, None)


def run(plans, given, **place):
    return CohortJob(tuple(plans)).run(replace(PLACE, fetch=lambda key: given, **place))


def with_champion(kind):
    """Easy rows of a table, images or text, for a student of that kind whose champion was trained on the CPU."""
    (x, y), texts, table = pictures(256), reviews(400), numbers(1000)
    student, rows, names = {
        "table": (Mlp(epochs=30), Part(table, 1 * (table.r > 0).to_numpy()), ("p", "q", "r")),
        "images": (ResNet20(width=8, epochs=8, batch_size=32), Part(x, 1 * (y == "down")), ()),
        "text": (
            BiLstm(vocabulary=100, length=8, epochs=12),
            Part(texts, 1 * (texts.label == "good").to_numpy()),
            ("text",),
        ),
    }[kind]
    first = Task((0, 1), names, rows, rows, 0).material(student, None)
    champion = Single((0, 1), first.encoder, run(PLANS[:1], first)[0].scorer)
    rows = replace(rows, champion=champion.answer(rows.features))
    return Task((0, 1), names, rows, rows, 1, champion).material(student, None)
