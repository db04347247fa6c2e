"""A real `mlflow server` over PostgreSQL, both on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import mlflow
import pytest

import churnflow
from churnflow.promotion import lock
from churnflow.promotion.registry import Registry
from tests.helpers import QUICK, alias_of, customers, free_port
from tests.promotion.contests import ROWS, is_sound, kills, race, weak_and_strong
from tests.promotion.servers import Server

INITDB = shutil.which("initdb") or next(iter(sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))), None)
pytestmark = [pytest.mark.skipif(INITDB is None, reason="PostgreSQL is not installed"), pytest.mark.slow]


@contextmanager
def postgres(folder):
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    port, control = free_port(), [Path(INITDB).with_name("pg_ctl"), "-D", folder, "-w", "-s"]
    subprocess.run(
        [INITDB, "-D", folder, "-U", "mlflow", "-A", "trust", "-E", "UTF8", "-N"], user=user, cwd=folder, check=True
    )
    subprocess.run(
        [*control, "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F", "start"], user=user, cwd=folder, check=True
    )
    try:
        yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"
    finally:
        subprocess.run([*control, "-m", "immediate", "stop"], user=user, cwd=folder, check=True)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with tempfile.TemporaryDirectory() as folder, postgres(folder) as database:
        server = Server(database, tmp_path_factory.mktemp("artifacts"))
        try:
            server.start()
            yield server
        finally:
            server.kill()


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", running.uri)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    mlflow.set_tracking_uri(running.uri)
    mlflow.set_experiment(experiment_id="0")
    return running


def test_retrain_promote_and_rollback(server):
    client, table = mlflow.MlflowClient(), customers(8000)
    churnflow.train("shop", table[:300], "left", id="customer", config=QUICK)
    assert churnflow.retrain("shop", table, "left", config=QUICK).verdict == "promote"
    result = churnflow.promote("shop", table, "left", force="é" * 20_000)
    assert (alias_of(client, "shop"), result.report.startswith(server.uri), "churn_ratio" in result.metrics) == (
        2,
        True,
        True,
    )
    assert churnflow.rollback("shop", reason="é" * 20_000).champion_version == alias_of(client, "shop") == 1


def test_races_and_kills(server):
    weak_and_strong("race", strong=2)
    for winners, champion in race("race", rounds=3):
        assert winners == [champion]
    sound = [is_sound("race", left) for left in kills("rollback", "race")]
    assert sound == [True] * max(len(sound), 5)


def test_a_server_that_drops_out_leaves_no_half_made_decision(server, monkeypatch):
    weak_and_strong("m", strong=1)
    point = Registry.point
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "point", lambda *arguments: (server.kill(), point(*arguments)))
        with pytest.raises(churnflow.ChurnflowError, match="MLflow's store failed"):
            churnflow.promote("m", ROWS, "y", candidate=2)
    server.start()
    left = churnflow.history("m")
    assert is_sound("m", left)
    assert (left.champion_version, left["history"][-1]["state"]) == (1, "abandoned")
    monkeypatch.setattr(lock, "LEASE_SECONDS", 4)
    assert churnflow.promote("m", ROWS, "y", candidate=2).promoted
