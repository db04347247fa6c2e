"""Writes format_1.zip, a small store of made-up rows. It was run once, with commit 159eafc as `churnflow`.

usage: python -m tests.formats.write_format_1 ARCHIVE
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import mlflow
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import churnflow
from tests.helpers import QUICK, customers


def make_history(client, out):
    old, held = customers(6000), customers(1200, seed=1)
    old.to_parquet(out / "rows.parquet")
    held.to_parquet(out / "held.parquet")

    churnflow.train("shop", old[:150], "left", id="customer", config=QUICK)
    churnflow.retrain("shop", old, "left", config=QUICK, promote=True)
    churnflow.rollback("shop", reason="Latency rose.")
    churnflow.promote("shop", held, "left", candidate=2)

    features = old.drop(columns=["customer", "left"])
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["plan"]), remainder=SimpleImputer())
    outside = make_pipeline(columns, LogisticRegression()).fit(features[:200], old.left[:200])
    mlflow.sklearn.save_model(outside, "outside", serialization_format="cloudpickle", pip_requirements=[])
    client.create_registered_model("fraud")
    client.create_model_version("fraud", os.path.abspath("outside"))
    client.set_registered_model_alias("fraud", "champion", "1")
    config = {"experts": 2}
    churnflow.retrain("fraud", old, "left", holdout=held, method="guard", config=config)
    churnflow.promote("fraud", held, "left", force="The baseline is too weak to go by.")

    both = {"champion": "models:/shop/1", "candidate": "models:/shop/2"}
    churnflow.sample(customers(5000, seed=2), "disagreement", 200, out / "sample.csv", **both)


def export(client, out):
    """The registry as JSON, each version's files, and what each version answers."""
    registry, request, answers = {}, customers(200, seed=3).drop(columns=["customer", "left"]), {}
    for model in client.search_registered_models():
        versions = {}
        for found in client.search_model_versions(f"name = '{model.name}'"):
            version, folder = client.get_model_version(model.name, found.version), out / f"{model.name}-{found.version}"
            shutil.copytree(mlflow.artifacts.download_artifacts(version.source), folder)
            if baseline := version.tags.get("churnflow.baseline"):
                shutil.copytree(mlflow.artifacts.download_artifacts(baseline), f"{folder}-baseline")
            versions[int(found.version)] = version.tags
            answers[folder.name] = mlflow.pyfunc.load_model(version.source).predict(request)
        registry[model.name] = {"tags": model.tags, "aliases": model.aliases, "versions": versions}
    (out / "registry.json").write_text(json.dumps(registry, indent=1, sort_keys=True))
    pd.concat([request, pd.DataFrame(answers)], axis=1).to_parquet(out / "answers.parquet")


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["LOGNAME"] = "churnflow"
        mlflow.set_tracking_uri(f"sqlite:///{scratch}/mlflow.db")
        (out := Path(scratch, "out")).mkdir()
        make_history(mlflow.MlflowClient(), out)
        export(mlflow.MlflowClient(), out)
        for cache in list(out.rglob("__pycache__")):
            shutil.rmtree(cache)
        for file in [out / "registry.json", *out.rglob("MLmodel")]:
            file.write_text(file.read_text().replace(scratch, "STORE"))
        shutil.make_archive(str(archive.with_suffix("")), "zip", out)
