"""The out-of-sample predictions that are stored with a refit, so that it can be judged again on its own table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import mix, number_copies
from churnflow.data.views import hash_labels, hash_rows
from churnflow.errors import InputError
from churnflow.runtime.predictions import Predictions

FORMAT = 2
FILE = "churnflow_rehearsal.npz"


class Likeness(NamedTuple):
    """How a refit compares with one fold's model, on rows that both have trained on.

    Attributes:
        churn, rehearsed_churn: Of each, against the champion.
        disagreement: The fraction of the rows on which the two differ.
    """

    churn: float
    rehearsed_churn: float
    disagreement: float


@dataclass(frozen=True)
class Rehearsal:
    """Predictions for some of a model's training rows, by models that neither learnt from them nor were chosen on them.

    Attributes:
        features: The columns that the rows are known by.
        rows: A hash of each row.
    """

    features: tuple[str, ...]
    rows: np.ndarray
    predictions: Predictions
    likeness: Likeness | None = None

    @classmethod
    def of(cls, data: Dataset, features: Sequence[str], predictions: Predictions, likeness: Likeness | None) -> Self:
        return cls(tuple(features), _hashes(data, features), predictions, likeness)

    def find(self, data: Dataset) -> np.ndarray:
        """Each row's position among these, or -1."""
        return pd.Index(self.rows).get_indexer(pd.Index(_hashes(data, self.features)))

    def save(self, folder: Path) -> None:
        # In order of the hashes, the table's own order is not given away.
        order, found = np.argsort(self.rows), self.predictions
        index = json.dumps({"format": FORMAT, "features": self.features, "likeness": self.likeness})
        arrays = {"rows": self.rows[order], "labels": found.labels[order], "probabilities": found.soft[order]}
        np.savez_compressed(folder / FILE, allow_pickle=False, index=np.array(index), **arrays)

    @classmethod
    def read(cls, folder: Path | None, classes: tuple[Any, ...]) -> Self | None:
        if folder is None or not (folder / FILE).exists():
            return None
        with np.load(folder / FILE, allow_pickle=False) as arrays:
            index = json.loads(str(arrays["index"]))
            if index["format"] > FORMAT:
                raise InputError("The model's rehearsal was written by a newer churnflow. Upgrade it.")
            predictions = Predictions(classes, arrays["labels"], arrays["probabilities"])
            likeness = index["likeness"] and Likeness(*index["likeness"])
            return cls(tuple(index["features"]), arrays["rows"], predictions, likeness)


def _hashes(data: Dataset, features: Sequence[str]) -> np.ndarray:
    """Rows with the same features and label are told apart by their order, and it does not matter which is which."""
    hashes = mix(hash_rows(data, features).astype(np.uint64)) + hash_labels(data.labels)
    return mix(mix(hashes) + number_copies(hashes).astype(np.uint64))
