import json

import mlflow
import numpy as np
import pandas as pd
import pytest

from churnflow import InputError, Policy, promote, retrain, study, train
from churnflow.data.dataset import load
from churnflow.data.lineage import Lineage
from churnflow.data.recognition import TRAINING
from churnflow.models import loading
from churnflow.runtime import restore
from tests.helpers import QUICK, alias_of, customers, numbers

pytestmark = pytest.mark.usefixtures("ray_running")
TABLE = customers(8000)


@pytest.fixture
def champion(store):
    train("shop", TABLE[:400], "left", config=QUICK)
    return store


def children(client, run_id):
    experiment = client.get_run(run_id).info.experiment_id
    return {
        run.info.run_name: run for run in client.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{run_id}'")
    }


def test_the_default_search_registers_a_challenger_and_judges_it(champion):
    TABLE.assign(extra=1).sample(frac=1, random_state=0).to_csv("later.csv", index=False)
    result = retrain("shop", "later.csv", "left", config={"student": QUICK["student"]}, slice="plan")
    assert (result.verdict, result.promoted, result["left_out"]) == ("promote", False, 340)
    assert (alias_of(champion, "shop"), alias_of(champion, "shop", "challenger")) == (1, 2)
    assert result.metrics["bad_churn"] < result.metrics["baseline_bad_churn"]
    assert result.metrics["accuracy_change_lower"] > 0

    runs = children(champion, result.run_id)
    methods = {run.data.params["method"] for run in runs.values()}
    assert {"baseline", "distillation", "anchor", "label_smoothing", "focal", "warm_start", "ensemble"} <= methods
    assert runs["distillation teacher_weight=0.6"].data.metrics["churn"] < runs["baseline"].data.metrics["churn"]
    files = {file.path for file in champion.list_artifacts(result.run_id)}
    assert {"accuracy_vs_churn.png", "churn_report.html", "decision.json", "candidates.json", "by_slice.json"} <= files
    assert mlflow.artifacts.load_dict(f"runs:/{result.run_id}/decision.json")["verdict"] == "promote"

    old, new = (mlflow.pyfunc.load_model(f"models:/shop/{version}") for version in (1, 2))
    request = TABLE[:50].drop(columns=["left", "customer"]).assign(visits=[np.nan, *range(49)], plan="unseen")
    assert old.metadata.signature == new.metadata.signature
    assert set(new.predict(request)) == set(old.predict(request.iloc[:, ::-1])) == {"yes", "no"}

    # The whole file again: only the new rows count, by the rehearsals of the challenger and its baseline.
    later = promote("shop", TABLE, "left")
    assert (later.promoted, later.decision.attempt) == (True, 1)
    assert later["left_out"] == 8000 - result.metrics["rows"]
    assert later.metrics == pytest.approx(result.metrics, abs=1e-5)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_winner_however_cohorts_are_laid_out(champion):
    config = QUICK | {"methods": {"distillation": None, "anchor": None}}
    first, second = (retrain("shop", TABLE, "left", config=config | {"cohort_size": size}, seed=3) for size in (1, 10))
    assert (first["winner"], first.metrics) == (second["winner"], second.metrics)
    assert second.decision.attempt == 2


@pytest.mark.slow
def test_a_budget_of_bad_churn(champion):
    within = retrain("shop", customers(30_000), "left", config=QUICK, method="guard", max_bad_churn="1%", promote=True)
    candidates = mlflow.load_table("candidates.json", run_ids=[within.run_id])
    assert candidates[candidates.picked].bad_churn.item() < 0.01 < candidates.bad_churn.max()
    assert (within.verdict, alias_of(champion, "shop")) == ("promote", 2), within.decision.summary
    none = retrain("shop", TABLE, "left", config=QUICK, max_bad_churn=0, promote=True)
    assert any("fits within 0.00% bad churn" in note for note in none.notes)
    assert (none.verdict, alias_of(champion, "shop")) == ("reject", 2)


