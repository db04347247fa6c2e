"""A cohort of any torch modules. On a GPU each runs on a stream of its own."""

import io
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from churnflow.runtime.scorers import Scorer, TorchProgram, Weights
from churnflow.runtime.values import batch_rows, in_slices
from churnflow.students.base import Cohort, Pupil
from churnflow.students.torch.architectures import Pixels
from churnflow.students.torch.capture import keeps_state_in_python
from churnflow.students.torch.settings import TorchSettings
from churnflow.students.torch.stacked import ROW_ALIGNMENT
from churnflow.students.torch.step import Batch, logit_gradient

_EVALUATION_ROWS, _PREPROCESSED_ROWS, _PIXEL_ROWS = 256, 16, 2000
_SEED_STRIDE = 0x9E3779B1
_CHANNEL_BLOCK = 16


class Modules:
    def __init__(self, recipe: TorchSettings, cohort: Cohort) -> None:
        self.recipe, self.cohort = recipe, cohort
        self.all = [self._build(pupil).to(cohort.device) for pupil in cohort.pupils]
        on_gpu = cohort.device == "cuda"
        for module in () if on_gpu else self.all:
            _avoid_narrow_channels_last(module)
        self.streams = [torch.cuda.Stream() if on_gpu and recipe.capture else None for _ in self.all]
        # Under autocast cuDNN runs recurrent layers in float16, whose gradients would need scaling.
        recurrent = on_gpu and any(isinstance(part, nn.RNNBase) for part in self.all[0].modules())
        self.half = recipe.mixed_precision and not recurrent and _has_bfloat16(cohort.device)

    @cached_property
    def _pixels(self) -> Pixels:
        x = self.cohort.x
        return Pixels(np.asarray(x[:: 1 + len(x) // batch_rows(x, _PIXEL_ROWS)]))

    def _build(self, pupil: Pupil) -> nn.Module:
        torch.manual_seed(pupil.seed)
        x, classes = self.cohort.x, len(self.cohort.classes)
        if x.ndim > 2:
            module = nn.Sequential(deepcopy(self._pixels), self.recipe.build(self._pixels.shape, classes))
        else:
            module = self.recipe.build(x.shape[1:], classes)
        with torch.no_grad():
            shape = tuple(module.eval()(self.recipe.collate(x[:2])).shape)
        if shape != (2, classes):
            raise ValueError(f"The module must give one logit per class, here (2, {classes}) for 2 rows; got {shape}.")
        if pupil.start:
            module.load_state_dict({name: torch.tensor(value) for name, value in pupil.start.items()})
        return module.train()

    def initial(self, pupils: Sequence[Pupil]) -> Tensor:
        rows = torch.stack([torch.cat([part.detach().flatten() for part in _trainable(module)]) for module in self.all])
        return nn.functional.pad(rows, (0, -rows.shape[1] % ROW_ALIGNMENT))

    def bind(self, weights: Tensor, gradient: Tensor, live: list[int]) -> None:
        self.live, self.gradient = live, gradient
        for row, pupil in enumerate(live):
            start = 0
            for part in _trainable(self.all[pupil]):
                span = slice(start, start := start + part.numel())
                part.data, part.grad = weights[row, span].view_as(part), gradient[row, span].view_as(part)

    def _logits(self, pupil: int, x: Tensor) -> Tensor:
        with torch.autocast(self.cohort.device, torch.bfloat16, cache_enabled=False) if self.half else nullcontext():
            return self.all[pupil](x).float().T

    def descend(self, batch: Batch, number: int) -> None:
        self.gradient.zero_()
        forked = []
        try:
            for row, pupil in enumerate(self.live):
                if (stream := self.streams[pupil]) is not None:
                    stream.wait_stream(torch.cuda.current_stream())
                    forked.append(stream)
                with torch.cuda.stream(stream) if stream is not None else nullcontext():
                    self._descend_one(pupil, batch._replace(lessons=batch.lessons[:, row : row + 1]), number)
        finally:
            # Also after an error, since a capture cannot end while a stream is astray.
            for stream in forked:
                torch.cuda.current_stream().wait_stream(stream)

    def _descend_one(self, pupil: int, batch: Batch, number: int) -> None:
        # Dropout then draws the same numbers whoever else is in the cohort. Only 32 bits of a seed count.
        torch.default_generator.manual_seed((self.cohort.pupils[pupil].seed + _SEED_STRIDE * (number + 1)) % 2**32)
        logits = self._logits(pupil, batch.x)
        logits.backward(logit_gradient(logits.detach()[None], batch.lessons, batch.teacher)[0])

    def can_be_captured(self, x: Tensor) -> bool:
        with torch.random.fork_rng(devices=[x.device] if x.is_cuda else []):
            return not keeps_state_in_python(self._build(self.cohort.pupils[0]).to(x.device), x)

    @torch.no_grad()
    def evaluate(self, x: Any) -> Tensor:
        size = _PREPROCESSED_ROWS if self.recipe.preprocesses else batch_rows(x, _EVALUATION_ROWS)
        # Small results that were kept one by one, between large batches, would fragment the memory.
        logits = torch.empty(len(self.live), len(self.cohort.classes), len(x), device=self.cohort.device)
        for pupil in self.live:
            self.all[pupil].eval()
        for rows, own in zip(in_slices(x, size), logits.split(size, dim=2), strict=True):
            batch = self.recipe.collate(rows).to(self.cohort.device)
            own.copy_(torch.stack([self._logits(pupil, batch) for pupil in self.live]))
        for pupil in self.live:
            self.all[pupil].train()
        return logits.cpu()

    def weights_of(self, row: int) -> Weights:
        return {name: value.cpu().numpy().copy() for name, value in self.all[self.live[row]].state_dict().items()}

    @cached_property
    def program(self) -> bytes:
        """Exported once for the cohort, on the CPU."""
        return exported(self._build(Pupil(self.cohort.pupils[0].lesson)).eval(), self.recipe.collate(self.cohort.x[:2]))

    def scorer(self, weights: Weights) -> Scorer:
        return TorchProgram(self.program, weights, self.recipe.architecture_name)

    def buffers(self) -> list[Tensor]:
        return [buffer for module in self.all for buffer in module.buffers()]


def exported(module: nn.Module, example: Tensor) -> bytes:
    """For any batch size."""
    with warnings.catch_warnings(action="ignore"):
        sizes = ({0: torch.export.Dim.DYNAMIC},)
        program = torch.export.export(module, (torch.zeros_like(example),), dynamic_shapes=sizes)
        torch.export.save(program, saved := io.BytesIO())
    return saved.getvalue()


def _avoid_narrow_channels_last(module: nn.Module) -> None:
    """On a CPU, the gradient of a strided 1x1 convolution over few channels-last channels corrupts memory.

    The fault is in oneDNN's kernel for that layout. Channels-first input takes another kernel.
    """
    for layer in module.modules():
        if not isinstance(layer, nn.Conv2d) or layer.kernel_size != (1, 1):
            continue
        if layer.stride != (1, 1) and layer.in_channels // layer.groups < _CHANNEL_BLOCK:
            layer.register_forward_pre_hook(lambda layer, inputs: (inputs[0].contiguous(),))


def _has_bfloat16(device: str) -> bool:
    """In hardware; emulated, it is slower than float32."""
    if device == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.cuda.is_bf16_supported(including_emulation=False)


def _trainable(module: nn.Module) -> list[nn.Parameter]:
    return [part for part in module.parameters() if part.requires_grad]
