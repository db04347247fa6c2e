"""What the first release wrote still opens."""

import json
import zipfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from churnflow import history, promote, retrain, rollback
from tests.helpers import QUICK, alias_of, customers

pytestmark = pytest.mark.usefixtures("ray_running")


@pytest.fixture
def old_store(store):
    """`shop` is an mlp and its successor. `fraud` is a pipeline from elsewhere and a guard over it."""
    zipfile.ZipFile(Path(__file__).with_name("format_1.zip")).extractall()
    for name, model in json.loads(Path("registry.json").read_text()).items():
        store.create_registered_model(name, model["tags"])
        for version, tags in model["versions"].items():
            folder = Path(f"{name}-{version}").resolve()
            moved = {"churnflow.baseline": f"{folder}-baseline"} if "churnflow.baseline" in tags else {}
            store.create_model_version(name, str(folder), tags=tags | moved)
        for alias, version in model["aliases"].items():
            store.set_registered_model_alias(name, alias, version)
    return store


def test_models_answer_as_they_did(old_store):
    table = pd.read_parquet("answers.parquet")
    request = table[["a", "b", "c", "visits", "plan"]]
    for name in ("shop-1", "shop-2", "fraud-1", "fraud-2"):
        model = mlflow.pyfunc.load_model(f"models:/{name.replace('-', '/')}")
        np.testing.assert_array_equal(model.predict(request), table[name])


def test_the_history_opens_and_rolls_back(old_store):
    assert [entry["action"] for entry in history("shop")["history"]] == ["first", "promote", "rollback", "promote"]
    assert [entry["action"] for entry in history("fraud")["history"]] == ["decision", "force"]
    assert [rollback(name).champion_version for name in ("shop", "fraud")] == [1, 1]


@pytest.mark.parametrize(("name", "file", "number"), [("shop", "rows.parquet", 2), ("fraud", "held.parquet", 1)])
def test_the_same_rows_give_the_recorded_figures(name, file, number, old_store):
    recorded = json.loads(old_store.get_model_version(name, "2").tags[f"churnflow.decision.{number:06d}"])["metrics"]
    rollback(name)
    found = promote(name, file, "left", candidate=2, dry_run=True).metrics
    for metric in ("rows", "wins", "losses", "baseline_churn"):
        assert found[metric] == pytest.approx(recorded[metric])


def test_an_mlp_is_retrained_on_its_own_split(old_store):
    more = pd.concat([pd.read_parquet("rows.parquet"), customers(3000, seed=4)])
    result = retrain("shop", more, "left", config=QUICK, method=["distillation", "warm_start"], refit=False)
    assert (result.candidate_version, result["left_out"]) == (3, 0)
    assert result.metrics["candidate_accuracy"] > 0.85
    assert promote("shop", more, "left", force="to go back from").metrics["rows"] == result.metrics["rows"]
    assert rollback("shop").champion_version == alias_of(old_store, "shop") == 2


def test_a_guard_is_guarded_again(old_store):
    held = customers(3000, seed=4)
    result = retrain("fraud", "rows.parquet", "left", holdout=held, method="guard", config={"experts": 1})
    assert result["winner"]["method"] == "guard"
    assert result.metrics["accuracy_change"] > 0
    # The old guard is inside, so the rows that it was chosen on still do not judge.
    assert 500 < promote("fraud", "held.parquet", "left", force="to go back from")["left_out"] < 700
    assert rollback("fraud").champion_version == 2


def test_a_sample_file_keeps_its_weights(old_store):
    rollback("shop")
    result = promote("shop", "sample.csv", "left", candidate=2, dry_run=True)
    drawn = pd.read_csv("sample.csv").set_index("churnflow_stratum_v1").churnflow_share
    assert result.metrics["churn"] == pytest.approx(drawn["disagree"].iloc[0])