@pytest.mark.slow
def test_guards_of_guards_stay_within_the_limit_and_remember_their_rows(champion):
    config = QUICK | {"max_models": 4, "experts": 2, "helpers": False}
    for rows in (1500, 4000, 8000):
        result = retrain("shop", TABLE[:rows], "left", config=config, method="guard")
        promote("shop", TABLE, "left", force="to make a chain")
    loaded = loading.load("models:/shop@champion", "champion")
    assert result["winner"]["method"] == "guard"
    assert 1 < len(restore(loaded.raw.archive)[0].members) <= 4
    assert (
        np.sum(Lineage.read(loaded.folder).find(load(TABLE, "left"))[0].parts == TRAINING)
        == result["split"]["training"]
    )
    served = loaded.raw.predict_proba(TABLE)
    np.testing.assert_array_equal(loaded.raw.classes_[served.argmax(axis=1)], loaded.pyfunc.predict(TABLE))


def test_in_time_order_the_ensemble_follows_the_recent_rows(store):
    # The rule turns over at row 3,200, so most of the 4,200 training rows teach the old one.
    table = numbers(6000).assign(day=range(6000))
    table["y"] = np.where(table.day < 3200, table.r > 0, table.r < 0) * 1
    train("m", table[:1000], "y", time="day", config=QUICK)
    metrics = retrain("m", table, "y", config=QUICK | {"experts": 1, "gain_share": 1}, method="guard").metrics
    assert metrics["baseline_accuracy"] < 0.2
    assert metrics["candidate_accuracy"] > 0.8


@pytest.mark.slow
def test_single_model_with_unlabelled_rows(champion):
    unlabelled = customers(2000, seed=5).drop(columns="left")
    config = QUICK | {
        "experts": 2,
        "methods": {"guard": None, "distilled_guard": {"champion_share": [0, 0.3], "bonus": 0}},
    }
    result = retrain("shop", TABLE[:4000], "left", config=config, unlabelled=unlabelled, single_model=True)
    assert result["winner"]["method"] == "distilled_guard"
    assert {entry["role"]: entry["models"] for entry in result["serving"]}["winner"] == 1
    assert any(note.startswith("Without --single-model") for note in result.notes)


@pytest.mark.parametrize("search", ["random", "optuna"])
@pytest.mark.slow
def test_search_beyond_a_grid(search, champion):
    methods = {
        "distillation": {"teacher_weight": {"min": 0.1, "max": 0.7}},
        "label_smoothing": {"k": {"min": 2, "max": 50, "log": True}},
    }
    result = retrain("shop", TABLE[:2000], "left", config=QUICK | {"search": search, "samples": 6, "methods": methods})
    params = [run.data.params for run in children(champion, result.run_id).values()]
    weights = {float(tried["teacher_weight"]) for tried in params if tried["method"] == "distillation"}
    assert len(weights) == 3
    assert all(0.1 <= weight <= 0.7 for weight in weights)
    assert all(2 <= int(tried["k"]) <= 50 for tried in params if tried["method"] == "label_smoothing")


def test_weights_govern_selection_and_gate_and_a_new_class_and_column_are_learnt(store):
    table = numbers(4000, classes=3)
    train("m", table[table.y < 2][:500].drop(columns="q"), "y", config=QUICK)
    shares = {0: 0.8, 1: 0.1, 2: 0.1}
    result = retrain(
        "m", table.assign(kind=table.y), "y", config=QUICK | {"add_columns": ["q"]}, strata_column="kind", shares=shares
    )
    assert result.comparison.by_class.set_index("class").share.to_dict() == pytest.approx(
        {"0": 0.8, "1": 0.1, "2": 0.1}
    )
    assert set(mlflow.pyfunc.load_model("models:/m@challenger").predict(table)) == {0, 1, 2}
    assert result.verdict == "reject"
    assert "further columns 'q'" in result.decision.summary


def test_class_and_row_weights_shape_training(store):
    table, flagged = numbers(1500), {}
    settings = {"plain": {}, "by_class": {"class_weights": {1: 10}}, "by_row": {"training_weights": "weight"}}
    for name, config in settings.items():
        data = table.assign(weight=1 + 9 * table.y) if name == "by_row" else table
        train(name, data, "y", config=QUICK | config)
        flagged[name] = mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(table).mean()
    assert flagged["by_class"] == pytest.approx(flagged["by_row"], abs=0.01)
    assert flagged["by_class"] > flagged["plain"] + 0.05


