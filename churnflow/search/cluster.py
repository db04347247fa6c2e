"""Starting Ray so that nothing leaves the machine, or joining a cluster that the user names."""

import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType

import psutil

from churnflow.environment import environment
from churnflow.errors import ChurnflowError, InputError

_REAL_HOME = "CHURNFLOW_REAL_HOME"

# Tune asks for workers with variables of its own, so those started in advance would go unused.
_NO_IDLE_WORKERS = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
# glibc hands large tensors back to the system after each step. Faulting them in again halves an LSTM's speed.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**27), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
# Ray's sockets lie up to 81 bytes below the root, and on macOS a socket's whole path holds 103.
_LONGEST_ROOT = 22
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
def ray_session(address: str | None = None) -> Iterator[None]:
    """A Ray that the caller has already started is used as it is, and left running."""
    with environment(dict(_TUNE)):
        import ray

        if ray.is_initialized():
            yield
            return
        before = signal.getsignal(signal.SIGTERM)
        try:
            with _local() if address in (None, "local") else _joined(str(address)):
                _on_terminate(_interrupt)
                yield
        finally:
            _on_terminate(before)


def use_real_home() -> None:
    """For a worker of a local Ray, which has started with a private one."""
    if _REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ["USERPROFILE"] = os.environ[_REAL_HOME]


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
def _local() -> Iterator[None]:
    """No switch below is a documented opt-out, so a test watches every address that is contacted."""
    import ray
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    home = _private_home().name
    if not Path(home, ".ray", "auth_token").exists():
        # Something has cleared the temporary files since the last start.
        _private_home.cache_clear()
        home = _private_home().name
    inherited = {
        "HOME": home,
        "USERPROFILE": home,
        _REAL_HOME: str(Path.home()),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path),
        "MLFLOW_RUN_ID": None,
        **_KEEP_MEMORY,
    }
    # That variable binds Ray's own processes to loopback. This one may have read it already, on importing Ray.
    was_enabled, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with environment(inherited), _without_api_server():
            # Ray would go on using the token of the last cluster that this process met.
            AuthenticationTokenLoader.instance().reset_cache()
            ray.init(
                address="local",
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=str(Path(home, "r")),
                _system_config=_NO_IDLE_WORKERS,
            )
        # One machine needs no autoscaler or log relay, and they slow both training and the stop.
        _kill(_started(home, "monitor.py"))
        yield
    finally:
        started = _started(home)
        ray.shutdown()
        # Ray leaves its workers and agents to notice by themselves that it has gone.
        _kill(started)
        AuthenticationTokenLoader.instance().reset_cache()
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled
        for session in Path(home).glob("r/session_*"):
            shutil.rmtree(session, ignore_errors=True)


@contextmanager
def _without_api_server() -> Iterator[None]:
    """Even with the dashboard and statistics off, that server starts and queries the clouds' metadata addresses."""
    from ray._private.node import Node

    start = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        Node.start_api_server = start


@cache
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """Ray lets everyone write to its folders, so they go inside one that only this user can enter.

    It lasts as long as this process, since a later start of Ray touches the folders of an earlier one.
    """
    home = tempfile.TemporaryDirectory(prefix="ray", dir=_short_root(), ignore_cleanup_errors=True)
    Path(home.name, ".ray").mkdir(mode=0o700)
    Path(home.name, ".ray", "auth_token").touch(mode=0o600)
    Path(home.name, ".ray", "auth_token").write_text(secrets.token_hex(32))
    return home


def _short_root() -> str:
    """A temporary folder whose path leaves room for Ray's sockets. A batch scheduler's TMPDIR often does not."""
    for root in (os.environ.get("RAY_TMPDIR"), tempfile.gettempdir(), "/tmp", "/var/tmp"):
        if root and os.access(root, os.W_OK) and (os.name == "nt" or len(os.fsencode(root)) <= _LONGEST_ROOT):
            return root
    raise ChurnflowError(f"Ray needs a folder whose path has at most {_LONGEST_ROOT} bytes. Name one in RAY_TMPDIR.")


def _started(home: str, *scripts: str) -> list[psutil.Process]:
    """The processes that this one started for the Ray in `home`, or only those scripts, with their own children."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            words = child.cmdline()
            if any(home in word for word in words) and (not scripts or any(word.endswith(scripts) for word in words)):
                found += [child, *child.children(recursive=True)]
    return found


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
