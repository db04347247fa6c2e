"""A cohort of ReLU networks as one batch of matrix products.

The backward pass is written out: for networks this small, autograd's bookkeeping costs more than the sums.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from churnflow.runtime.scorers import Dense, Weights
from churnflow.students.base import Pupil
from churnflow.students.torch.step import Batch, logit_gradient

# Rows of whole vectors get the same rounding wherever they stand in the cohort.
ROW_ALIGNMENT = 64
_EVALUATION_ROWS = 1024


class Stacked:
    def __init__(self, widths: Sequence[int]) -> None:
        self.shapes = {
            f"{layer}.{name}": shape
            for layer, (inputs, outputs) in enumerate(pairwise(widths))
            for name, shape in (("weight", (outputs, inputs)), ("bias", (outputs, 1)))
        }
        self.sizes = [rows * columns for rows, columns in self.shapes.values()]

    def initial(self, pupils: Sequence[Pupil]) -> Tensor:
        rows = []
        for pupil in pupils:
            random = np.random.default_rng(pupil.seed)
            limits = [self.shapes[name.replace("bias", "weight")][1] ** -0.5 for name in self.shapes]
            fresh = [random.uniform(-limit, limit, size) for limit, size in zip(limits, self.sizes, strict=True)]
            parts = [pupil.start[name].ravel() for name in self.shapes] if pupil.start else fresh
            rows.append(np.concatenate([*parts, np.zeros(-sum(self.sizes) % ROW_ALIGNMENT)]))
        return torch.tensor(np.stack(rows), dtype=torch.float32)

    def bind(self, weights: Tensor, gradient: Tensor, live: list[int]) -> None:
        self.gradient, self.padding = gradient, gradient[:, sum(self.sizes) :].clone()
        parts = weights[:, : sum(self.sizes)].split(self.sizes, dim=1)
        self.parts = [part.unflatten(1, shape) for part, shape in zip(parts, self.shapes.values(), strict=True)]
        self.layers = list(zip(self.parts[::2], self.parts[1::2], strict=True))
        self.transposed = [weight.mT for weight, _ in self.layers]

    def _forward(self, x: Tensor) -> list[Tensor]:
        values = [x.T.expand(len(self.gradient), -1, -1)]
        for weight, bias in self.layers:
            values.append(torch.baddbmm(bias, weight, values[-1].relu_() if len(values) > 1 else values[-1]))
        return values

    def descend(self, batch: Batch, number: int) -> None:
        *inputs, logits = self._forward(batch.x)
        error, slopes = logit_gradient(logits, batch.lessons, batch.teacher), [self.padding]
        for layer in reversed(range(len(inputs))):
            slopes += error.sum(dim=2), torch.bmm(error, inputs[layer].mT).flatten(1)
            if layer:
                error = torch.bmm(self.transposed[layer], error).mul_(inputs[layer].sign_())
        torch.cat(slopes[::-1], dim=1, out=self.gradient)

    def evaluate(self, x: Tensor) -> Tensor:
        device = self.gradient.device
        return torch.cat([self._forward(rows.to(device))[-1] for rows in x.split(_EVALUATION_ROWS)], dim=2).cpu()

    def weights_of(self, row: int) -> Weights:
        arrays = {name: part[row].cpu().numpy().copy() for name, part in zip(self.shapes, self.parts, strict=True)}
        return {name: array[:, 0] if name.endswith("bias") else array for name, array in arrays.items()}

    def scorer(self, weights: Weights) -> Dense:
        return Dense(weights)

    def buffers(self) -> None:
        return None

    def load_buffers(self, buffers: Any) -> None:
        pass