def test_a_study_touches_no_registry(store):
    result = study(
        TABLE[:3000], "left", config=QUICK | {"study": {"splits": 3}, "experts": 2}, method=["distillation", "guard"]
    )
    rows = {row["name"]: row for row in json.loads(json.dumps(result.to_json()))["rows"]}
    assert rows["baseline"]["metrics"]["churn_ratio"] == 1
    assert rows["distillation teacher_weight=0.6"]["params"] == {"teacher_weight": 0.6}
    assert rows["guard bonus=2"]["metrics"]["churn"] < rows["guard bonus=0"]["metrics"]["churn"]
    guard, baseline = (rows[name]["metrics"] for name in ("guard, tuned", "baseline"))
    assert guard["bad_churn"] < baseline["bad_churn"]
    assert guard["candidate_accuracy"] > baseline["candidate_accuracy"] - 0.005
    assert rows["distillation, tuned"]["params"] == {"tuned": True}
    assert rows["baseline"]["std"]["churn"] > 0
    assert set(children(store, result.run_id)) == set(rows)
    assert not store.search_registered_models()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "nobody"}, "no registered model 'nobody'"),
        ({"alias": "live"}, "no version with the alias 'live'"),
        ({"data": "missing.csv"}, "no file 'missing.csv'"),
        ({"target": "lft"}, "Did you mean 'left'"),
        ({"data": TABLE.drop(columns="plan")}, "no column 'plan'"),
        ({"data": TABLE.assign(left="no")}, "only one class"),
        ({"data": TABLE.assign(left=[None, *TABLE.left[1:]])}, "missing in 1 rows"),
        ({"data": TABLE.assign(left=TABLE.left.map({"yes": "A", "no": "B"}))}, "share no class"),
        ({"data": TABLE.assign(a="text")}, "should hold numbers"),
        ({"data": TABLE.assign(b=TABLE.b.map("{:.3f}".format).str.replace(".", ","))}, "pass --decimal"),
        ({"method": "distilation"}, "Did you mean 'distillation'"),
        ({"student": "resnet20"}, "needs images"),
        ({"student": "nowhere:net"}, "cannot be imported"),
        ({"student": "boosted_trees", "method": "focal"}, "needs logit_distance"),
        ({"config": {"serch": "grid"}}, "Unknown setting 'serch'"),
        ({"config": {"student": {"epoks": 3}}}, "Unknown setting 'epoks'"),
        ({"config": {"methods": {"anchor": {"alpha": [2]}}}}, "less than or equal to 1"),
        ({"config": {"methods": {"anchor": {"alpha": [0.5] * 100, "epsilon": [1] * 100}}}}, "over the limit"),
        ({"config": {"gpus_per_trial": 0.5}}, "finds no GPU"),
        ({"policy": {"rules": [{"metric": "churn", "at_most": 1, "per": "plan"}]}}, "no slice"),
        (
            {"strata_column": "plan", "shares": {"basic": 0.5, "plus": 0.2, "pro": 0.2, "max": 0.1}},
            "no rows to stand for it",
        ),
        ({"max_bad_churn": "lots"}, "a share of rows"),
        ({"resume": True}, "no interrupted retrain"),
        ({"method": Policy()}, "must be a name, or a Method"),
        ({"student": 3}, "must be a name, a model URI"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_leaves_the_registry_as_it_was(changes, message, champion):
    if "GPU" in message and pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is a GPU")
    before = champion.get_registered_model("shop")
    with pytest.raises(InputError, match=message):
        retrain(**{"model": "shop", "data": TABLE, "target": "left"} | changes)
    after = champion.get_registered_model("shop")
    assert (after.aliases, after.tags, len(champion.search_model_versions())) == (before.aliases, before.tags, 1)


def test_train_refuses_when_there_is_a_champion_or_its_alias_was_lost(champion):
    with pytest.raises(InputError, match="already shop@champion"):
        train("shop", TABLE, "left")
    champion.delete_registered_model_alias("shop", "champion")
    with pytest.raises(InputError, match="lost its alias"):
        train("shop", TABLE, "left")
    with pytest.raises(InputError, match="only one class"):
        train("other", pd.DataFrame({"a": range(100), "y": 1}), "y")


def test_a_time_budget_stops_all_but_the_baseline(champion):
    result = retrain("shop", TABLE, "left", config=QUICK | {"time_budget": 0.001})
    assert result["winner"]["method"] == "baseline"
    assert sorted(run.info.status for run in children(champion, result.run_id).values()) == [
        "FAILED",
        "FAILED",
        "FINISHED",
    ]
