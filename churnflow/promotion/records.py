"""One entry of a model's history, as it is stored in the registry."""

import getpass
import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from churnflow.errors import InputError
from churnflow.models.card import StoredThreshold

# Format 2 added fields with defaults, so format 1 opens as it is.
FORMAT = 2
_SKETCH_ROWS = 48
# PostgreSQL holds 5,000 characters in a registered model's tag.
_MAX_CHARACTERS = 4_800

Action = Literal["first", "promote", "force", "rollback", "decision", "outside"]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


@dataclass(frozen=True)
class Record:
    """One event in the history of an alias.

    Attributes:
        action: "decision" moved nothing, and "outside" is a move that churnflow only noticed.
        champion: The version that held the alias before.
        candidate: The version that was judged, or that the alias moved to.
        state: A move is "pending" from just before the alias is set until just after.
        sketch: The smallest hashes of the gate rows, by which a second try on them is known.
        champion_hash, candidate_hash: Of the files that were judged.
        threshold: The one that production applies to the candidate's scores, if it was declared.
        refit: The candidate has trained on the rows, and was judged by its rehearsal's predictions for them.
    """

    action: Action
    alias: str
    champion: str | None
    candidate: str | None
    reason: str
    verdict: str | None = None
    state: Literal["pending", "done", "abandoned"] = "done"
    metrics: dict[str, float | None] = field(default_factory=dict)
    data_hash: str | None = None
    sketch: list[str] = field(default_factory=list)
    champion_hash: str | None = None
    candidate_hash: str | None = None
    threshold: StoredThreshold | None = None
    refit: bool = False
    run_id: str | None = None
    report: str | None = None
    who: str = field(default_factory=_user)
    when: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    number: int = 0
    format: int = FORMAT

    @property
    def moved(self) -> bool:
        return self.action != "decision" and self.state == "done"

    def dump(self) -> str:
        """The reason is cut if it must be. The version's own tag keeps all of it."""
        content = asdict(self)
        while len(text := json.dumps(content, ensure_ascii=False)) > _MAX_CHARACTERS and content["reason"]:
            content["reason"] = content["reason"][: len(content["reason"]) * 3 // 4]
        return text

    @classmethod
    def parse(cls, text: str) -> "Record":
        content = json.loads(text)
        if content["format"] > FORMAT:
            raise InputError("This model's history was written by a newer churnflow. Upgrade it.")
        threshold = content.get("threshold") and StoredThreshold(*content["threshold"])
        return cls(**content | {"threshold": threshold, "format": FORMAT})


def sketch_of(hashes: np.ndarray) -> list[str]:
    return [f"{value:016x}"[:12] for value in np.unique(hashes)[:_SKETCH_ROWS].tolist()]


def overlap(first: list[str], second: list[str]) -> bool:
    """Whether at least half of the smaller set of rows is in the larger."""
    if not first or not second:
        return False
    reach = min(max(first), max(second))
    a, b = ({value for value in sketch if value <= reach} for sketch in (first, second))
    return len(a & b) >= max(1, min(len(a), len(b)) / 2)
