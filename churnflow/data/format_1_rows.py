"""The rows of a model in format 1, which kept only exact hashes, with no labels and none of the gate rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import hash_columns, hash_features, spread_copies
from churnflow.data.recognition import NEW, SELECTION, TRAINING, Match


@dataclass(frozen=True)
class Format1Rows:
    """`trained` and `selected` are hashes of the `key` column, or without one of the features."""

    features: tuple[str, ...]
    key: str | None
    trained: np.ndarray
    selected: np.ndarray
    trained_by_features: np.ndarray | None = None
    selected_by_features: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Self:
        """Its hashes of keys and of features are not lined up, so it is kept whole or not at all."""
        return self

    def find(self, data: Dataset, *, exact_only: bool = False) -> tuple[Match, np.ndarray]:
        """The data's rows among these, and the mask of these that it holds."""
        hashes = spread_copies(hash_features(data.features, self.features), data.labels)
        trained, selected = self.trained, self.selected
        if self.trained_by_features is not None and self.selected_by_features is not None:
            trained, selected = self.trained_by_features, self.selected_by_features
        parts, found = _parts(hashes, trained, selected), _is_in(np.append(trained, selected), hashes)
        # The old rows cannot show what chance gives, so the new ones stand in for them.
        often_equal = pd.Series(hashes).duplicated(keep=False).mean() > 0.15
        if self.key is not None and data.has([self.key]) and not exact_only:
            by_key = _parts(hash_columns([data.column(self.key)], len(data), exact=True), self.trained, self.selected)
            return Match(by_key if often_equal else np.minimum(parts, by_key)), found
        if not often_equal or found.mean() > 0.995 or np.mean(parts < NEW) < 0.05:
            return Match(parts), found
        if exact_only:
            return Match(np.full_like(parts, NEW)), np.zeros_like(found)
        return Match(parts, "too many new rows equal an old one by chance"), found


def _is_in(hashes: np.ndarray, among: np.ndarray) -> np.ndarray:
    return pd.Series(hashes).isin(among).to_numpy()


def _parts(hashes: np.ndarray, trained: np.ndarray, selected: np.ndarray) -> np.ndarray:
    return np.select([_is_in(hashes, trained), _is_in(hashes, selected)], [TRAINING, SELECTION], NEW).astype(np.uint8)
