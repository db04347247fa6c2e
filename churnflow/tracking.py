"""Writing to the MLflow tracking store. Only the driver does."""

import hashlib
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import requests
import sqlalchemy.exc
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from churnflow.environment import environment
from churnflow.errors import ChurnflowError, InputError

_TABLES_TAG = "mlflow.loggedArtifacts"
_EXPERIMENTS_AT_ONCE = 100
STORE_ERRORS = MlflowException, requests.RequestException, sqlalchemy.exc.SQLAlchemyError


def database_file() -> Path | None:
    """The tracking store's file, if it is SQLite."""
    uri = mlflow.get_tracking_uri()
    return Path(uri.removeprefix("sqlite:///")) if uri.startswith("sqlite:///") else None


def connect(*, to_write: bool = True) -> MlflowClient:
    """A client for MLflow's configured stores."""
    database = database_file()
    if database is None or not database.parent.is_dir():
        return MlflowClient()
    if not os.access(database.parent, os.W_OK):
        # MLflow would try again and again for minutes.
        if to_write or not database.exists():
            raise InputError(
                f"MLflow's store is {database}, whose folder cannot be written to. Run this in another folder, "
                "or set MLFLOW_TRACKING_URI."
            )
        return MlflowClient()
    # Processes that create a SQLite store at the same moment corrupt its schema.
    with FileLock(database.with_name(f".{database.name}.lock")):
        return MlflowClient()


@contextmanager
def store_errors() -> Iterator[None]:
    """Turn a failing store, or a file that cannot be written, into one clear error."""
    try:
        yield
    except STORE_ERRORS as error:
        raise ChurnflowError(
            f"MLflow's store failed, so the job stopped. It is safe to run again. {one_line(error)}"
        ) from error
    except OSError as error:
        raise ChurnflowError(
            f"A file could not be used, so the job stopped. It is safe to run again. {error}"
        ) from error


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


def download(uri: str, folder: str) -> str | None:
    """The path of a run's file or folder. None if it is gone, or closed to this user."""
    try:
        with environment({"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}):
            return download_artifacts(uri, dst_path=folder)
    except Exception:  # Each kind of artifact store raises its own.
        return None


def current_experiment() -> str:
    outer = mlflow.active_run()
    return outer.info.experiment_id if outer else mlflow.tracking.fluent._get_experiment_id()


def tag_for(text: str) -> str:
    """A value that stands for any text in a tag, and is safe in a search."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def search_everywhere(client: MlflowClient, query: str, *, deleted: bool = False) -> list[Any]:
    """The runs of every experiment that match, newest first."""
    view = ViewType.ALL if deleted else ViewType.ACTIVE_ONLY
    experiments = [found.experiment_id for found in pages(partial(client.search_experiments, view))]
    runs = (
        run
        for start in range(0, len(experiments), _EXPERIMENTS_AT_ONCE)
        for run in pages(partial(client.search_runs, experiments[start : start + _EXPERIMENTS_AT_ONCE], query, view))
    )
    return sorted(runs, key=lambda run: -run.info.start_time)


def pages(search: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


def json_ready(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    id: str

    @cached_property
    def info(self) -> Any:
        return self.client.get_run(self.id).info

    def log(
        self,
        metrics: Mapping[str, float] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        steps: list[Mapping[str, float]] | None = None,
    ) -> None:
        """`steps` are further metrics, one mapping per step."""
        now = int(time.time() * 1000)
        points = [(0, metrics or {}), *enumerate(steps or [])]
        self.client.log_batch(
            self.id,
            [Metric(key, float(value), now, step) for step, values in points for key, value in values.items()],
            [Param(key, str(value)[:6000]) for key, value in (params or {}).items()],
            [RunTag(key, str(value)[:8000]) for key, value in (tags or {}).items()],
        )

    def log_datasets(self, origins: Iterable[tuple[str, str]], context: str) -> None:
        """Each is a URI and a digest. `context` is "training" or "evaluation"."""
        inputs = []
        for uri, digest in origins:
            name, kind = uri.rstrip("/").rpartition("/")[2], uri.partition("://")[0] if "://" in uri else "local"
            dataset = Dataset(name, digest[:32], kind, json.dumps({"uri": uri}))
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
        if inputs:
            self.client.log_inputs(self.id, inputs)

    def log_json(self, content: Mapping[str, Any], file: str) -> None:
        self.client.log_dict(self.id, json_ready(content), file)

    def log_bytes(self, content: bytes, file: str) -> None:
        with TemporaryDirectory() as folder:
            Path(folder, file).write_bytes(content)
            self.client.log_artifact(self.id, str(Path(folder, file)))

    def log_tables(self, tables: Mapping[str, Any]) -> None:
        """DataFrames by file name, as tables in the MLflow UI. `log_table` would append to earlier ones."""
        for file, table in tables.items():
            self.client.log_text(
                self.id,
                table.to_json(orient="split", index=False, date_format="iso", default_handler=str),
                file,
            )
        listed = json.loads(self.client.get_run(self.id).data.tags.get(_TABLES_TAG, "[]"))
        listed += [
            {"path": file, "type": "table"} for file in tables if file not in [entry["path"] for entry in listed]
        ]
        self.log(tags={_TABLES_TAG: json.dumps(listed)})

    def child(self, name: str, tags: Mapping[str, str], failed: bool = False, **values: Any) -> None:
        """A finished child run. `values` are as for `log`."""
        tags = {"mlflow.parentRunId": self.id, **tags}
        child = Run(self.client, self.client.create_run(self.info.experiment_id, run_name=name, tags=tags).info.run_id)
        child.log(**values)
        self.client.set_terminated(child.id, "FAILED" if failed else "FINISHED")

    def link(self, file: str) -> str:
        """Where a person can open one of the run's files."""
        server = mlflow.get_tracking_uri()
        if server.startswith("http"):
            host = re.sub(r"//[^/]*@", "//", server.rstrip("/"))
            return f"{host}/#/experiments/{self.info.experiment_id}/runs/{self.id}/artifacts/{file}"
        return f"{self.info.artifact_uri}/{file}"


@contextmanager
def start_run(client: MlflowClient, name: str, run_id: str | None = None) -> Iterator[Run]:
    """The run that `mlflow run` made, or else a new one, nested in the caller's if there is one."""
    run_id = run_id or os.environ.pop("MLFLOW_RUN_ID", None)
    if run_id:
        client.update_run(run_id, status="RUNNING", name=name)
    else:
        outer = mlflow.active_run()
        tags = mlflow.tracking.context.registry.resolve_tags({"mlflow.parentRunId": outer.info.run_id} if outer else {})
        run_id = client.create_run(current_experiment(), run_name=name, tags=tags).info.run_id
    try:
        yield Run(client, str(run_id))
    except BaseException as error:
        # A store that is down cannot record that.
        if not isinstance(error, STORE_ERRORS):
            with suppress(*STORE_ERRORS):
                client.set_terminated(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise
    client.set_terminated(run_id)
