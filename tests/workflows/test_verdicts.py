"""A verdict is about the very files, thresholds and params that production will meet."""

import shlex
import shutil
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pytest
from mlflow.models import infer_signature
from sklearn.linear_model import LogisticRegression

from churnflow import InputError, history, promote, retrain, rollback, train
from churnflow.workflows import gate
from tests.helpers import QUICK, alias_of, command, customers, numbers, register, strict_json

pytestmark = pytest.mark.usefixtures("ray_running")
TABLE, POINTS, HELD = customers(8000), numbers(3000), numbers(3000, seed=1)
X, HELD_X = POINTS[["p", "q", "r"]], HELD[["p", "q", "r"]]
WEAK, STRONG = (LogisticRegression().fit(x, POINTS.y) for x in (X.assign(p=X.r), X))
DISTIL = {"methods": {"distillation": {"teacher_weight": 0.3}}}


@pytest.fixture
def interrupted(store, monkeypatch):
    """A retrain that stopped just after it registered version 2."""

    def stop(*arguments, **options):
        raise KeyboardInterrupt

    train("m", TABLE[:300], "left", config=QUICK)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(gate.Gate, "meet", stop)
        retrain("m", TABLE, "left", config=QUICK, method="distillation")
    return {"model": "m", "data": TABLE, "target": "left", "config": QUICK, "method": "distillation", "resume": True}


def files_of(client, version):
    return Path(client.get_model_version_download_uri("m", str(version)).removeprefix("file://"))


def test_resuming_needs_everything_as_it_was(interrupted, store):
    changes = [
        ("methods", {"method": "guard"}),
        ("policy", {"policy": {"objective": "f1"}}),
        ("policy", {"max_bad_churn": "1%"}),
        ("options", {"weight_column": "visits"}),
        ("options", {"pyfunc_only": True}),
        ("unlabelled rows", {"unlabelled": customers(100, seed=1)}),
        ("settings", {"seed": 1}),
    ]
    for name, change in changes:
        with pytest.raises(InputError, match=f"Cannot resume: .*the {name}"):
            retrain(**interrupted | change, promote=True)
    assert retrain(**interrupted, promote=True).candidate_version == alias_of(store, "m") == 2


def test_a_resumed_retrain_promotes_the_files_that_it_judged(interrupted, store):
    shutil.copy(files_of(store, 1) / "data/model.zip", files_of(store, 2) / "data")
    result = retrain(**interrupted, promote=True)
    assert result.candidate_version == alias_of(store, "m") == 3
    assert history("m")["history"][-1]["candidate_hash"] not in (None, history("m")["history"][-1]["champion_hash"])


def weak_and_strong():
    for model in (WEAK, STRONG):
        register("m", mlflow.sklearn, model)
    mlflow.MlflowClient().set_registered_model_alias("m", "champion", "1")


@pytest.mark.parametrize(("source", "target"), [(1, 2), (2, 1)])
def test_files_that_change_during_the_judging_move_no_alias(source, target, store, monkeypatch):
    weak_and_strong()
    differences = gate.differences

    def swap(*arguments, **options):
        shutil.copy(files_of(store, source) / "model.pkl", files_of(store, target))
        return differences(*arguments, **options)

    monkeypatch.setattr(gate, "differences", swap)
    result = promote("m", HELD, "y", candidate=2)
    assert (result.verdict, alias_of(store, "m")) == ("inconclusive", 1)
    assert f"the files of version {target} are not those that were judged" in result.decision.summary


def test_rollback_refuses_files_that_have_changed(store):
    weak_and_strong()
    promote("m", HELD, "y", candidate=2)
    shutil.copy(files_of(store, 2) / "model.pkl", files_of(store, 1))
    with pytest.raises(InputError, match="files of version 1 have changed"):
        rollback("m")


def flags(version, rows):
    """As a production that puts its own threshold on the scores."""
    return mlflow.pyfunc.load_model(f"models:/m/{version}").get_raw_model().predict_proba(rows)[:, 1] >= 0.35


@pytest.mark.parametrize(("flavor", "method"), [("sklearn", "guard"), ("lightgbm", "distillation")])
@pytest.mark.slow
def test_productions_threshold_holds_for_both_models_and_later_commands(flavor, method, store):
    old = lightgbm.LGBMClassifier(n_estimators=15, verbose=-1).fit(X[:200], POINTS.y[:200])
    register("m", getattr(mlflow, flavor), old, "champion", serialization_format="cloudpickle")
    options = {"method": method, "config": DISTIL | {"experts": 2}}
    first = retrain("m", POINTS, "y", holdout=HELD, champion_threshold=0.35, **options)
    assert promote("m", HELD, "y", dry_run=True).metrics == pytest.approx(first.metrics)

    later = numbers(3000, seed=2)
    rows = later[["p", "q", "r"]]
    for result in (promote("m", later, "y", force="to go on"), promote("m", later, "y", candidate=1, dry_run=True)):
        assert result.metrics["churn"] == pytest.approx(np.mean(flags(1, rows) != flags(2, rows)))
    # Whoever calls `predict` still gets labels at one half, as from the champion.
    new = mlflow.pyfunc.load_model("models:/m/2")
    np.testing.assert_array_equal(new.predict(rows), new.get_raw_model().predict_proba(rows)[:, 1] >= 0.5)
    assert "from a score of 0.35" in " ".join(retrain("m", POINTS, "y", holdout=later, **options).notes)


def test_a_threshold_that_promote_was_told_is_remembered(store):
    weak_and_strong()
    churn = np.mean(flags(1, HELD_X) != flags(2, HELD_X))
    assert promote("m", HELD, "y", candidate=2, champion_threshold=0.35, force="new").metrics["churn"] == churn
    assert promote("m", HELD, "y", candidate=1, dry_run=True).metrics["churn"] == churn


