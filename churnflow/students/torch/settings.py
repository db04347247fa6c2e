"""What the trainer needs to know of a PyTorch student."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from churnflow.students.base import Student


class TorchSettings(Student):
    """AdamW on cross-entropy.

    Attributes:
        epochs: The most epochs. By default enough for about 6,000 steps, from 5 to 300.
        early_stopping: Keep the epoch with the best loss on the validation rows.
        averaging: Serve a running average of the weights, which steadies the answers.
        scaling: "robust" tames long tails in number columns; "standard" is mean and deviation.
        augment: Shift and mirror images.
        mixed_precision: Train in bfloat16 where the hardware has it. `mlp` never does.
        capture: On a GPU, replay each step as a CUDA graph.
    """

    supports = frozenset({"logit_distance", "warm_start", "weights", "soups"})
    uses_gpu = True
    cohort_limit = 16
    # Its networks cannot read encoded rows as they are, but only what `collate` makes of them.
    preprocesses: ClassVar[bool] = False

    epochs: int | None = Field(default=None, ge=1, le=100_000)
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.01
    schedule: Literal["constant", "cosine"] = "constant"
    early_stopping: bool = True
    averaging: bool = True
    scaling: Literal["robust", "standard"] = "robust"
    augment: bool = False
    mixed_precision: bool = False
    capture: bool = True

    @property
    def stops_early(self) -> bool:
        return self.early_stopping

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        """The module for rows of this shape. Images reach it as standardised channels-first floats."""
        raise NotImplementedError

    def collate(self, rows: Any) -> Any:
        """A batch of encoded rows, as the networks take it."""
        import torch

        return rows if isinstance(rows, torch.Tensor) else torch.tensor(np.ascontiguousarray(rows))

    def lengths(self, rows: Any) -> np.ndarray | None:
        """If set, a batch holds rows of about the same length, so that little of it is padding."""
        return None

    @property
    def architecture_name(self) -> str:
        """Equal for two recipes whose weights fit each other."""
        own = {name: value for name, value in self if name not in TorchSettings.model_fields}
        return f"{self.name} {own}"
