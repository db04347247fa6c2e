"""The built-in networks for images and text."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


def channels_first(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and shape[0] <= 4 < shape[2]


class Pixels(nn.Module):
    """Images as users hold them, to standardised channels-first floats."""

    mean: Tensor
    spread: Tensor

    def __init__(self, sample: np.ndarray) -> None:
        super().__init__()
        self.first = channels_first(sample.shape[1:])
        images = self._arrange(torch.tensor(sample))
        self.shape = tuple(images.shape[1:])
        self.register_buffer("mean", images.mean(dim=(0, 2, 3), keepdim=True))
        self.register_buffer("spread", images.std(dim=(0, 2, 3), keepdim=True).clamp(min=1e-6))

    def _arrange(self, images: Tensor) -> Tensor:
        if images.ndim == 3:
            return images[:, None].float()
        return (images if self.first else images.permute(0, 3, 1, 2)).float()

    def forward(self, images: Tensor) -> Tensor:
        return (self._arrange(images) - self.mean) / self.spread


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(), _convolution(outputs, outputs, 3)
        )
        self.shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def resnet20(channels: int, classes: int, width: int) -> nn.Module:
    widths = [width, *(width * factor for factor in (1, 2, 4) for _ in range(3))]
    blocks = map(Residual, widths, widths[1:])
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes)
    return nn.Sequential(_convolution(channels, width, 3), nn.ReLU(), *blocks, *head)


def from_torchvision(name: str, channels: int, classes: int) -> nn.Module:
    from torchvision.models import get_model

    # These two return extra outputs while training unless told not to.
    options = {"aux_logits": False, "init_weights": True} if name in ("googlenet", "inception_v3") else {}
    model = get_model(name, weights=None, num_classes=classes, **options)
    return model if channels == 3 else nn.Sequential(nn.Conv2d(channels, 3, 1), model)


class TextLstm(nn.Module):
    def __init__(self, words: int, embedding: int, units: int, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, embedding, padding_idx=0)
        with torch.no_grad():
            self.embedding.weight.mul_(0.1)
        self.lstm = nn.LSTM(embedding, units, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(2 * units, classes))

    def forward(self, words: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(words))
        # An LSTM's outputs are above -1, so padding never wins the maximum.
        return self.head(states.masked_fill(words[:, :, None] == 0, -1).amax(dim=1))
