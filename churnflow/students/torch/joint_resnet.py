"""A cohort of ResNets as one network, in which each student has its own group of channels."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from churnflow.students.torch.joint import Joint


class JointResNet(Joint):
    def bind(self, weights: Tensor, gradient: Tensor, live: list[int]) -> None:
        super().bind(weights, gradient, live)
        students = [self.all[pupil] for pupil in live]
        self.wide = deepcopy(students[0])
        first = next(layer for layer in self.wide.modules() if isinstance(layer, nn.Conv2d))
        for name, layer in list(self.wide.named_modules()):
            # The first convolution has no groups, since every student sees the same images.
            if isinstance(layer, nn.Conv2d) and layer is not first:
                layer.groups = len(live)
            elif isinstance(layer, nn.BatchNorm2d):
                _share_statistics(layer, [student.get_submodule(name) for student in students])
            elif isinstance(layer, nn.Linear):
                self.wide.set_submodule(name, _EachOnesHead(1, 1, device="meta"))

    def forward(self, weights: dict[str, Tensor], x: Tensor) -> Tensor:
        wide = {name: _joined(part) for name, part in weights.items()}
        with self.precision():
            return torch.func.functional_call(self.wide, wide, x)


class _EachOnesHead(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        features = x.T.unflatten(0, (len(self.weight), -1))
        return torch.baddbmm(self.bias.view(len(self.weight), -1, 1), self.weight, features)


def _joined(stacked: Tensor) -> Tensor:
    """The students' output channels, one after another. The head's weights stay stacked."""
    if stacked.ndim == 5:
        return stacked.flatten(0, 1).contiguous(memory_format=torch.channels_last)
    return stacked.flatten() if stacked.ndim == 2 else stacked


def _share_statistics(wide: nn.Module, layers: list[nn.Module]) -> None:
    for name in ("running_mean", "running_var"):
        setattr(wide, name, together := torch.cat([layer.get_buffer(name) for layer in layers]))
        for layer, own in zip(layers, together.chunk(len(layers)), strict=True):
            setattr(layer, name, own)
