"""A student in MLflow's PyTorch flavor, preprocessing included, for a champion that has that flavor."""

from pathlib import Path

import mlflow.pytorch
import numpy as np
import torch
from torch import Tensor, nn

from churnflow.models.export import pins, quiet_mlflow
from churnflow.models.interface import Interface
from churnflow.runtime.encoders import LARGEST, ArrayEncoder, NumberColumn, TableEncoder
from churnflow.runtime.nodes import Single
from churnflow.runtime.scorers import Dense, TorchProgram


class Numbers(nn.Module):
    """A `TableEncoder` of number columns, as torch operations."""

    center: Tensor
    scale: Tensor
    kept: Tensor

    def __init__(self, encoder: TableEncoder) -> None:
        super().__init__()
        known = {column.name: column for column in encoder.columns if isinstance(column, NumberColumn)}
        columns = [known.get(name) or NumberColumn(name, 0, 1, False, False) for name in encoder.inputs]
        self.squash = any(column.squash for column in columns)
        self.register_buffer("center", torch.tensor([float(column.center) for column in columns]))
        self.register_buffer("scale", torch.tensor([float(column.scale) for column in columns]))
        kept = [encoder.inputs.index(name) + len(columns) * (flag is not None) for name, flag in encoder.outputs]
        self.register_buffer("kept", torch.tensor(kept))

    def forward(self, x: Tensor) -> Tensor:
        numbers = (x.flatten(1).float() - self.center) / self.scale
        filled = numbers.nan_to_num(0).clamp(-LARGEST, LARGEST)
        return torch.cat([filled.asinh() if self.squash else filled, numbers.isnan().float()], dim=1)[:, self.kept]


class Serving(nn.Module):
    """Turns logits into the champion's kind of output."""

    def __init__(self, body: nn.Module, interface: Interface) -> None:
        super().__init__()
        self.body, self.fields, self.flat = body, interface.form.fields, interface.form.container == "vector"

    def forward(self, x: Tensor) -> Tensor:
        logits = self.body(x)
        if self.fields[0] in ("label", "index"):
            output = logits.argmax(dim=1, keepdim=True)
        elif self.fields == ("margin",):
            output = logits[:, 1:] - logits[:, :1]
        else:
            output = logits.softmax(dim=1) if self.fields[0].startswith("probability") else logits.log_softmax(dim=1)
            output = output[:, -len(self.fields) :]
        return output[:, 0] if self.flat else output


def _dense(scorer: Dense) -> nn.Module:
    layers = [nn.Linear(*scorer.weights[f"{n}.weight"].shape[::-1]) for n in range(len(scorer.weights) // 2)]
    nn.Sequential(*layers).load_state_dict({name: torch.tensor(value) for name, value in scorer.weights.items()})
    return nn.Sequential(*[part for layer in layers for part in (nn.ReLU(), layer)][1:])


def save_pytorch(node: Single, interface: Interface, folder: Path) -> None:
    assert isinstance(node.scorer, Dense | TorchProgram)
    body = _dense(node.scorer) if isinstance(node.scorer, Dense) else node.scorer.build()
    shape: tuple[int, ...]
    if isinstance(node.encoder, TableEncoder):
        body, shape = nn.Sequential(Numbers(node.encoder), body), (len(node.encoder.inputs),)
    else:
        assert isinstance(node.encoder, ArrayEncoder)
        shape = node.encoder.shape
    spec = interface.inputs.inputs[0] if interface.inputs and interface.inputs.is_tensor_spec() else None
    # Two rows, since an example of one fixes the batch size.
    example = np.zeros((2, *(spec.shape[1:] if spec else shape)), dtype=spec.type if spec else np.float32)
    signature = interface.signature if spec else mlflow.models.infer_signature(example)
    with quiet_mlflow():
        mlflow.pytorch.save_model(
            Serving(body, interface),
            str(folder),
            input_example=example,
            signature=signature,
            serialization_format="pt2",
            pip_requirements=pins(["torch"]),
        )
    # On a host with a GPU, MLflow would try to move the program there, which fails.
    mlmodel = mlflow.models.Model.load(folder)
    mlmodel.flavors["python_function"]["config"] = {"device": "cpu"}
    mlmodel.save(folder / "MLmodel")
