"""`fit` and `stabilize`, as they are used in a notebook."""

import logging
import pickle
import subprocess
import sys
import traceback

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xgboost
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import churnflow
from churnflow import ChurnflowError, InputError, fit, stabilize
from churnflow.methods import Distillation, Guard, Lesson, Method
from churnflow.students.torch.recipes import Mlp
from tests.flavors.champions import CHAMPIONS, NUMBERS, TEXT, boosted, catboost_model, categorical, labelled, light
from tests.helpers import alias_of, register

TABLE, FRESH = (labelled(rows, seed, TEXT) for rows, seed in ((6000, 1), (6000, 2)))
X, Y, NEW_X, NEW_Y = categorical(TABLE[TEXT]), TABLE.y, categorical(FRESH[TEXT]), FRESH.y
OLD = light().fit(X[:500], Y[:500])
QUICK = {"method": ["guard", Distillation(teacher_weight=0.3)], "config": {"experts": 2, "helpers": False}}


@pytest.fixture(scope="module")
def result():
    return fit(OLD, X, Y, trained_on=X[:500], **QUICK)


def test_fit_returns_a_classifier_that_breaks_fewer_answers_than_a_refit(result):
    refit, old = light().fit(X, Y), OLD.predict(NEW_X)
    ours, theirs = (churnflow.compare(NEW_Y, old, model.predict(NEW_X)).metrics for model in (result.model, refit))
    assert ours["bad_churn"] < 0.8 * theirs["bad_churn"]
    assert ours["candidate_accuracy"] > theirs["candidate_accuracy"] - 0.015
    assert (result.decision.verdict, result.left_out > 100) == ("promote", True)
    model = pickle.loads(pickle.dumps(result.model))
    np.testing.assert_array_equal(
        model.classes_[model.predict_proba(NEW_X).argmax(axis=1)], result.model.predict(NEW_X)
    )
    assert model.score(NEW_X, NEW_Y) == pytest.approx(ours["candidate_accuracy"])
    assert get_scorer("roc_auc")(model, NEW_X, NEW_Y) > 0.9


def test_a_result_displays_in_a_notebook(result):
    assert "guard" in repr(result)
    assert "<b>Verdict: promote.</b>" in result._repr_html_()
    assert "bad_churn" in result.comparison._repr_html_()
    names = np.where(Y == "yes", "<script>", "$x$")
    page = stabilize(*(light().fit(X[:rows], names[:rows]) for rows in (300, 2000)), X[2000:], names[2000:])
    for html in (page._repr_html_(), page.decision._repr_html_()):
        assert "<script>" not in html
    assert "&lt;script&gt;" in page._repr_html_()


def test_the_model_remembers_its_rows_for_the_next_fit(result):
    more = pd.concat([TABLE, FRESH], ignore_index=True)
    again = fit(result.model, categorical(more), "y", **QUICK)
    assert (again.left_out, again.metrics["rows"]) == (len(TABLE), len(FRESH))
    with pytest.raises(InputError, match="add rows that it has not"):
        fit(result.model, X, Y, **QUICK)


def test_the_model_is_logged_and_promoted_like_any_other(result, store):
    register("m", mlflow.sklearn, OLD, "champion")
    with mlflow.start_run() as run:
        info = result.model.log(registered_model_name="m")
    assert (info.run_id, int(info.registered_model_version)) == (run.info.run_id, 2)
    np.testing.assert_array_equal(mlflow.sklearn.load_model(info.model_uri).predict(NEW_X), result.model.predict(NEW_X))
    judged = churnflow.promote("m", TABLE, "y", candidate=2)
    assert (judged.metrics["wins"], alias_of(store, "m")) == (result.metrics["wins"], 2)
    # Nobody has said that production can do without the champion's own flavor.
    register("n", mlflow.lightgbm, OLD, "champion")
    result.model.log(registered_model_name="n")
    assert "lacks the champion's lightgbm flavor" in churnflow.promote("n", TABLE, "y", candidate=2).decision.summary


NO_STORE = """
import logging, sys, churnflow
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier
logging.getLogger("churnflow").setLevel(logging.WARNING)
x, y = make_classification(9000, random_state=0)
old, new = (DecisionTreeClassifier(max_depth=4, random_state=0).fit(x[:n], y[:n]) for n in (200, 2000))
churnflow.fit(old, x, y, trained_on=x[:200], method="distillation")
churnflow.stabilize(old, new, x[2000:], y[2000:])
assert "ray" not in sys.modules and "torch" not in sys.modules
"""


