"""One writer at a time per model. Aliases have no compare-and-swap, but creating a registered model is atomic."""

import json
import os
import random
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from churnflow.errors import ChurnflowError

LEASE_SECONDS = 30.0
_WAIT_SECONDS = 120.0


def _place() -> str:
    """Process ids mean something only on one host, since its last boot, and within one container."""
    namespace = Path("/proc/self/ns/pid")
    return (
        f"{socket.gethostname()} {round(psutil.boot_time(), -1)} "
        f"{namespace.stat().st_ino if namespace.exists() else ''}"
    )


class _Locks:
    """A dead holder's lock is never taken from it, since two takers could race. The next number is taken instead."""

    def __init__(self, client: MlflowClient, model: str) -> None:
        self.client, self.model = client, model
        self.me = json.dumps({"place": _place(), "pid": os.getpid(), "token": uuid.uuid4().hex})
        self.first_seen: dict[str, float] = {}

    def name(self, number: int) -> str:
        return f"{self.model[:200]}_churnflow_lock_{number}"

    def holder(self, number: int) -> str | None:
        try:
            return self.client.get_registered_model(self.name(number)).description or ""
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise

    def is_dead(self, holder: str) -> bool:
        # Timed on this clock alone, so that clocks need not agree.
        if time.monotonic() - self.first_seen.setdefault(holder, time.monotonic()) > LEASE_SECONDS:
            return True
        try:
            owner = json.loads(holder)
            return owner["place"] == _place() and psutil.Process(owner["pid"]).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True
        except (ValueError, KeyError, psutil.Error):
            return False

    def try_to_take(self) -> int | None:
        passed: list[str] = []
        while (holder := self.holder(len(passed))) not in (None, self.me):
            if not self.is_dead(str(holder)):
                return None
            passed.append(str(holder))
        try:
            if holder is None:
                self.client.create_registered_model(self.name(len(passed)), description=self.me)
        except MlflowException as error:
            if error.error_code == "RESOURCE_ALREADY_EXISTS":
                return None
            raise
        # Someone may have cleared the dead locks and taken the first anew in the meantime.
        if all(self.holder(number) == dead for number, dead in enumerate(passed)):
            return len(passed)
        self.client.delete_registered_model(self.name(len(passed)))
        return None

    def release(self, number: int) -> None:
        if self.holder(number) != self.me:
            return
        while (holder := self.holder(number + 1)) is not None and self.is_dead(holder):
            number += 1
        for lower in range(number + 1):
            self.client.delete_registered_model(self.name(lower))


@contextmanager
def locked(client: MlflowClient, model: str) -> Iterator[Callable[[], None]]:
    """Yields a check to call before each write, which stops a holder that is close to losing its lease."""
    locks, began = _Locks(client, model), time.monotonic()
    while True:
        taken_at = time.monotonic()
        if (number := locks.try_to_take()) is not None:
            break
        if taken_at - began > _WAIT_SECONDS:
            raise ChurnflowError(f"Other jobs kept {model!r} locked for {_WAIT_SECONDS:.0f} seconds. Try again.")
        time.sleep(random.uniform(0.02, 0.2))

    def still_held() -> None:
        if time.monotonic() - taken_at > LEASE_SECONDS * 2 / 3:
            raise ChurnflowError("The registry answered too slowly to change it safely. Run the command again.")

    try:
        yield still_held
    finally:
        # A lock that cannot be removed dies with its lease.
        with suppress(MlflowException):
            if time.monotonic() - taken_at < LEASE_SECONDS * 2 / 3:
                locks.release(number)
