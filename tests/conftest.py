import os
import shutil
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
# Thread pools that spin while they wait slow each other a hundredfold when workers share the cores.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"

import mlflow
import pytest
from hypothesis import settings

from churnflow.search.cluster import ray_session

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Making a store's tables takes seconds, so each test copies this one."""
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_registered_models()
    return path


@pytest.fixture
def store(empty_store, tmp_path, monkeypatch):
    """A real SQLite store of the test's own, also for the commands that it starts."""
    uri = f"sqlite:///{shutil.copy(empty_store, tmp_path)}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")
    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient()
    mlflow.set_experiment(experiment_id=client.create_experiment("test", str(tmp_path / "artifacts")))
    yield client
    mlflow.end_run()


@pytest.fixture(scope="module")
def ray_running():
    """One quiet local Ray for a module's retrains."""
    with ray_session():
        yield


@pytest.fixture(scope="session")
def public_data():
    if "CHURNFLOW_DATA" not in os.environ:
        pytest.skip("CHURNFLOW_DATA does not name the folder of public data")
    return Path(os.environ["CHURNFLOW_DATA"])
