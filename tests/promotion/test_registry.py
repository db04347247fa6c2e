import json
import shutil

import mlflow
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from churnflow import InputError, history, promote, rollback
from churnflow.promotion import lock
from tests.helpers import alias_of, command, numbers, register, strict_json
from tests.promotion.contests import ROWS, claims, is_sound, kills, race, weak_and_strong

X = ROWS[["p", "q", "r"]]


def test_promote_records_its_decision_and_rollback_repeats(store):
    weak_and_strong("m", strong=2)
    result = promote("m", ROWS, "y", candidate=2)
    assert (result.verdict, result.champion_version, result.candidate_version, alias_of(store, "m")) == (
        "promote",
        1,
        2,
        2,
    )
    record = mlflow.artifacts.load_dict(f"runs:/{result.run_id}/decision.json")
    assert (record["format"], record["champion_version"], record["policy"]["margin"], len(record["data_hash"])) == (
        2,
        1,
        0.005,
        64,
    )
    assert record["metrics"]["bad_churn"] == result.metrics["bad_churn"]
    assert all(record[key] for key in ("who", "when", "report"))
    assert store.get_run(result.run_id).data.tags["verdict"] == "promote"

    assert promote("m", ROWS, "y", candidate=3).verdict == "reject"
    assert promote("m", ROWS, "y", candidate=3, force="the old file format is going").promoted
    assert [rollback("m").champion_version, rollback("m").champion_version, alias_of(store, "m")] == [2, 1, 1]
    with pytest.raises(InputError, match="no earlier champion"):
        rollback("m")
    entries = history("m")["history"]
    assert [entry["action"] for entry in entries] == ["promote", "decision", "force", "rollback", "rollback"]
    assert entries[2]["reason"] == "the old file format is going"
    assert not claims("m")


def test_exit_codes_json_and_the_summary_for_a_pull_request(store, tmp_path):
    weak_and_strong("m", strong=2)
    ROWS.to_csv("rows.csv", index=False)
    ROWS[:12].to_csv("few.csv", index=False)
    arguments = "promote", "--model", "m", "--target", "y", "--json", "--data"
    runs = [
        command(*arguments, file, "--candidate", version, "--summary", "pr.md")
        for file, version in (("few.csv", 2), ("rows.csv", 2), ("rows.csv", 3))
    ]
    assert [(run.returncode, strict_json(run.stdout)["verdict"]) for run in runs] == [
        (4, "inconclusive"),
        (0, "promote"),
        (3, "reject"),
    ]
    assert strict_json(runs[2].stdout)["metrics"]["win_loss_ratio"] is None
    assert (tmp_path / "pr.md").read_text().startswith("### m: version 3 against 2: reject")
    missing = command(*arguments, "rows.csv", "--candidate", 9)
    assert (missing.returncode, missing.stdout, missing.stderr) == (2, "", "Error: The model 'm' has no version '9'.\n")
    assert "1 → 2" in command("history", "--model", "m").stdout


def test_a_dry_run_changes_nothing(store):
    weak_and_strong("m", strong=1)
    assert promote("m", ROWS, "y", candidate=2, dry_run=True, force="even so").verdict == "promote"
    assert (alias_of(store, "m"), store.get_registered_model("m").tags, store.get_model_version("m", "2").tags) == (
        1,
        {},
        {},
    )


