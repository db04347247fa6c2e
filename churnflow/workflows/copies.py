"""Local copies of a run's report and summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from churnflow.errors import InputError
from churnflow.evaluator.judging import REPORT


@dataclass(frozen=True)
class Copies:
    report: str | Path | None
    summary: str | Path | None

    def __post_init__(self) -> None:
        for path in (Path(name) for name in (self.report, self.summary) if name):
            if path.is_dir() or not path.parent.is_dir():
                raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")

    def write(self, files: Mapping[str, Any]) -> None:
        for path, name in ((self.report, REPORT), (self.summary, "summary.md")):
            if path:
                Path(path).write_text(files[name], encoding="utf-8")
