"""An `mlflow server` on which users may touch nothing but what they made or were granted."""

import json
import secrets
import time

import mlflow
import pytest
from mlflow.server.auth.client import AuthServiceClient

import churnflow
from churnflow.promotion import lock
from tests.helpers import QUICK, customers
from tests.promotion.contests import ROWS, claims, is_sound, kills, race, weak_and_strong
from tests.promotion.servers import Server

pytestmark = pytest.mark.slow
PASSWORD = secrets.token_hex()
SETTINGS = """[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///{folder}/users.db
admin_username = admin
admin_password = {password}
auth_cache_ttl_seconds = 600
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "auth.ini").write_text(SETTINGS.format(folder=folder, password=PASSWORD))
    variables = {"MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"), "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD}
    server = Server(f"sqlite:///{folder}/mlflow.db", folder / "artifacts", "--app-name", "basic-auth", **variables)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def log_in(running, monkeypatch):
    """As one of two new users, each with an experiment of their own."""
    variables = {"TRACKING_URI": running.uri, "TRACKING_USERNAME": "admin", "TRACKING_PASSWORD": PASSWORD}
    for name, value in (variables | {"EXPERIMENT_ID": "0"}).items():
        monkeypatch.setenv(f"MLFLOW_{name}", value)
    mlflow.set_tracking_uri(running.uri)
    users = {role: f"{role}_{secrets.token_hex(4)}" for role in ("owner", "colleague")}
    for user in users.values():
        AuthServiceClient(running.uri).create_user(user, PASSWORD)

    def log_in(role):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", users[role])
        if users[role] not in experiments:
            experiments[users[role]] = mlflow.create_experiment(users[role])
        mlflow.set_experiment(experiment_id=experiments[users[role]])
        return users[role]

    experiments = {}
    return log_in


def test_an_ordinary_user_trains_and_promotes_their_own_model(log_in):
    log_in("owner")
    table = customers(8000)
    churnflow.train("shop", table[:300], "left", id="customer", config=QUICK)
    assert churnflow.retrain("shop", table, "left", config=QUICK, promote=True).promoted
    assert churnflow.rollback("shop").champion_version == 1
    log_in("colleague")
    with pytest.raises(churnflow.InputError, match="Nothing was trained"):
        churnflow.train("shop", table[:300], "left", config=QUICK)


def test_another_users_dead_lock_costs_one_wait(log_in, running, monkeypatch):
    colleague, _ = log_in("colleague"), log_in("owner")
    weak_and_strong("m", strong=1)
    AuthServiceClient(running.uri).grant_user_permission(colleague, "registered_model", "m", "EDIT")
    log_in("colleague")
    mlflow.MlflowClient().set_registered_model_tag("m", f"{lock.CLAIM}1", json.dumps({"place": "elsewhere", "pid": 1}))
    log_in("owner")
    monkeypatch.setattr(lock, "LEASE_SECONDS", 9)
    began = time.monotonic()
    assert churnflow.promote("m", ROWS, "y", candidate=2).promoted
    assert (time.monotonic() - began > 9, claims("m")) == (True, [])
    monkeypatch.setattr(lock, "_WAIT_SECONDS", 0)
    assert churnflow.rollback("m").champion_version == 1


def test_races_and_kills(log_in):
    log_in("owner")
    weak_and_strong("race", strong=2)
    assert all(winners == [champion] for winners, champion in race("race", rounds=2))
    sound = [is_sound("race", left) for left in kills("rollback", "race")]
    assert sound == [True] * max(len(sound), 5)
