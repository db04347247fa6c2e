"""The peer of the speed benchmark: one Tune trial a student, a DataLoader, and the teacher in the loop.

It reuses actors, gives each one core, logs from the driver, and makes no report. It starts Ray
as churnflow does, which is quicker than the stock start and contacts no outside address.

usage: python benchmarks/usual_recipe.py study|champion|retrain ONLINE_NEWS.parquet
"""

import json
import sys
import tempfile

import mlflow
import numpy as np
import pandas as pd
import ray
import torch
from ray import tune
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from churnflow.search.cluster import ray_session

SHARES = 0.2, 0.4, 0.6, 0.8
STUDENTS = [
    {"share": 0.0},
    *({"share": share} for share in SHARES),
    *({"share": share, "epsilon": epsilon} for share in SHARES for epsilon in (0.6, 0.8, 1.0)),
]


def network(inputs):
    return nn.Sequential(nn.Linear(inputs, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 2))


def fit(x, y, seed, teacher=None, share=0.0, epsilon=None):
    torch.manual_seed(seed)
    model = network(x.shape[1])
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    for _ in range(5):
        for rows, labels in DataLoader(TensorDataset(x, y), batch_size=64, shuffle=True):
            targets = one_hot = nn.functional.one_hot(labels, 2).float()
            if share:
                with torch.no_grad():
                    taught = teacher(rows).softmax(dim=1)
                targets = share * taught + (1 - share) * one_hot
                if epsilon is not None:
                    right = (taught.argmax(dim=1) == labels)[:, None]
                    targets = torch.where(right, targets, epsilon * ((1 - share) * one_hot + share / 2))
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(rows), targets).backward()
            optimizer.step()
    return model


def tensors(x, y, rows):
    return torch.tensor(x[rows]), torch.tensor(y[rows])


def figures(model, teacher, x, y):
    with torch.no_grad():
        old, new = teacher(x).argmax(dim=1), model(x).argmax(dim=1)
    rates = {"accuracy": new == y, "churn": old != new, "bad_churn": (old == y) & (new != y)}
    return {name: hits.float().mean().item() for name, hits in rates.items()}


def trial(config, x, y, splits, teachers):
    torch.set_num_threads(1)
    split, (training, test) = config["split"], splits[config["split"]]
    model = fit(*tensors(x, y, training), 1000 + split, teachers[split], **STUDENTS[config["student"]])
    weights = {name: value.tolist() for name, value in model.state_dict().items()}
    tune.report(figures(model, teachers[split], *tensors(x, y, test)) | {"weights": json.dumps(weights)})


def search(x, y, splits, teachers):
    space = {"split": tune.grid_search(range(len(splits))), "student": tune.grid_search(range(len(STUDENTS)))}
    with tempfile.TemporaryDirectory() as storage:
        results = tune.Tuner(
            tune.with_parameters(trial, x=x, y=y, splits=splits, teachers=teachers),
            param_space=space,
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
        table = pd.DataFrame(result.metrics | result.config for result in results)
    for student, rows in table.groupby("student"):
        with mlflow.start_run(nested=True):
            mlflow.log_params(STUDENTS[student])
            mlflow.log_metrics(rows[["accuracy", "churn", "bad_churn"]].mean().to_dict())
    return table


def main(job, file):
    frame = pd.read_parquet(file)
    y, x = frame.pop("popular").to_numpy("int64"), ((frame - frame.mean()) / frame.std()).to_numpy("float32")
    orders = [np.random.default_rng(seed).permutation(len(y)) for seed in range(10)]
    if job == "champion":
        with mlflow.start_run():
            model = fit(*tensors(x, y, orders[0][:11_000]), 0)
            mlflow.pytorch.log_model(
                model, registered_model_name="usual", serialization_format="pickle", pip_requirements=[]
            )
        return mlflow.MlflowClient().set_registered_model_alias("usual", "champion", "1")
    with ray_session(), mlflow.start_run():
        if job == "study":
            teachers = ray.get(
                [ray.remote(fit).remote(*tensors(x, y, order[:15_000]), n) for n, order in enumerate(orders)]
            )
            table = search(x, y, [(order[:20_000], order[20_000:29_644]) for order in orders], teachers)
            accuracy = table.accuracy.mean()
        else:
            training, selection, gate = np.split(orders[0], [int(0.7 * len(y)), int(0.85 * len(y))])
            teacher = mlflow.pytorch.load_model("models:/usual@champion")
            table = search(x, y, [(training, selection)], [teacher])
            best = table[table.accuracy >= table.accuracy[table.student == 0].item()].nsmallest(1, "bad_churn")
            model = network(x.shape[1])
            model.load_state_dict(
                {name: torch.tensor(value) for name, value in json.loads(best.weights.item()).items()}
            )
            mlflow.pytorch.log_model(
                model, registered_model_name="usual", serialization_format="pickle", pip_requirements=[]
            )
            mlflow.log_metrics(judged := figures(model, teacher, *tensors(x, y, gate)))
            accuracy = judged["accuracy"]
    return print(json.dumps({"accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