def test_no_store_is_touched_and_progress_can_be_switched_off(tmp_path, monkeypatch):
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"):
        monkeypatch.delenv(name, raising=False)
    run = subprocess.run([sys.executable, "-c", NO_STORE], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout + run.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_progress_goes_through_logging(caplog):
    fit(OLD, X[:800], Y[:800], trained_on=X[:500], method="baseline")
    levels = {record.message.split()[0]: record.levelno for record in caplog.records if record.name == "churnflow"}
    assert (levels["Split"], levels["Training"], levels["The"]) == (logging.INFO, logging.INFO, logging.WARNING)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_polars_and_arrow_work_wherever_pandas_does(convert, result):
    again = fit(OLD, convert(X), pl.Series(Y.tolist()), trained_on=convert(X[:500]), **QUICK)
    assert again.metrics == pytest.approx(result.metrics)
    np.testing.assert_array_equal(again.model.predict(convert(NEW_X)), result.model.predict(NEW_X))
    table = convert(TABLE.assign(old=OLD.predict(X)))
    by_slice = churnflow.compare(table["y"], table["old"], table["y"], slices=table.select(["home town"])).by_slice
    assert len(by_slice) == 8
    assert len(churnflow.sample(table, "class", 20, target="y").table) == 20
    assert len(churnflow.evaluation_data(table, targets="y").df) == len(TABLE)


class Sharp(Method):
    name = "sharp"
    space = {"power": (1.0, 2.0)}

    power: float = 1.0

    def lesson(self, rows):
        sharpened = rows.teacher**self.power
        return Lesson(0.8 * rows.one_hot + 0.2 * sharpened / sharpened.sum(axis=1, keepdims=True))


class Wide(Mlp):
    name = "wide"


def test_methods_can_be_classes_and_instances():
    tried = fit(OLD, X, Y, trained_on=X[:500], method=[Sharp, Guard(bonus=0.7)], config=QUICK["config"]).candidates
    assert tried.name.tolist() == ["baseline", "sharp power=1", "sharp power=2", "guard bonus=0.7"]


def network():
    return torch.nn.Sequential(torch.nn.Linear(11, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))


@pytest.mark.parametrize(
    "make",
    [
        lambda: light(num_leaves=20),
        lambda: light(num_leaves=20).fit(X[:900], Y[:900]),
        boosted,
        catboost_model,
        lambda: RandomForestClassifier(20, random_state=0),
        lambda: Wide(hidden=(32,), epochs=30, learning_rate=0.02),
        pytest.param(network, marks=pytest.mark.slow),
        pytest.param(lambda: network, marks=pytest.mark.slow),
    ],
    ids=["lightgbm", "fitted", "xgboost", "catboost", "forest", "Student", "module", "function"],
)
def test_students_can_be_objects_and_the_next_fit_follows_them(make):
    student = make()
    config = (
        {"student": {"epochs": 30, "learning_rate": 0.02}}
        if isinstance(student, torch.nn.Module) or student is network
        else {}
    )
    first = fit(OLD, X, Y, trained_on=X[:500], student=student, method="baseline", config=config)
    assert first.model.score(NEW_X, NEW_Y) > OLD.score(NEW_X, NEW_Y)
    second = fit(first.model, NEW_X[:1500], NEW_Y[:1500], method="baseline")
    kinds = [
        repr(getattr(found.model._node.scorer, "estimator", type(found.model._node.scorer)))
        for found in (first, second)
    ]
    assert kinds[0].partition("(")[0].partition(" at ")[0] == kinds[1].partition("(")[0].partition(" at ")[0]
    if isinstance(student, lightgbm.LGBMClassifier):
        assert second.model.get_raw_model().num_leaves == 20


@pytest.mark.parametrize(
    "name",
    [
        "lightgbm booster, spaces in names",
        "xgboost booster, early stopping",
        "python model, predict_proba",
        "onnx with zipmap",
        "pytorch",
        pytest.param("keras", marks=pytest.mark.slow),
    ],
)
def test_other_kinds_of_object_can_be_champions(name):
    champion = CHAMPIONS[name]
    old, new = (labelled(rows, seed, champion.columns) for rows, seed in ((200, 1), (4000, 2)))
    options = {
        "classes": ["no", "yes"],
        "student": light(),
        "method": "guard",
        "config": {"experts": 1, "helpers": False},
    }
    result = fit(champion.trained(old), new, "y", unseen=True, **options)
    assert {finding.rule: finding.result for finding in result.decision.findings}["Drop-in"] == "pass"
    assert result.metrics["champion_accuracy"] > 0.7
    assert result.model.score(old[champion.columns], old.y) > 0.8


def test_a_function_can_be_the_champion():
    result = fit(
        lambda rows: np.where(rows["net income"] > 0, "yes", "no"),
        X,
        Y,
        unseen=True,
        student=light(),
        method="distillation",
    )
    assert result.metrics["accuracy_change"] > 0.1


class Fragile(ClassifierMixin, BaseEstimator):
    classes_ = np.array(["no", "yes"])

    def __init__(self, when):
        self.when = when

    def fit(self, x, y):
        return self.a_line_of_the_users_own()

    def predict(self, x):
        return self.a_line_of_the_users_own() if self.when == "predict" else OLD.predict(categorical(x))

    def a_line_of_the_users_own(self):
        raise KeyError("lost")


@pytest.mark.parametrize("when", ["predict", "fit"])
def test_a_failing_model_keeps_its_traceback(when):
    with pytest.raises(ChurnflowError, match="KeyError: 'lost'") as caught:
        fit(Fragile(when), X, Y, unseen=True, method="baseline")
    assert "in a_line_of_the_users_own" in "".join(traceback.format_exception(caught.value))


def test_unknown_training_rows_are_refused():
    with pytest.raises(InputError, match="--trained-on"):
        fit(OLD, X, Y)


WEIGHTS = np.random.default_rng(0).uniform(0.5, 3, 500)


@pytest.mark.parametrize("make", [light, boosted, catboost_model, DecisionTreeClassifier, RandomForestClassifier])
def test_row_weights_that_no_file_keeps_are_named(make):
    table = TABLE[[*NUMBERS, "y"]].assign(y=1 * (Y == "yes"))
    champion = make().fit(table[NUMBERS][:500], table.y[:500], sample_weight=WEIGHTS)
    with pytest.raises(InputError, match=r"fitted with sample_weight.*`training_weights`"):
        fit(champion, table, "y", trained_on=table[:500])
    config = {"training_weights": "w"}
    weighted = table.assign(w=np.resize(WEIGHTS, len(table)))
    assert (
        fit(champion, weighted, "y", trained_on=table[:500], config=config, method="baseline").metrics[
            "accuracy_change"
        ]
        > 0
    )


def test_other_settings_that_cannot_be_recovered_are_named():
    x, y = X[NUMBERS][:500], Y[:500]
    voting = VotingClassifier(
        [("old", FrozenEstimator(LogisticRegression().fit(x, y))), ("new", light())], voting="soft"
    )
    champions = {
        "trained beforehand, at 'old'": voting.fit(x, y),
        "subsample and colsample_bynode": xgboost.train(
            {"objective": "binary:logistic", "num_parallel_tree": 3, "subsample": 0.7},
            xgboost.DMatrix(x, y == "yes"),
            3,
        ),
        "objective is 'huber'": lightgbm.train(
            {"objective": "huber", "learning_rate": 0.01, "verbose": -1}, lightgbm.Dataset(x, y == "yes"), 3
        ),
    }
    for message, champion in champions.items():
        with pytest.raises(InputError, match=message):
            fit(champion, X[NUMBERS], Y, trained_on=x, classes=["no", "yes"])


def test_what_an_xgboost_file_does_not_keep_is_said_before_training(caplog):
    trees = boosted(n_estimators=12, max_depth=3, learning_rate=0.07, scale_pos_weight=4).fit(
        X[:2000], Y[:2000] == "yes"
    )
    result = fit(trees.get_booster(), X, Y == "yes", trained_on=X[:2000], method="baseline")
    words = "The trees show n_estimators=12, max_depth=3, learning_rate=0.07, scale_pos_weight=4.0. Give any others"
    assert caplog.text.index(words) < caplog.text.index("Training")
    assert any(words in note for note in result.notes)


def test_a_frozen_step_passes_on_that_its_rows_are_unknown():
    scaler = FrozenEstimator(StandardScaler().fit(X[NUMBERS]))
    for first, must_declare in ((StandardScaler(), False), (scaler, True)):
        champion = make_pipeline(first, LogisticRegression()).fit(X[NUMBERS][:100], Y[:100])
        model = fit(champion, X[NUMBERS], Y, holdout=(NEW_X[NUMBERS], NEW_Y), method="baseline").model
        with pytest.raises(InputError, match="training rows are unknown" if must_declare else "no column 'missing'"):
            fit(model, X[NUMBERS], Y, id="missing")


def test_a_model_whose_labels_are_not_its_likeliest_classes_is_saved_as_it_was_selected(tmp_path):
    x, rare = X[NUMBERS][:2500], np.where((Y == "yes") & (X.a > 0.3), "yes", "no")[:2500]
    champion = SVC(probability=True, class_weight="balanced", random_state=0).fit(x[:300], rare[:300])
    result = fit(champion, x, rare, trained_on=x[:300], method="baseline")
    result.model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        mlflow.pyfunc.load_model(tmp_path / "model").predict(NEW_X[NUMBERS]), result.model.predict(NEW_X)
    )
    with pytest.raises(InputError, match="exists"):
        result.model.save(tmp_path / "model")


