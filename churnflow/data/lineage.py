"""Which rows a model, and every model inside it, has seen."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import hash_columns, hash_features, spread_copies
from churnflow.errors import InputError

FORMAT = 1
FILE = "churnflow_rows.npz"


@dataclass(frozen=True)
class Identity:
    """One way to recognise a row: by `key`, an id or group column, or else by its `features`."""

    features: tuple[str, ...]
    key: str | None = None

    def hashes(self, data: Dataset) -> np.ndarray:
        if self.key is not None:
            return hash_columns([data.column(self.key)], len(data), exact=True)
        for name in self.features:
            try:
                data.label_of(name)
            except InputError as error:
                raise InputError(f"{error} It is needed to recognise the rows that a model has seen.") from None
        return spread_copies(hash_features(data.features, self.features), data.labels)


@dataclass(frozen=True)
class Seen:
    """Hashes of the rows that fitted weights, and of those that chose or calibrated the model.

    With a key, `fallback` holds the same rows by their features, for files that lack the key.
    """

    identity: Identity
    trained: np.ndarray
    selected: np.ndarray
    fallback: "Seen | None" = None

    def merge(self, other: "Seen") -> "Seen":
        fallback = self.fallback.merge(other.fallback) if self.fallback and other.fallback else None
        trained, selected = np.union1d(self.trained, other.trained), np.union1d(self.selected, other.selected)
        return Seen(self.identity, trained, selected, fallback)


@dataclass(frozen=True)
class Lineage:
    """`complete` is false when some part of the model saw rows that nobody recorded."""

    records: tuple[Seen, ...] = ()
    complete: bool = False

    def __add__(self, other: "Lineage") -> "Lineage":
        merged: dict[Identity, Seen] = {}
        for record in (*self.records, *other.records):
            known = merged.get(record.identity)
            merged[record.identity] = known.merge(record) if known else record
        return Lineage(tuple(merged.values()), self.complete and other.complete)

    def find(self, data: Dataset, known: dict[Identity, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows trained on, and of those selected on. `known` caches the data's hashes."""
        trained, selected = np.zeros((2, len(data)), dtype=bool)
        for record in self.records:
            if record.fallback and not data.has([str(record.identity.key)]):
                record = record.fallback
            if record.identity not in known:
                known[record.identity] = record.identity.hashes(data)
            trained |= is_in(known[record.identity], record.trained)
            selected |= is_in(known[record.identity], record.selected)
        return trained, selected

    def save(self, folder: Path) -> None:
        arrays, entries = {}, []
        for record in self.records:
            entries.append(asdict(record.identity))
            for suffix, seen in (("", record), ("_by_features", record.fallback)):
                if seen:
                    arrays[f"{len(entries)}_trained{suffix}"] = seen.trained
                    arrays[f"{len(entries)}_selected{suffix}"] = seen.selected
        index = json.dumps({"format": FORMAT, "complete": self.complete, "records": entries})
        np.savez(folder / FILE, allow_pickle=False, index=np.array(index), **arrays)

    @classmethod
    def read(cls, folder: Path | None) -> "Lineage":
        """What is stored in a model's folder. Nothing is known of a model from elsewhere."""
        if folder is None or not (folder / FILE).exists():
            return cls()
        with np.load(folder / FILE, allow_pickle=False) as arrays:
            index = json.loads(str(arrays["index"]))
            if index["format"] > FORMAT:
                raise InputError("The model's row fingerprints were written by a newer churnflow. Upgrade it.")
            records = []
            for number, entry in enumerate(index["records"], start=1):
                features, fallback = tuple(entry["features"]), None
                trained, selected = f"{number}_trained", f"{number}_selected"
                if entry["key"] is not None:
                    by_features = arrays[f"{trained}_by_features"], arrays[f"{selected}_by_features"]
                    fallback = Seen(Identity(features), *by_features)
                records.append(Seen(Identity(features, entry["key"]), arrays[trained], arrays[selected], fallback))
        return cls(tuple(records), index["complete"])


def is_in(hashes: np.ndarray, among: np.ndarray) -> np.ndarray:
    return pd.Series(hashes).isin(among).to_numpy()
