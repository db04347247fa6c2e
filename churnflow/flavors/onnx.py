"""ONNX models, as teachers. Their graphs keep no recipe."""

from collections.abc import Sequence
from pathlib import Path

from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.flavors.base import Adapter
from churnflow.flavors.saving import pins
from churnflow.runtime.encoders import Inputs

_TYPES = {
    "float": "float32",
    "double": "float64",
    "int32": "int32",
    "int64": "int64",
    "bool": "bool",
    "string": "string",
}


class Onnx(Adapter):
    """`model` is an InferenceSession, or for `save_object` a ModelProto."""

    packages = ("onnxruntime", "onnx")
    flavors = ("onnx",)

    def column_names(self) -> Sequence[str]:
        inputs = self.model.get_inputs()
        return [item.name for item in inputs] if len(inputs) > 1 else ()

    def inputs(self, columns: tuple[str, ...], data: Dataset) -> Inputs:
        """Arrays, since for a DataFrame MLflow flattens every output, and so mangles a matrix of probabilities."""
        specs = self.model.get_inputs()
        types = tuple(_TYPES.get(item.type.removeprefix("tensor(").removesuffix(")")) for item in specs)
        if len(specs) > 1:
            return Inputs(columns, types, container="dict", shape=(1,) * (len(specs[0].shape) - 1))
        shape = tuple(specs[0].shape[1:])
        if columns and len(shape) == 1 and isinstance(shape[0], int):
            columns = data.unnamed_inputs(shape[0], columns)
        fixed = shape if all(isinstance(size, int) for size in shape) else ()
        return Inputs(columns, (None,) * len(columns), "object" if types[0] == "string" else types[0], fixed)

    def save_object(self, folder: Path) -> None:
        import mlflow.onnx

        if hasattr(self.model, "get_inputs"):
            raise InputError("An InferenceSession cannot be saved. Pass the model itself, as `onnx.load` returns it.")
        mlflow.onnx.save_model(self.model, str(folder), pip_requirements=pins(["onnx", "onnxruntime"]))
