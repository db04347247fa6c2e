"""The model that `fit` and `stabilize` return."""

import io
import zipfile
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NoReturn

import mlflow.models
import numpy as np
import pandas as pd

from churnflow.errors import InputError
from churnflow.runtime.external import load_pyfunc, native_model
from churnflow.runtime.formats import OutputFormat
from churnflow.runtime.nodes import Node
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.served import in_batches
from churnflow.runtime.values import as_pandas

# MLflow writes these itself when it logs a model.
_SET_ON_LOGGING = "artifact_path", "run_id", "model_id", "model_uuid", "utc_time_created"


class TrainedModel:
    """A fitted classifier in the style of scikit-learn. It can be pickled, and can be the next `fit`'s champion.

    It remembers the rows that it has seen, so the next `fit` needs no `trained_on`.
    """

    def __init__(self, node: Node, files: bytes, label_threshold: float | None = None) -> None:
        self._node, self._files, self._labels = node, files, OutputFormat(label_threshold=label_threshold)

    def __repr__(self) -> str:
        count = len(self._node.members)
        return f"TrainedModel(<{count} model{'s' if count > 1 else ''}, {len(self._node.classes)} classes>)"

    @property
    def classes_(self) -> np.ndarray:
        """In the order of the columns of `predict_proba`."""
        return pd.Index(self._node.classes).to_numpy()

    def _predict(self, X: Any) -> Predictions:
        return in_batches(self._node.predict, as_pandas(X)).over(self._node.classes)

    def predict(self, X: Any) -> np.ndarray:
        """A label for each row of a pandas, Polars or Arrow table, or of an array."""
        return self._labels.write(self._predict(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes."""
        return self._predict(X).soft

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return float(np.average(self.predict(X) == np.asarray(y), weights=sample_weight))

    def get_raw_model(self) -> Any:
        """The model as it is saved. With `single_model=True` that is the library's own, such as an LGBMClassifier."""
        with TemporaryDirectory() as folder:
            self.save(folder)
            return native_model(load_pyfunc(folder))

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as an MLflow model, which answers in the champion's format and loads without churnflow."""
        if Path(path).exists() and (Path(path).is_file() or any(Path(path).iterdir())):
            raise InputError(f"{path} exists. Name a new or an empty folder.")
        zipfile.ZipFile(io.BytesIO(self._files)).extractall(path)

    def log(self, name: str = "model", *, registered_model_name: str | None = None) -> mlflow.models.model.ModelInfo:
        """Log that MLflow model, as a flavor's `log_model` does.

        Args:
            name: The logged model's name.
            registered_model_name: Also register it, as a new version of this model.
        """

        def save_model(path: str, mlflow_model: Any, **ignored: Any) -> None:
            self.save(path)
            saved = vars(mlflow.models.Model.load(path))
            vars(mlflow_model).update({key: saved[key] for key in saved if key.lstrip("_") not in _SET_ON_LOGGING})
            mlflow_model.save(Path(path, "MLmodel"))

        flavor = SimpleNamespace(save_model=save_model, __name__=__name__)
        return mlflow.models.Model.log(None, flavor, registered_model_name, name=name)

    # scikit-learn's scorers and inspection tools ask for these.

    def fit(self, X: Any, y: Any) -> NoReturn:
        raise TypeError("This model is already trained. Retrain it with churnflow.fit.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier", target_tags=TargetTags(required=True), classifier_tags=ClassifierTags()
        )
