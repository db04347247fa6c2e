"""A model that churnflow did not build, run through MLflow's own loader."""

import io
import shutil
import tempfile
import warnings
import weakref
import zipfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from .answers import Answers, decide
from .encoders import Inputs
from .forms import Form
from .nodes import Memo, Node
from .scorers import Caching


def load_pyfunc(folder: str | Path) -> Any:
    import mlflow.pyfunc
    from mlflow.exceptions import MlflowException

    flavors = yaml.safe_load(Path(folder, "MLmodel").read_bytes())["flavors"]
    load = partial(mlflow.pyfunc.load_model, str(folder), suppress_warnings=True)
    if "pytorch" not in flavors:
        return load()
    # An exported program loads only on the device that it was exported on, and MLflow does not record which.
    try:
        return load(model_config={"device": "cpu"})
    except MlflowException as error:
        if "on 'cuda' device" not in str(error):
            raise
    return load(model_config={"device": "cuda"})


@dataclass(frozen=True)
class Reader:
    """How to question one model.

    `scores` names where the probabilities are when `predict` does not return them: "predict_proba",
    "margins" (an XGBoost booster) or "pipeline" (transformers). `threshold` turns scores into labels,
    and with `rethreshold` it overrides labels that the model serves.
    """

    inputs: Inputs
    form: Form
    classes: tuple[Any, ...]
    scores: str | None = None
    threshold: float | None = None
    rethreshold: bool = False

    def read(self, pyfunc: Any, features: Any) -> Answers:
        request = self.inputs.encode(features)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            answers = self.form.read(pyfunc.predict(request), self.classes, self.threshold)
            if self.scores is not None:
                probabilities = self._probabilities(pyfunc.get_raw_model(), request)
                answers = Answers(self.classes, answers.over(self.classes).labels, probabilities)
        return decide(self.classes, answers.soft, self.threshold) if self.rethreshold else answers

    def _probabilities(self, raw: Any, request: Any) -> np.ndarray:
        if self.scores == "predict_proba":
            return np.asarray(raw.predict_proba(request))
        if self.scores == "margins":
            import xgboost

            from .answers import softmax

            return softmax(raw.predict(xgboost.DMatrix(request), output_margin=True))
        ranked = raw(request.iloc[:, 0].tolist(), top_k=None, truncation=True)
        scores = [{entry["label"]: entry["score"] for entry in row} for row in ranked]
        names = [label for _, label in sorted(raw.model.config.id2label.items())]
        return np.array([[row[name] for name in names] for row in scores])


@dataclass(frozen=True, eq=False)
class Outside(Caching, Node):
    """`zipped` is the model's whole MLflow folder."""

    classes: tuple[Any, ...]
    reader: Reader
    zipped: bytes
    requirements: tuple[str, ...]

    @cached_property
    def pyfunc(self) -> Any:
        folder = tempfile.mkdtemp(prefix="champion-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        zipfile.ZipFile(io.BytesIO(self.zipped)).extractall(folder)
        return load_pyfunc(folder)

    def _answer(self, features: Any, memo: Memo) -> Answers:
        return self.reader.read(self.pyfunc, features).over(self.classes)
