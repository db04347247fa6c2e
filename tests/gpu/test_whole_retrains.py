"""A whole retrain of each kind, on a GPU if there is one."""

import mlflow
import numpy as np
import pytest
import torch

from churnflow import retrain, train
from churnflow.search.devices import gpu_problem
from tests.helpers import customers, numbers, pictures, register, reviews

pytestmark = [pytest.mark.usefixtures("ray_running"), pytest.mark.slow]
DEVICE = "CPU" if gpu_problem() else "GPU"
METHODS = {"distillation": {"teacher_weight": [0.2, 0.5]}, "focal": {"strength": 0.01}, "guard": None}


def rows_of(kind):
    """The features, the labels and the student's settings."""
    if kind == "images":
        return *pictures(600), {"width": 4, "epochs": 6, "batch_size": 32}
    if kind == "text":
        table = reviews(2000)
        return table[["text"]], table.label, {"vocabulary": 100, "length": 8, "units": 8, "learning_rate": 0.02}
    table = customers(6000)
    return table.drop(columns=["customer", "left"]), table.left, {"hidden": [32], "epochs": 30}


@pytest.mark.parametrize("kind", ["table", "images", "text"])
def test_the_challenger_learns_and_answers_as_it_was_judged(kind, store, caplog):
    x, y, student = rows_of(kind)
    train("m", (x[:100], y[:100]), config={"student": student | {"epochs": 1}})
    result = retrain("m", (x, y), config={"student": student, "methods": METHODS, "experts": 2})
    told = caplog.text
    assert f"models on {DEVICE}" in told
    assert "Left out" not in told
    assert result.metrics["candidate_accuracy"] > 0.8
    served = np.mean(mlflow.pyfunc.load_model("models:/m@challenger").predict(x) == y)
    assert served == pytest.approx(result.metrics["candidate_accuracy"], abs=0.06)


def test_a_pytorch_challenger_loads_as_production_loads_it(store):
    (x, y), held = ((part[["p", "q", "r"]].to_numpy("float32"), part.y) for part in map(numbers, (2000, 1000), (0, 1)))
    register("m", mlflow.pytorch, torch.nn.Linear(3, 2).eval(), "champion", input_example=x[:4])
    retrain("m", (x, y), holdout=held, config={"student": {"epochs": 20}, "methods": ["distillation"]})
    with pytest.MonkeyPatch.context() as host:
        host.setattr(torch.cuda, "is_available", lambda: True)
        served = mlflow.pyfunc.load_model("models:/m@challenger")
    assert np.mean(served.predict(x).argmax(axis=1) == y) > 0.7
