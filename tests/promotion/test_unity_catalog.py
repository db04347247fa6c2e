import os

import mlflow
import pytest
from mlflow.models import infer_signature
from sklearn.linear_model import LogisticRegression

import churnflow
from churnflow.promotion import ledger
from churnflow.promotion.records import Record, sketch_of
from churnflow.promotion.registry import Registry
from churnflow.tracking import start_run
from tests.helpers import QUICK, alias_of, customers, numbers, register
from tests.promotion import unity_catalog
from tests.promotion.contests import ROWS, claims, is_sound, kills, race, weak_and_strong

NAME = "main.risk.m"


@pytest.fixture
def catalog(store, monkeypatch):
    monkeypatch.setenv(
        "MLFLOW_REGISTRY_URI", os.environ["MLFLOW_TRACKING_URI"].replace("sqlite", unity_catalog.SCHEME, 1)
    )
    return mlflow.MlflowClient()


def test_train_retrain_promote_and_rollback(catalog):
    table = customers(8000)
    churnflow.train(NAME, table[:300], "left", id="customer", config=QUICK)
    assert churnflow.retrain(NAME, table, "left", config=QUICK).verdict == "promote"
    assert "churn_ratio" in churnflow.promote(NAME, table, "left", force="é" * 20_000).metrics
    assert churnflow.rollback(NAME).champion_version == alias_of(catalog, NAME) == 1


@pytest.mark.slow
def test_500_decisions_beside_the_users_own_tags(catalog):
    weak_and_strong(NAME, strong=1)
    for number in range(14):
        catalog.set_registered_model_tag(NAME, f"theirs_{number}", "x")
    churnflow.promote(NAME, ROWS, "y", candidate=2)
    registry, sketch = Registry(catalog, NAME), sketch_of(ROWS.p.to_numpy().view("u8"))
    for number in range(498):
        with start_run(catalog, "a decision") as run:
            ledger.write(registry, Record("decision", "champion", "2", "1", f"{number} " * 300, sketch=sketch), run)
    assert churnflow.rollback(NAME).champion_version == 1
    entries = churnflow.history(NAME).history
    assert [entry["number"] for entry in entries] == list(range(1, 501))
    assert [entry["reason"] for entry in entries[1:-1]] == [f"{number} " * 300 for number in range(498)]


@pytest.mark.slow
def test_races_and_kills(catalog):
    weak_and_strong(NAME, strong=2)
    assert all(winners == [champion] for winners, champion in race(NAME, rounds=3))
    sound = [is_sound(NAME, left) for left in kills("promote", NAME)]
    assert sound == [True] * max(len(sound), 5)
    assert not claims(NAME)


def test_what_cannot_be_registered_is_refused_before_training(catalog, monkeypatch):
    table = numbers(600)
    with pytest.raises(churnflow.InputError, match=r"Nothing was trained.*three levels"):
        churnflow.train("m", table, "y")
    weak_and_strong(NAME, strong=0)
    for number in range(15):
        catalog.set_registered_model_tag(NAME, f"theirs_{number}", "x")
    with pytest.raises(churnflow.InputError, match=r"set 6 tags.*can have 20 tags"):
        churnflow.retrain(NAME, table, "y", unseen=True)
    assert len(catalog.get_registered_model(NAME).tags) == 15

    def missing(*_):
        raise NotImplementedError

    # As in the open-source Unity Catalog.
    monkeypatch.setattr(unity_catalog.StandIn, "set_registered_model_tag", missing)
    with pytest.raises(churnflow.InputError, match="not supported"):
        churnflow.retrain(NAME, table, "y", unseen=True)


def test_a_challenger_that_would_lack_a_signature_is_refused_before_training(catalog):
    old, x = numbers(600), ["p", "q", "r"]
    model = LogisticRegression().fit(old[x], old.y)

    def answer(model_input):
        return {"label": model.predict(model_input)}

    register(NAME, mlflow.pyfunc, answer, "champion", signature=infer_signature(old[x], answer(old[x])))
    with pytest.raises(churnflow.InputError, match="Unity Catalog takes only"):
        churnflow.retrain(NAME, numbers(600, seed=1, classes=3), "y", unseen=True)