def test_no_threshold_can_apply_to_the_labels_of_a_pyfunc(store):
    weak_and_strong()
    with pytest.raises(InputError, match=r"gives only labels.*leave out --pyfunc-only"):
        retrain("m", POINTS, "y", holdout=HELD, champion_threshold=0.35, pyfunc_only=True)


class Adjustable(mlflow.pyfunc.PythonModel):
    def __init__(self, inner, heeds=True):
        self.inner, self.heeds = inner, heeds

    def predict(self, context, model_input, params=None):
        return 1 * (self.inner.predict_proba(model_input)[:, 1] >= (params["cut"] if self.heeds else 0.5))


def test_a_candidate_must_heed_the_champions_params(store, caplog):
    signature = infer_signature(X, POINTS.y.to_numpy(), params={"cut": 0.5})
    register("m", mlflow.pyfunc, Adjustable(WEAK), "champion", signature=signature)
    register("m", mlflow.pyfunc, Adjustable(STRONG, heeds=False), signature=signature)
    register("m", mlflow.pyfunc, Adjustable(STRONG), signature=signature)
    retrained = retrain("m", POINTS, "y", holdout=HELD, config=QUICK, promote=True)
    assert "no student can heed" in caplog.text
    for result in (retrained, promote("m", HELD, "y", candidate=2)):
        assert result.verdict == "reject"
        assert "ignores the champion's params 'cut'" in result.decision.summary
        assert "drop_in: false" in result.notes[-1]
    assert promote("m", HELD, "y", candidate=3).promoted


def test_dry_runs_count_as_tries_in_any_experiment_and_leave_the_registry_alone(store):
    weak_and_strong()
    for rows in (1000, 2000):
        register("m", mlflow.sklearn, LogisticRegression().fit(X[:rows], POINTS.y[:rows]))
    first = promote("m", HELD, "y", candidate=2, dry_run=True)
    store.delete_run(first.run_id)
    mlflow.set_experiment("another")
    attempts = [promote("m", HELD, "y", candidate=version, dry_run=True).decision.attempt for version in (3, 2, 4)]
    assert [first.decision.attempt, *attempts] == [1, 2, 1, 3]
    assert not store.get_registered_model("m").tags
    assert promote("m", HELD, "y", candidate=3).decision.attempt == 2


@pytest.mark.parametrize("damage", ["unreadable", "gone"])
def test_force_replaces_a_champion_that_no_longer_loads(damage, store):
    weak_and_strong()
    shutil.rmtree(files_of(store, 1)) if damage == "gone" else shutil.copy(__file__, files_of(store, 1) / "model.pkl")
    with pytest.raises(InputError, match="--force REASON"):
        promote("m", HELD, "y", candidate=2)
    assert not promote("m", HELD, "y", candidate=2, force="it is broken", dry_run=True).promoted
    assert promote("m", HELD, "y", candidate=2, force="it is broken").promoted
    last = history("m")["history"][-1]
    assert (alias_of(store, "m"), last["action"], last["reason"][:25]) == (2, "force", "it is broken (Not judged:")


def test_without_its_baselines_files_a_candidate_needs_force(store):
    train("m", TABLE[:300], "left", config=QUICK)
    run_id = retrain("m", TABLE, "left", config=QUICK).run_id
    shutil.rmtree(Path(store.get_run(run_id).info.artifact_uri.removeprefix("file://"), "baseline"))
    result = promote("m", TABLE, "left")
    assert (result.verdict, result.decision.more_rows) == ("inconclusive", None)
    assert "--force REASON" in result.notes[-1]
    assert promote("m", TABLE, "left", force="the baseline is lost").promoted


@pytest.mark.slow
def test_the_suggested_command_repeats_the_judging(store):
    TABLE.assign(weight=1 + TABLE.visits).rename(columns={"left": "has left"}).to_csv(
        "all rows.csv", index=False, sep="|"
    )
    Path("it's strict.yaml").write_text("margin: 0.001\nrules: [{metric: churn, at_most: 0.9, per: plan}]")
    train("my shop", TABLE[:300], "left", config=QUICK, alias="live")
    options = {"alias": "live", "weight_column": "weight", "slice": "plan", "positive": "no", "separator": "|"}
    for budget in (None, "50%"):
        first = retrain(
            "my shop",
            "all rows.csv",
            "has left",
            config=QUICK,
            policy="it's strict.yaml",
            max_bad_churn=budget,
            **options,
        )
        words = shlex.split(first.notes[-1].partition("To move it: churnflow ")[2])
        again = strict_json(command(*words, "--json", "--dry-run").stdout)
        assert again["metrics"] == pytest.approx(first.to_json()["metrics"])
        assert again["decision"]["findings"] == first.to_json()["decision"]["findings"]


@pytest.mark.parametrize(
    ("rows", "rule", "advice"),
    [
        (12, None, "Label more rows"),
        (3000, {"metric": "churn", "at_most": 0.01}, "It changes too many answers"),
        (3000, {"metric": "candidate_accuracy", "at_least": 0.99, "per": "class"}, "It loses on one class"),
        (3000, {"metric": "candidate_accuracy", "at_least": 0.99}, "It is not good enough"),
        (3000, {"metric": "mcnemar_p", "at_most": 0.05, "reads": "estimate"}, "More rows of this kind will not help"),
    ],
)
def test_the_advice_follows_the_cause(rows, rule, advice, store):
    weak_and_strong()
    weighted = HELD.assign(weight=1 + HELD.index % 2)[:rows]
    result = promote("m", weighted, "y", candidate=2, policy={"rules": [rule] if rule else []}, weight_column="weight")
    assert advice in result.notes[-1]
    assert ("Label more rows" in result.notes[-1]) == (rule is None)
