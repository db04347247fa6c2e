"""A cohort that takes each training step as one wide network, since one small student leaves most of a GPU idle."""

import torch
from torch import Tensor

from churnflow.students.torch.modules import Modules
from churnflow.students.torch.step import Batch, logit_gradient


class Joint(Modules):
    """Each student keeps its own module, for all but that step."""

    def bind(self, weights: Tensor, gradient: Tensor, live: list[int]) -> None:
        super().bind(weights, gradient, live)
        self.weights = weights

    def forward(self, weights: dict[str, Tensor], x: Tensor) -> Tensor:
        """Students by classes by rows. `weights` has a module's parameters, each stacked over the students."""
        raise NotImplementedError

    def descend(self, batch: Batch, number: int) -> None:
        weights, named = self.weights.detach().requires_grad_(), dict(self.all[0].named_parameters())
        sizes = [part.numel() for part in named.values()]
        *parts, _ = weights.split([*sizes, weights.shape[1] - sum(sizes)], dim=1)
        stacked = {name: part.unflatten(1, named[name].shape) for name, part in zip(named, parts, strict=True)}
        logits = self.forward(stacked, batch.x).float()
        error = logit_gradient(logits.detach(), batch.lessons, batch.teacher)
        self.gradient.copy_(torch.autograd.grad(logits, weights, error)[0])
