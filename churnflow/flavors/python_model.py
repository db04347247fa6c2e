"""MLflow's PythonModel, which may have `classes_` and `predict_proba` beside `predict`."""

import inspect
from pathlib import Path
from typing import Any

from churnflow.flavors.base import Adapter
from churnflow.flavors.saving import pins


class PythonModel(Adapter):
    @classmethod
    def rank(cls, model: Any) -> int | None:
        return 0 if hasattr(model, "load_context") and hasattr(model, "predict") else None

    def scores_call(self) -> str | None:
        """Only for a `predict_proba` that needs nothing but the rows."""
        if not hasattr(self.model, "predict_proba"):
            return None
        parameters = inspect.signature(self.model.predict_proba).parameters.values()
        required = [
            item for item in parameters if item.default is item.empty and item.kind <= item.POSITIONAL_OR_KEYWORD
        ]
        return "python_model" if len(required) == 1 else None

    def save_object(self, folder: Path) -> None:
        import mlflow.pyfunc

        mlflow.pyfunc.save_model(str(folder), python_model=self.model, pip_requirements=pins(["cloudpickle"]))
