"""The public tables, and champions for them, for the benchmarks of methods."""

import os
from pathlib import Path

import lightgbm
import mlflow.lightgbm
import numpy as np
import pandas as pd

from churnflow.data.dataset import load
from churnflow.data.splitting import split
from churnflow.flavors.saving import quiet_mlflow
from churnflow.models.annotating import annotate
from churnflow.models.card import Card
from churnflow.models.interface import first_interface
from churnflow.search.runners import InProcess
from churnflow.search.stages import train_plain
from churnflow.students.task import Task
from churnflow.students.training_set import TrainingSet
from churnflow.workflows import rows
from churnflow.workflows.request import Request

TABLES = {
    "News": ("online_news.parquet", "popular"),
    "Adult": ("adult.parquet", "income"),
    "Letter": ("letter.parquet", "lettr"),
    "Electricity": ("electricity.parquet", "class"),
    "Bank": ("bank-full.csv.gz", "y"),
    "MAGIC": ("magic.parquet", "class"),
    "Credit": ("credit.parquet", "default"),
    "Rain": ("rain.parquet", "rain"),
    "Mammography": ("mammography.parquet", "class"),
}


def read(name):
    """With its labels in the column `target`."""
    file, target = TABLES[name]
    frame = load(Path(os.environ["CHURNFLOW_DATA"], file)).table.drop(columns="duration", errors="ignore")
    return frame.rename(columns={target: "target"})


def table(name, seed):
    """The rows with a `key` column to split on, and whether that is a time. Equal rows share a key."""
    frame = read(name)
    if name == "Electricity":
        return frame.assign(key=np.arange(len(frame))), {"time": "key"}
    copies = pd.factorize(pd.util.hash_pandas_object(frame.drop(columns="target"), index=False))[0]
    return frame.assign(key=copies + seed * 10**7), {"id": "key"}


def with_categories(features):
    return features.astype({name: "category" for name in features if features[name].dtype.kind == "O"})


def booster(seed):
    """LightGBM's defaults. The floor on a leaf's weight keeps them from diverging on Letter's 26 classes."""
    return lightgbm.LGBMClassifier(random_state=seed, verbose=-1, n_jobs=1, min_child_weight=0.1)


def save_champion(kind, frame, keys, seed, folder, fraction=0.4):
    """An MLP or a LightGBM model on a fraction of the training rows: the oldest, or else random ones."""
    request = Request.of({"data": frame, "target": "target", **keys})
    first = rows.without_champion(request)
    recipe = rows.split_recipe(None, first.names, request.options, request.config)
    parts = split(first.data, recipe)
    order = parts.training if "time" in keys else np.random.default_rng(seed).permutation(parts.training)
    own = np.sort(order[: int(fraction * len(order))])
    if kind == "LightGBM":
        trees = booster(seed).fit(with_categories(frame[list(first.names)]).iloc[own], frame.target.iloc[own])
        with quiet_mlflow():
            mlflow.lightgbm.save_model(trees, folder, serialization_format="cloudpickle", pip_requirements=[])
        parts.lineage.save(folder)
        return
    # It stops early on rows of its own, not on the retrain's selection rows.
    fitting, stopping = np.split(own if "time" in keys else order[: len(own)], [int(0.85 * len(own))])
    task = Task(
        classes=first.classes,
        names=first.names,
        training=first.rows.take(fitting),
        selection=first.rows.take(stopping),
        seed=rows.seed_for(seed, 0),
    )
    node = train_plain(TrainingSet.of(task, first.student), InProcess(request.config))
    first.student.save(node, first_interface(frame, first.names, first.classes), folder)
    card = Card(classes=first.classes, split=recipe, inputs=first.names, student=first.student.recipe)
    annotate(folder, card, parts.lineage, {}, {})
