"""Local copies of a run's report and summary."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from churnflow.errors import InputError
from churnflow.evaluator.judging import REPORT
from churnflow.tracking import database_file

_DATA_ENDINGS = {".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx", ".npz", ".gz", ".yaml", ".yml", ".db"}


@dataclass(frozen=True)
class ReportFiles:
    report: Path | None
    summary: Path | None

    @classmethod
    def checked(cls, report: str | Path | None, summary: str | Path | None, *inputs: Any) -> Self:
        """Refuse now what could not be written later, and what would overwrite one of the command's `inputs`."""
        paths = [Path(name).expanduser() if name else None for name in (report, summary)]
        kept = [os.path.expanduser(name) for name in (*inputs, database_file()) if isinstance(name, str | os.PathLike)]
        for path in filter(None, paths):
            is_input = any(
                os.path.exists(name) and os.path.exists(path) and os.path.samefile(name, path) for name in kept
            )
            if is_input or (os.path.isfile(path) and path.suffix.lower() in _DATA_ENDINGS):
                raise InputError(f"Writing {path} would overwrite data or settings. Name another file.")
            require_writable(path)
        if report and summary and len({path.resolve() for path in filter(None, paths)}) == 1:
            raise InputError("--report and --summary name the same file.")
        return cls(*paths)

    def write(self, files: Mapping[str, Any]) -> None:
        for path, name in ((self.report, REPORT), (self.summary, "summary.md")):
            if path:
                path.write_text(files[name], encoding="utf-8")


def require_writable(path: Path) -> None:
    try:
        is_new = not os.path.lexists(path)
        path.open("a").close()
        if is_new:
            path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
