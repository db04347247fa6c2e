"""One entry of a model's history, whole or in its essentials."""

import getpass
import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np

from churnflow.errors import InputError
from churnflow.models.card import StoredThreshold

# Format 2 added fields with defaults, so format 1 opens as it is.
FORMAT = 2
_SKETCH_ROWS = 48
# Unity Catalog's limit for a tag.
_MAX_CHARACTERS = 1_000
_ESSENTIAL_METRICS = "rows", "accuracy_change", "bad_churn"
_ESSENTIAL_SKETCH_ROWS, _LEAST_REASON = 12, 60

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
        whole: False where only its essentials are left.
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
    whole: bool = True
    format: int = FORMAT

    @property
    def moved(self) -> bool:
        return self.action != "decision" and self.state == "done"

    def essentials(self, **more: str) -> str:
        """As JSON that fits in any registry's tag. The reason is cut first, and then whole fields go."""
        metrics = {
            name: value and round(value, 6) for name, value in self.metrics.items() if name in _ESSENTIAL_METRICS
        }
        content: dict[str, Any] = (
            asdict(self) | more | {"metrics": metrics, "sketch": self.sketch[:_ESSENTIAL_SKETCH_ROWS]}
        )
        content |= {"whole": False, "reason": self.reason[:_MAX_CHARACTERS]}
        del content["report"], content["data_hash"]
        spare = iter(("metrics", "sketch", "champion_hash", "who", "run_id", "threshold"))
        while len(text := json.dumps(content, separators=(",", ":"))) > _MAX_CHARACTERS:
            if len(json.dumps(content["reason"])) > _LEAST_REASON:
                content["reason"] = content["reason"][: len(content["reason"]) * 9 // 10]
            else:
                del content[next(spare)]
        return text

    @classmethod
    def parse(cls, content: dict[str, Any]) -> "Record":
        require_known_format(content)
        threshold = content.get("threshold") and StoredThreshold(*content["threshold"])
        values: dict[str, Any] = {"who": "unknown", **content, "threshold": threshold, "format": FORMAT}
        return cls(**values)


def require_known_format(content: dict[str, Any]) -> None:
    if content["format"] > FORMAT:
        raise InputError("This model's history was written by a newer churnflow. Upgrade it.")


def sketch_of(hashes: np.ndarray) -> list[str]:
    return [f"{value:016x}"[:12] for value in np.unique(hashes)[:_SKETCH_ROWS].tolist()]


def overlap(first: list[str], second: list[str]) -> bool:
    """Whether at least half of the smaller set of rows is in the larger."""
    if not first or not second:
        return False
    reach = min(max(first), max(second))
    a, b = ({value for value in sketch if value <= reach} for sketch in (first, second))
    return len(a & b) >= max(1, min(len(a), len(b)) / 2)
