"""Text classification pipelines of the transformers library, as teachers."""

from pathlib import Path
from typing import Any

from churnflow.data.dataset import Dataset
from churnflow.flavors.base import Adapter
from churnflow.flavors.saving import pins
from churnflow.runtime.encoders import Inputs


class Transformers(Adapter):
    packages = ("transformers",)
    flavors = ("transformers",)
    scores_its_label = True

    def inputs(self, columns: tuple[str, ...], data: Dataset) -> Inputs:
        return Inputs(data.unnamed_inputs(1), ("string",))

    def classes(self) -> tuple[Any, ...]:
        return tuple(label for _, label in sorted(self.model.model.config.id2label.items()))

    def scores_call(self) -> str:
        return "pipeline"

    def save_object(self, folder: Path) -> None:
        import mlflow.transformers

        mlflow.transformers.save_model(self.model, str(folder), pip_requirements=pins(["transformers", "torch"]))
