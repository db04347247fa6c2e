"""The object behind `pyfunc.predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .answers import Answers, join
from .archive import restore
from .values import take

BATCH_ROWS = 65_536


def in_batches(answer: Callable[[Any], Answers], features: Any, rows: int = BATCH_ROWS) -> Answers:
    if not isinstance(features, pd.DataFrame | np.ndarray) or len(features) <= rows:
        return answer(features)
    return join([answer(take(features, slice(start, start + rows))) for start in range(0, len(features), rows)])


class Served:
    """`archive` holds a model and the form in which it answers."""

    def __init__(self, archive: bytes) -> None:
        self.archive = archive
        self.model, self.form = restore(archive)

    @property
    def classes_(self) -> np.ndarray:
        return pd.Index(self.model.classes).to_numpy()

    def answer(self, data: Any) -> Answers:
        return in_batches(self.model.answer, data)

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Any:
        return self.form.write(self.answer(data), data.index if isinstance(data, pd.DataFrame) else None)

    def predict_proba(self, data: Any) -> np.ndarray:
        return self.answer(data).soft

    def get_raw_model(self) -> "Served":
        return self
