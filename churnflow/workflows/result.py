"""What a command returns."""

from dataclasses import dataclass, field
from typing import Any

from churnflow.comparison import Comparison
from churnflow.promotion.decision import Decision
from churnflow.tracking import json_ready


@dataclass(frozen=True)
class Result:
    """Attributes:
    champion_version: The champion that the candidate was judged against; after `train` and
        `rollback`, the version that is champion now.
    promoted: Whether the production alias moved to the candidate.
    notes: What a person should know, ending with what to do next.
    details: Further facts, which differ by command.
    table: The rows that `sample` drew.
    """

    metrics: dict[str, float] | None = None
    verdict: str | None = None
    run_id: str | None = None
    champion_version: int | None = None
    candidate_version: int | None = None
    promoted: bool | None = None
    report: str | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    comparison: Comparison | None = field(default=None, repr=False)
    decision: Decision | None = field(default=None, repr=False)
    table: Any = field(default=None, repr=False)

    def __getitem__(self, key: str) -> Any:
        """The keys of `--json`."""
        if key == "positive" and self.comparison:
            return self.comparison.positive
        return self.details[key] if key in self.details else getattr(self, key)

    def to_json(self) -> dict[str, Any]:
        own = {
            name: value
            for name, value in vars(self).items()
            if name not in ("details", "comparison", "decision", "table")
        }
        own |= {"decision": self.decision.to_dict() if self.decision else None}
        own |= {"positive": self.comparison.positive if self.comparison else None}
        return json_ready({name: value for name, value in own.items() if value is not None} | self.details)
