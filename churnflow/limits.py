"""Input past these gets a quick refusal. docs/data.md states them."""

from contextlib import suppress
from pathlib import Path

import psutil

from churnflow.errors import InputError

MAX_CLASSES = 5_000
MAX_COLUMNS = 20_000
MAX_COMBINATIONS = 2_000_000
MAX_CUTOFFS = 50
MAX_SLICE_VALUES = 1_000
MAX_STUDENTS = 2_000
MAX_SETTINGS_BYTES = 1_000_000


def free_memory() -> float:
    """In bytes. psutil knows only the host's, so a container's limit is read too."""
    free = float(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss)
    return free


def require_memory(needed: float, subject: str) -> None:
    """`subject` starts the message, as in "These rows need"."""
    if needed > (free := free_memory()):
        raise InputError(
            f"{subject} at least {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. Use a larger "
            "machine, or fewer rows: a glob can pick the newest partitions."
        )
