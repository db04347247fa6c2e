"""`retrain` with no student option, on champions that churnflow did not train. Needs CHURNFLOW_DATA.

The champion sees 40% of the training file. The peer is the user's own plain refit on all of it. Both are
compared with the champion on test rows that neither `retrain` nor the refit was given.

usage: python benchmarks/own_recipes.py [SEED...]
"""

import os
import sys
import tempfile

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import tables
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import churnflow
from churnflow.search.cluster import ray_session


def boosted(seed):
    return mlflow.lightgbm, lightgbm.LGBMClassifier(random_state=seed, verbose=-1, n_jobs=1)


def pipeline(seed):
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")
    forest = RandomForestClassifier(50, min_samples_leaf=5, random_state=seed)
    return mlflow.sklearn, make_pipeline(make_column_transformer(text, remainder="passthrough"), forest)


def measure(name, recipe, seed):
    frame = tables.table(name, seed)[0].drop(columns="key").sample(frac=1, random_state=seed, ignore_index=True)
    x = frame.drop(columns="target")
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category")) if recipe is boosted else x
    training, holdout, test = np.split(np.arange(len(frame)), [int(0.6 * len(frame)), int(0.8 * len(frame))])
    flavor = recipe(seed)[0]
    champion, refit = (
        recipe(seed)[1].fit(x.iloc[rows], frame.target[rows])
        for rows in (training[: int(0.4 * len(training))], training)
    )
    model = f"{name}-{seed}"
    with mlflow.start_run():
        flavor.log_model(
            champion, name="model", registered_model_name=model, serialization_format="cloudpickle", pip_requirements=[]
        )
    mlflow.MlflowClient().set_registered_model_alias(model, "champion", "1")
    churnflow.retrain(model, frame.iloc[training], "target", holdout=frame.iloc[holdout], seed=seed)
    for who, new in {"plain refit": refit, "challenger": flavor.load_model(f"models:/{model}@challenger")}.items():
        found = churnflow.compare(frame.target[test], champion.predict(x.iloc[test]), new.predict(x.iloc[test])).metrics
        yield {"table": name, "who": who, **{key: found[key] for key in ("candidate_accuracy", "churn", "bad_churn")}}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ray_session():
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        cases = ("Adult", boosted), ("Bank", pipeline)
        table = pd.DataFrame(
            row for case in cases for seed in sys.argv[1:] or "01234" for row in measure(*case, int(seed))
        )
    print("| Table | | Accuracy | Churn | Bad churn |\n|---|---|--:|--:|--:|")
    for keys, row in table.groupby(["table", "who"], sort=False).mean().iterrows():
        print("|", " | ".join([*keys, *(f"{value:.2%}" for value in row)]), "|")
