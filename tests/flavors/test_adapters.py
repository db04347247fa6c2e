"""Every kind of champion is read from CSV and Parquet, retrained, and comes back as its owner would expect."""

from importlib.metadata import entry_points

import mlflow
import numpy as np
import pytest

from churnflow import retrain
from churnflow.flavors.estimators import as_skops
from churnflow.runtime.formats import tabulate
from tests.flavors.champions import CHAMPIONS, labelled
from tests.helpers import register

pytestmark = pytest.mark.usefixtures("ray_running")
# Test rows and the seeds of a refit move its accuracy by about a point.
NOISE = 0.02
QUICK = "lightgbm, integer codes", "xgboost forest", "catboost"
FILE_SETTINGS = "serialization_format", "model_format", "save_format", "model_class", "model_type"


def registered(champion, name, table):
    model, settings = champion.trained(table), champion.saved_with(table)
    if settings.get("serialization_format") == "skops":
        settings |= {"skops_trusted_types": as_skops(model)[1]}
    register(name, champion.flavor, model, "champion", **settings)


def served(champion, uri, table):
    model = champion.flavor.load_model(uri) if champion.native else mlflow.pyfunc.load_model(uri)
    return model.predict(champion.request(table[champion.columns]))


def form_of(output):
    table = tabulate(output)
    return type(output), np.ndim(output), list(table), [kind.kind for kind in table.dtypes], type(table.iloc[0, -1])


def test_the_table_covers_every_adapter_that_reads_a_table():
    saved = {champion.flavor.__name__.rpartition(".")[2] for champion in CHAMPIONS.values()}
    assert {point.name for point in entry_points(group="churnflow.flavors")} - saved == {"python_model", "transformers"}
    assert "pyfunc" in saved


# From CSV the winner must be one model. From Parquet it is a guard wherever the flavor can hold one.
@pytest.mark.parametrize("file", ["rows.csv", pytest.param("rows.parquet", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in CHAMPIONS]
)
def test_the_challenger_matches_the_owners_refit_and_stands_in(name, file, store):
    champion, is_single = CHAMPIONS[name], file == "rows.csv"
    table, test = labelled(8000, 1, champion.columns), labelled(5000, 2, champion.columns)
    table.to_csv(file, index=False) if is_single else table.to_parquet(file)
    registered(champion, "m", table[:400])
    registered(champion, "refit", table)

    options = dict(champion.options)
    config = {"experts": 2, "helpers": False, "methods": {"distillation": {"teacher_weight": 0.2}}} | options.pop(
        "config", {}
    )
    options |= {"single_model": True} if is_single else {"method": "guard"}
    result = retrain("m", file, "y", trained_on=table[:400], config=config, **options)
    assert {finding.rule: finding.result for finding in result.decision.findings}["Drop-in"] == "pass", result.decision

    old, new, refit = (served(champion, f"models:/{uri}", test) for uri in ("m/1", "m/2", "refit/1"))
    accuracy = {
        who: np.mean(champion.labels(output) == test.y)
        for who, output in {"old": old, "new": new, "refit": refit}.items()
    }
    assert accuracy["old"] > 0.6
    assert accuracy["new"] > max(accuracy["refit"] - NOISE, accuracy["old"] - NOISE / 4)
    assert result.metrics["champion_accuracy"] == pytest.approx(accuracy["old"], abs=0.04)
    assert result.metrics["candidate_accuracy"] == pytest.approx(accuracy["new"], abs=0.04)
    assert form_of(new) == form_of(old)

    before, after = (mlflow.models.Model.load(f"models:/m/{version}") for version in (1, 2))
    assert (before.metadata or {}).items() <= after.metadata.items()
    assert after.signature == before.signature or after.signature.inputs == before.signature.inputs
    if champion.flavor.FLAVOR_NAME == "python_function":
        scores = mlflow.pyfunc.load_model("models:/m/2").unwrap_python_model().predict_proba(test[champion.columns])
        assert np.mean((scores[:, 1] > 0.5) == (test.y == "yes")) == pytest.approx(accuracy["new"], abs=0.005)
        assert result.metrics["champion_roc_auc"] > 0.85
    elif not options.get("pyfunc_only"):
        flavor = champion.flavor.FLAVOR_NAME
        for setting in FILE_SETTINGS:
            assert after.flavors[flavor].get(setting) == before.flavors[flavor].get(setting)
        if is_single:
            kept = [champion.keeps(champion.flavor.load_model(f"models:/m/{version}")) for version in (1, 2)]
            assert kept[0] == kept[1]
