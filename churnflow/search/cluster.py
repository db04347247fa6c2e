"""Starting Ray so that nothing leaves the machine, or joining a cluster that the user names."""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partialmethod
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import psutil

from churnflow.errors import InputError

REAL_HOME = "CHURNFLOW_REAL_HOME"

# Tune asks for workers with variables of its own, so those started in advance would go unused.
_NO_IDLE_WORKERS = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
# glibc hands large tensors back to the system after each step. Faulting them in again halves an LSTM's speed.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**27), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
_TUNE = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


@contextmanager
def environment(values: dict[str, str | None]) -> Iterator[None]:
    """Set variables for a while. None unsets one."""

    def apply(settings: dict[str, str | None]) -> None:
        for name, value in settings.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """A Ray that the caller has already started is used as it is, and left running."""
    with environment(dict(_TUNE)), tempfile.TemporaryDirectory(prefix="churnflow-home-") as home:
        import ray

        if ray.is_initialized():
            yield
            return
        before = signal.getsignal(signal.SIGTERM)
        try:
            with _local(home) if address in (None, "local") else _joined(str(address)):
                _on_terminate(_interrupt)
                yield
        finally:
            _on_terminate(before)


def _on_terminate(handler: object) -> None:
    if threading.current_thread() is threading.main_thread() and handler is not None:
        signal.signal(signal.SIGTERM, handler)  # type: ignore[arg-type]


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    if address.startswith("ray://"):
        raise InputError(
            "Ray Client would run Tune away from the driver. Submit the command as a Ray job, with --ray-address auto."
        )
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address!r}: {str(error).splitlines()[0]}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _local(home: str) -> Iterator[None]:
    """No switch below is a documented opt-out, so a test watches every address that is contacted."""
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Without this file in its home, a starting Ray queries the clouds' metadata addresses.
    Path(home, "ray_bootstrap_config.yaml").write_text("cluster_name: local\nprovider:\n  type: local\n")
    Path(home, ".ray").mkdir(mode=0o700)
    Path(home, ".ray", "auth_token").touch(mode=0o600)
    Path(home, ".ray", "auth_token").write_text(secrets.token_hex(32))
    inherited = {
        "HOME": home,
        "USERPROFILE": home,
        REAL_HOME: str(Path.home()),
        # This binds Ray to loopback. Ray reads it on import, which may already have happened here.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path),
        "MLFLOW_RUN_ID": None,
        **_KEEP_MEMORY,
    }
    # One machine needs no dashboard, autoscaler or log relay, and starting them takes a second.
    unneeded: dict[str, Any] = dict.fromkeys(
        ("start_api_server", "start_monitor", "start_log_monitor"), lambda *_, **__: None
    )
    with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        try:
            with environment(inherited), patch.multiple(Node, **unneeded):
                AuthenticationTokenLoader.instance().reset_cache()
                ray.init(
                    address="local",
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _system_config=_NO_IDLE_WORKERS,
                )
            yield
        finally:
            with patch.object(Node, "kill_all_processes", partialmethod(_kill_now, Node.kill_all_processes)):
                ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()


def _kill_now(node: Any, kill: Callable[..., None], **options: Any) -> None:
    """Ray gives each process a second to leave, though nothing in them is worth saving."""
    workers = []
    for started in node.all_processes.get("raylet", []):
        with suppress(psutil.Error):
            workers += psutil.Process(started.process.pid).children(recursive=True)
    kill(node, **options | {"allow_graceful": False})
    for worker in workers:
        with suppress(psutil.Error):
            worker.kill()
