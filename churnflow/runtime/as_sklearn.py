"""A served model as a scikit-learn classifier, for callers of `mlflow.sklearn.load_model`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from .predictions import log
from .served import Served


class ServedClassifier(ClassifierMixin, Served, BaseEstimator):
    """Its output format is that of the champion's `predict` method, whichever method pyfunc calls."""

    # Both pickle and skops go through these two.
    def __getstate__(self) -> dict[str, bytes]:
        return {"archive": self.archive}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        Served.__init__(self, state["archive"])

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"ServedClassifier(<{len(self.model.members)} models>)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> None:
        raise TypeError("This model is already trained. Retrain it with churnflow.")

    def predict_log_proba(self, data: Any) -> np.ndarray:
        return log(self.predict_proba(data))
