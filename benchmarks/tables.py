"""The public tables, and a retrain of them that runs in this process, for the benchmarks of methods.

It is `churnflow retrain` up to the choice of a winner, without Ray and the registry.
"""

import os
from pathlib import Path

import lightgbm
import mlflow.lightgbm
import numpy as np
import pandas as pd
from churnflow.models.export import annotate, quiet_mlflow
from churnflow.search.search import Search
from churnflow.search.task import Task

from churnflow.data.dataset import classes_of, load
from churnflow.data.splitting import SplitRecipe, split
from churnflow.evaluator.options import Options
from churnflow.models import loading
from churnflow.models.card import Card
from churnflow.models.interface import first_interface
from churnflow.promotion.policy import Policy
from churnflow.search.cohorts import WorkerContext
from churnflow.search.config import Config
from churnflow.search.runners import Here, train_plain
from churnflow.search.space import spaces
from churnflow.students.choosing import choose
from churnflow.workflows import rows
from churnflow.workflows.preparation import Sources, prepare

TABLES = {
    "News": ("online_news.parquet", "popular"),
    "Adult": ("adult.parquet", "income"),
    "Letter": ("letter.parquet", "lettr"),
    "Electricity": ("electricity.parquet", "class"),
    "Bank": ("bank-full.csv.gz", "y"),
}
PLACE = WorkerContext("cpu", lambda done, state: None, None, lambda key: None)


def table(name, seed):
    """The rows with a `key` column to split on, and whether that is a time. Equal rows share a key."""
    file, target = TABLES[name]
    frame = load(Path(os.environ["CHURNFLOW_DATA"], file)).table.drop(columns="duration", errors="ignore")
    frame = frame.rename(columns={target: "target"})
    if name == "Electricity":
        return frame.assign(key=np.arange(len(frame))), {"time": "key"}
    copies = pd.factorize(pd.util.hash_pandas_object(frame.drop(columns="target"), index=False))[0]
    return frame.assign(key=copies + seed * 10**7), {"id": "key"}


def save_champion(kind, frame, keys, seed, folder, share=0.4):
    """An MLP or a LightGBM model on the first `share` of the training rows: the oldest, or else random ones."""
    data, config = Options(**keys).read(frame, "target"), Config()
    classes, names = classes_of(data.labels), data.feature_names
    recipe = SplitRecipe(features=names, **keys)
    parts = split(data, recipe)
    order = parts.training if "time" in keys else np.random.default_rng(seed).permutation(parts.training)
    own = np.sort(order[: int(share * len(order))])
    if kind == "LightGBM":
        features = frame[list(names)].astype({name: "category" for name in names if frame[name].dtype.kind == "O"})
        trees = lightgbm.LGBMClassifier(random_state=seed, verbose=-1, n_jobs=1, min_child_weight=0.1)
        with quiet_mlflow():
            trees.fit(features.iloc[own], frame.target.iloc[own])
            mlflow.lightgbm.save_model(trees, folder, serialization_format="cloudpickle", pip_requirements=[])
        parts.lineage.save(folder)
        return
    # It stops early on rows of its own, not on the retrain's selection rows.
    fitting, stopping = np.split(own if "time" in keys else order[: len(own)], [int(0.85 * len(own))])
    labels = rows.class_numbers(data, classes)
    first = (rows.part(data, part, labels, config) for part in (fitting, stopping))
    task = Task(classes, names, *first, rows.seed_for(seed, 0))
    student = choose({}, task.training.features, names, len(classes))
    student.save(train_plain(task.material(student, None), PLACE), first_interface(frame, names, classes), folder)
    annotate(folder, Card(classes=classes, split=recipe, inputs=names, student=student.recipe), parts.lineage)


def search(folder, frame, keys, seed, methods=(), single_model=True, **settings):
    """The prepared rows, the search, and its candidates. With `single_model` every method trains."""
    config = Config(**settings)
    given = Sources(frame, "target", None, None, None)
    prepared = prepare(loading.load(folder, "champion"), given, Options(**keys), config, seed, pyfunc_only=True)
    task = prepared.task
    student = choose(config.student, task.training.features, task.names, len(task.classes), prepared.champion)
    found = Search(
        task, student, spaces(config, methods), config, prepared.selector(Policy(), config, None), single_model
    )
    return prepared, found, found.run(Here(config, PLACE))
