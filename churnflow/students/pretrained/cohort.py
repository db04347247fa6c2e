"""A cohort of copies of one trained network."""

from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from churnflow.runtime.scorers import Weights
from churnflow.students.base import Cohort, Pupil
from churnflow.students.pretrained.head import fit_new_classes
from churnflow.students.pretrained.layers import FrozenLayers
from churnflow.students.torch.modules import Modules
from churnflow.students.torch.step import Batch

if TYPE_CHECKING:
    from churnflow.students.pretrained.base import FineTuned


class Copies(Modules):
    """They all start from the champion, and then share its frozen layers, or else none does."""

    def __init__(self, recipe: "FineTuned", cohort: Cohort) -> None:
        if len({pupil.start is None for pupil in cohort.pupils}) > 1:
            raise ValueError("Students that start from the champion need a cohort of their own.")
        self.template, start = recipe.plain, cohort.pupils[0].start
        self.start: Weights = start or self.template.weights
        self.first = recipe.module(self.start, cohort.device).eval()
        self.prefix, network = recipe.weights_prefix, recipe.network
        if len(network.new_classes) and network.head and self.start is (start or network.start):
            weight = self.first.get_parameter(self.prefix + network.head[0])
            fit_new_classes(self.first, weight, network.new_classes, cohort.training, recipe.collate)
        for layer in self.first.modules() if cohort.device == "cpu" else ():
            if type(layer) is nn.Embedding and not layer.scale_grad_by_freq:
                # A batch has few of the tokens, and a gradient for all of them takes a tenth of a step.
                layer.sparse = True
        sample = recipe.collate(cohort.x[:2]).to(cohort.device)
        self.frozen = FrozenLayers(self.first, sample, recipe.frozen if start else 0)
        # Streams and graphs would each need their own copy of what is shared, and batches of one shape.
        is_simple = not (self.frozen.parts or recipe.preprocesses)
        super().__init__(recipe.model_copy(update={"capture": recipe.capture and is_simple}), cohort)

    def _build(self, pupil: Pupil) -> nn.Module:
        shared = [*self.frozen.parts, *(part for part in self.first.parameters() if not part.requires_grad)]
        return deepcopy(self.first, {id(part): part for part in shared}).train()

    def descend(self, batch: Batch, number: int) -> None:
        with self.frozen.sharing():
            super().descend(batch, number)

    def _descend_one(self, pupil: int, batch: Batch, number: int) -> None:
        self.frozen.calls.clear()
        super()._descend_one(pupil, batch, number)

    def can_be_captured(self, x: Tensor) -> bool:
        return self.recipe.capture and super().can_be_captured(x)

    def weights_of(self, row: int) -> Weights:
        state = self.all[self.live[row]].state_dict(keep_vars=True)
        changed = {
            name.removeprefix(self.prefix): value.detach().cpu().numpy().copy()
            for name, value in state.items()
            if value.requires_grad or not isinstance(value, torch.nn.Parameter)
        }
        return self.start | changed

    def scorer(self, weights: Weights) -> Any:
        return replace(self.template, weights=weights)