def test_without_a_champion_only_first_promotes(store):
    register("m", mlflow.sklearn, LogisticRegression().fit(X, ROWS.y), "challenger")
    for options in ({}, {"force": "anyway"}):
        with pytest.raises(InputError, match="--first"):
            promote("m", ROWS, "y", **options)
    assert promote("m", ROWS, "y", first=True).promoted
    with pytest.raises(InputError, match="--first is for a model with no champion"):
        promote("m", ROWS, "y", first=True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_production_stage_is_read_as_champion(store):
    weak_and_strong("m", strong=1)
    store.delete_registered_model_alias("m", "champion")
    store.transition_model_version_stage("m", "1", "Production")
    assert promote("m", ROWS, "y", candidate=2).champion_version == 1
    assert (alias_of(store, "m"), rollback("m").champion_version) == (2, 1)


def test_further_candidates_on_the_same_rows_are_counted(store):
    weak_and_strong("m", strong=3)
    never = {"rules": [{"metric": "churn", "at_most": 0}]}
    tries = [(2, ROWS), (2, ROWS), (3, ROWS.sample(frac=0.9, random_state=0)), (4, numbers(2000, seed=7)), (4, ROWS)]
    assert [promote("m", rows, "y", candidate=version, policy=never).decision.attempt for version, rows in tries] == [
        1,
        1,
        2,
        1,
        3,
    ]


def test_a_candidate_that_is_no_drop_in_is_rejected(store):
    weak_and_strong("m", strong=0)
    strong = LogisticRegression().fit(X, ROWS.y)
    register("m", mlflow.pyfunc, lambda model_input: strong.predict(model_input), input_example=X[:2])
    register("m", mlflow.sklearn, strong, pyfunc_predict_fn="predict_proba")
    register("m", mlflow.sklearn, DecisionTreeClassifier().fit(X.assign(s=ROWS.y), ROWS.y))
    for version, cause in ((2, "sklearn flavor"), (3, "2-D array of floats"), (4, "further columns 's'")):
        result = promote("m", ROWS.assign(s=ROWS.y), "y", candidate=version)
        assert result.verdict == "reject"
        assert cause in result.decision.summary
    assert promote("m", ROWS, "y", candidate=2, pyfunc_only=True).promoted


def test_a_version_that_does_not_load_is_never_promoted_or_restored(store, tmp_path):
    weak_and_strong("m", strong=2)
    promote("m", ROWS, "y", candidate=2)
    for version in ("1", "3"):
        shutil.copy(__file__, store.get_model_version_download_uri("m", version) + "/model.pkl")
    with pytest.raises(InputError, match="does not load"):
        promote("m", ROWS, "y", candidate=3, force="anyway")
    with pytest.raises(InputError, match="does not load"):
        rollback("m")
    assert alias_of(store, "m") == 2


def test_changes_made_outside_are_noticed(store, caplog):
    weak_and_strong("m", strong=2)
    promote("m", ROWS, "y", candidate=2)
    store.set_registered_model_alias("m", "champion", "3")
    last = history("m")["history"][-1]
    assert (last["action"], last["champion"], last["candidate"]) == ("outside", 2, 3)
    assert rollback("m").champion_version == 2
    assert "moved outside churnflow" in caplog.text
    store.delete_model_version("m", "2")
    assert (history("m")["deleted"], history("m").champion_version) == ([2], None)
    assert rollback("m").champion_version == 1


def test_two_promoters_at_once_yield_one_winner(store):
    weak_and_strong("m", strong=2)
    for winners, champion in race("m", rounds=5):
        assert winners == [champion]
    assert sum("Not applied" in entry["reason"] for entry in history("m")["history"]) == 5


@pytest.mark.parametrize("action", ["promote", "rollback"])
def test_a_kill_after_any_registry_write_loses_nothing(action, store):
    weak_and_strong("m", strong=1)
    sound = [is_sound("m", left) for left in kills(action, "m")]
    assert len(sound) >= 5
    assert all(sound)
    assert is_sound("m", history("m"))
    assert not claims("m")


def test_another_hosts_lock_is_waited_for_and_then_passed(store, monkeypatch):
    weak_and_strong("m", strong=1)
    store.set_registered_model_tag("m", f"{lock.CLAIM}1", json.dumps({"place": "elsewhere", "pid": 1}))
    monkeypatch.setattr(lock, "_WAIT_SECONDS", 0.3)
    with pytest.raises(Exception, match="locked"):
        promote("m", ROWS, "y", candidate=2)
    monkeypatch.setattr(lock, "_WAIT_SECONDS", 60)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 6)
    assert promote("m", ROWS, "y", candidate=2).promoted
    assert not claims("m")