class Forgetful(Mlp):
    name = "forgetful"
    always_exports = False

    def save(self, node, interface, folder):
        weights = {name: -values for name, values in node.scorer.weights.items()}
        super().save(type(node)(node.classes, node.encoder, type(node.scorer)(weights)), interface, folder)


def test_an_export_that_changes_the_answers_fails_before_training(caplog):
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X[:500], Y[:500] == "yes"), 9)
    with pytest.raises(InputError, match=r"trial export failed.*answers otherwise"):
        fit(booster, X, Y == "yes", trained_on=X[:500], student=Forgetful())
    with pytest.raises(InputError, match=r"cannot be built or exported"):
        fit(OLD, X, Y, trained_on=X[:500], student="tests.factories:branching")
    assert "Training" not in caplog.text


def test_stabilize_takes_a_candidate_of_another_library_with_other_columns(tmp_path):
    champion = RandomForestClassifier(30, min_samples_leaf=3, random_state=0).fit(X[NUMBERS][:3000], Y[:3000])
    candidate = boosted().fit(X, Y == "yes")
    # The candidate is far better than the champion, so by default it would be kept as it is.
    options = {"candidate_classes": ["no", "yes"], "config": {"tolerance": 0.002}}
    result = stabilize(champion, candidate, NEW_X, NEW_Y, report=tmp_path / "r.html", **options)
    test = categorical(labelled(20_000, 3, TEXT))
    old = champion.predict(test[NUMBERS])
    plain = churnflow.compare(test.y, old, np.where(candidate.predict(test[TEXT]), "yes", "no")).metrics
    stable = churnflow.compare(test.y, old, result.model.predict(test[TEXT])).metrics
    assert stable["bad_churn"] < 0.95 * plain["bad_churn"]
    assert stable["candidate_accuracy"] > plain["candidate_accuracy"] - 0.003
    assert result.verdict == "promote"
    assert "promote" in (tmp_path / "r.html").read_text()


