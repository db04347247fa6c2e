"""One writer at a time per model, since aliases have no compare-and-swap.

A writer puts its claim in a tag of its own, and then reads the tags. It may go on only if it sees no other claim.
Of two that claim at once, the later reader sees both, so they never both go on.
"""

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
CLAIM = "churnflow_lock_"
_WAIT_SECONDS = 120.0


def _place() -> str:
    """Process ids mean something only on one host, since its last boot, and within one container."""
    namespace = Path("/proc/self/ns/pid")
    return (
        f"{socket.gethostname()} {round(psutil.boot_time(), -1)} "
        f"{namespace.stat().st_ino if namespace.exists() else ''}"
    )


class _Claims:
    """No key is used twice, so removing a dead claim can never remove a live one."""

    def __init__(self, client: MlflowClient, model: str) -> None:
        self.client, self.model = client, model
        self.first_seen: dict[str, float] = {}

    def remove(self, key: str) -> None:
        try:
            self.client.delete_registered_model_tag(self.model, key)
        except MlflowException:
            # Another writer may just have removed it.
            if key in self.client.get_registered_model(self.model).tags:
                raise

    def is_dead(self, key: str, holder: str) -> bool:
        # Timed on this clock alone, so that clocks need not agree.
        if time.monotonic() - self.first_seen.setdefault(key, time.monotonic()) > LEASE_SECONDS:
            return True
        try:
            owner = json.loads(holder)
            return owner["place"] == _place() and psutil.Process(owner["pid"]).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True
        except (ValueError, KeyError, psutil.Error):
            return False

    def live(self) -> set[str]:
        """The dead ones are removed on the way."""
        tags = self.client.get_registered_model(self.model).tags
        claims = {key for key in tags if key.startswith(CLAIM)}
        for key in (dead := {key for key in claims if self.is_dead(key, tags[key])}):
            self.remove(key)
        return claims - dead

    def try_to_take(self) -> str | None:
        if self.live():
            return None
        key = CLAIM + uuid.uuid4().hex
        self.client.set_registered_model_tag(self.model, key, json.dumps({"place": _place(), "pid": os.getpid()}))
        if self.live() == {key}:
            return key
        self.remove(key)
        return None


@contextmanager
def locked(client: MlflowClient, model: str) -> Iterator[Callable[[], None]]:
    """Yields a check to call before each write, which stops a holder that is close to losing its lease."""
    claims, began = _Claims(client, model), time.monotonic()
    while True:
        taken_at = time.monotonic()
        if key := claims.try_to_take():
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
        # A claim that cannot be removed dies with its lease.
        with suppress(MlflowException):
            claims.remove(key)
