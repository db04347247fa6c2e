"""What is left of a table that was read as a stream. It can be judged like any other rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.data.parquet import ParquetTable


@dataclass(frozen=True, kw_only=True)
class MergedRows(Dataset):
    """`table` has only the labels and the columns that options name.

    Attributes:
        numbers, counts: Each row's place in the source, and how many rows it stands for.
        design: The arguments of `compare` that differ from those of the table's own columns.
        sample: A random sample of the rows, with every column.
        smallest_hashes: Of the features of all the rows.
    """

    source: ParquetTable
    numbers: np.ndarray
    counts: np.ndarray
    design: dict[str, Any] = field(default_factory=dict)
    sample: Dataset
    smallest_hashes: np.ndarray

    @property
    def examples(self) -> Dataset:
        return self.sample

    @cached_property
    def digest(self) -> str:
        return self.source.location.origin.digest

    def feature_hashes(self, names: Any) -> np.ndarray:
        return self.smallest_hashes

    def shown(self, rows: np.ndarray, names: Any) -> pd.DataFrame:
        if not (labels := self.sample.labels_among(names)):
            return pd.DataFrame(index=self.numbers[rows])
        return self.source.only(labels).take(self.numbers[rows]).rename(columns=str.strip)[labels]