def test_stabilize_does_not_take_a_forests_zero_for_certainty():
    x, y = make_classification(16_000, n_informative=8, flip_y=0.1, random_state=0)
    old, new = (RandomForestClassifier(20, random_state=rows).fit(x[:rows], y[:rows]) for rows in (2000, 4000))
    metrics = stabilize(old, new, x[4000:], y[4000:]).metrics
    assert metrics["bad_churn"] < 0.7 * metrics["baseline_bad_churn"]
    assert metrics["candidate_accuracy"] > metrics["baseline_accuracy"] - 0.002


@pytest.mark.parametrize("policy", [None, {"objective": "cost", "costs": {"false_negative": 9, "false_positive": 1}}])
def test_stabilize_keeps_the_champions_threshold(policy):
    champion = FixedThresholdClassifier(light(), threshold=0.1).fit(X[:2000], Y[:2000])
    result = stabilize(champion, light().fit(X, Y), NEW_X, NEW_Y, policy=policy)
    scores, flags = result.model.predict_proba(NEW_X)[:, 1], result.model.predict(NEW_X) == "yes"
    assert scores[~flags].max() < 0.1 <= scores[flags].min()
    assert result.metrics["candidate_recall"] > 0.95


def test_stabilize_leaves_out_the_rows_that_a_model_has_seen():
    overfit = RandomForestClassifier(10, random_state=0).fit(X[NUMBERS][:3000], Y[:3000])
    result = stabilize(OLD, overfit, X, Y, trained_on=X[:3000])
    assert (result.left_out, result.metrics["baseline_accuracy"] < 0.9) == (3000, True)


@pytest.mark.parametrize("make", [light, boosted])
def test_stabilize_merges_two_boosters_into_one(make):
    old, new = (make().fit(X[:rows], 1 * (Y[:rows] == "yes")) for rows in (3000, 6000))
    result = stabilize(old, new, NEW_X, 1 * (NEW_Y == "yes"), single_model=True)
    assert (result.winner["method"], type(result.model.get_raw_model())) == ("merge", type(old))
    np.testing.assert_allclose(result.model.get_raw_model().predict_proba(X), result.model.predict_proba(X), atol=1e-4)
    assert result.metrics["bad_churn"] < result.metrics["baseline_bad_churn"]
    with pytest.raises(InputError, match="leave out --single-model"):
        stabilize(
            old, LogisticRegression().fit(X[NUMBERS], 1 * (Y == "yes")), NEW_X, 1 * (NEW_Y == "yes"), single_model=True
        )
