"""Which rows a model, and every model inside it, has seen, and the file that says so."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from churnflow.data.dataset import Dataset
from churnflow.data.format_1_rows import Format1Rows
from churnflow.data.recognition import MOST_ROWS_WITH_VIEWS, NEW, KnownRows, Match
from churnflow.data.times import SeenUntil
from churnflow.data.views import View
from churnflow.errors import InputError

FORMAT = 2
FILE = "churnflow_rows.npz"

Record = KnownRows | SeenUntil | Format1Rows
# The tag of each kind of record in the file. Format 1 had only the last kind, and no tags.
_KINDS: dict[str, type[Record]] = {"rows": KnownRows, "until": SeenUntil, "format 1": Format1Rows}


@dataclass(frozen=True)
class Lineage:
    """`complete` is false when some part of the model saw rows that nobody recorded."""

    records: tuple[Record, ...] = ()
    complete: bool = False

    def __add__(self, other: "Lineage") -> "Lineage":
        return Lineage((*self.records, *other.records), self.complete and other.complete)

    @property
    def columns(self) -> list[str]:
        """Those by which it knows rows again."""
        keys = (getattr(record, name, None) for record in self.records for name in ("key", "time"))
        return [*(name for record in self.records for name in record.features), *filter(None, keys)]

    def find(self, data: Dataset, *, exact_only: bool = False) -> tuple[Match, "Lineage"]:
        """The part that each of the data's rows had, and the lineage of the rows that the data lacks."""
        match, rest = Match(np.full(len(data), NEW, dtype=np.uint8)), list[Record]()
        for record in self.records:
            for name in record.features:
                try:
                    data.label_of(name)
                except InputError as error:
                    raise InputError(f"{error} It is needed to recognise the rows that a model has seen.") from None
            own, found = record.find(data, exact_only=exact_only)
            match |= own
            rest += [] if found.all() else [record.take(np.flatnonzero(~found))]
        return match, replace(self, records=tuple(rest))

    def save(self, folder: Path) -> None:
        arrays, entries = dict[str, np.ndarray](), []
        for number, record in enumerate(self.records, start=1):
            values = vars(_for_storage(record)).items()
            arrays |= {f"{number}_{name}": value for name, value in values if isinstance(value, np.ndarray)}
            tag = next(tag for tag, kind in _KINDS.items() if isinstance(record, kind))
            entries.append({"kind": tag} | {name: value for name, value in values if not isinstance(value, np.ndarray)})
        index = json.dumps({"format": FORMAT, "complete": self.complete, "records": entries})
        np.savez(folder / FILE, allow_pickle=False, index=np.array(index), **arrays)

    @classmethod
    def read(cls, folder: Path | None) -> "Lineage":
        """What is stored in a model's folder. Nothing is known of an external model."""
        if folder is None or not (folder / FILE).exists():
            return cls()
        with np.load(folder / FILE, allow_pickle=False) as arrays:
            index = json.loads(str(arrays["index"]))
            if index["format"] > FORMAT:
                raise InputError("The model's row fingerprints were written by a newer churnflow. Upgrade it.")
            records = [_record(entry, number, arrays) for number, entry in enumerate(index["records"], start=1)]
        return cls(tuple(records), index["complete"])


def _for_storage(record: Record) -> Record:
    if not isinstance(record, KnownRows) or record.partial.shape[1] < len(record.parts):
        return record
    # In order of a hash, the first rows are a fair sample and the table's own order is not given away.
    shuffled = record.take(np.argsort(record.exact, kind="stable"))
    return replace(shuffled, partial=shuffled.partial[:, :MOST_ROWS_WITH_VIEWS])


def _record(entry: dict[str, Any], number: int, arrays: Mapping[str, np.ndarray]) -> Record:
    kind = _KINDS[entry.pop("kind", "format 1")]
    values: dict[str, Any] = entry | {"features": tuple(entry["features"])}
    values |= {item.name: arrays[name] for item in fields(kind) if (name := f"{number}_{item.name}") in arrays}
    if kind is KnownRows:
        values["views"] = tuple(View(tuple(columns), decimals) for columns, decimals in entry["views"])
    return kind(**values)
