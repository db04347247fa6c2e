"""A student as one torch module, its preprocessing and its threshold included."""

import numpy as np
import torch
from torch import Tensor, nn

from churnflow.runtime.encoders import LARGEST, ArrayEncoder, NumberColumn, TableEncoder
from churnflow.runtime.formats import OutputFormat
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

    labels: Tensor

    def __init__(self, body: nn.Module, node: Single, output_format: OutputFormat, row_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.body, self.fields, self.flat = body, output_format.fields, output_format.container == "vector"
        self.threshold, self.row_shape = output_format.label_threshold or node.threshold, row_shape
        labels = node.classes if self.fields[0] == "label" else range(len(node.classes))
        self.register_buffer("labels", torch.tensor(np.array(labels, dtype=(*output_format.types, "int64")[0])))

    def forward(self, x: Tensor) -> Tensor:
        logits = self.body(x)
        if self.fields[0] in ("label", "index"):
            flagged = None if self.threshold is None else logits.softmax(dim=1)[:, 1:] >= self.threshold
            output = self.labels[logits.argmax(dim=1, keepdim=True) if flagged is None else flagged.long()]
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


def as_module(node: Single, output_format: OutputFormat) -> Serving:
    assert isinstance(node.scorer, Dense | TorchProgram)
    body = _dense(node.scorer) if isinstance(node.scorer, Dense) else node.scorer.build()
    if isinstance(node.encoder, TableEncoder):
        return Serving(nn.Sequential(Numbers(node.encoder), body), node, output_format, (len(node.encoder.inputs),))
    assert isinstance(node.encoder, ArrayEncoder)
    return Serving(body, node, output_format, node.encoder.shape)
