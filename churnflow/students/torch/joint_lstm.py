"""A cohort of `TextLstm`s as one network."""

import torch
from torch import Tensor, nn

from churnflow.students.torch.joint import Joint

# The kernels take a power of two, and hold a student's recurrent weights on the chip.
_UNITS = 16, 32, 64, 128


def kernels_work(units: int) -> bool:
    """Triton comes with torch on Linux only, and needs a C compiler and a card with room. Only trying shows that."""
    if units not in _UNITS or not torch.cuda.is_bf16_supported(including_emulation=False):
        return False
    try:
        from churnflow.students.torch.recurrence import Recurrence

        inputs = torch.zeros(1, 8, 1, 2, 4 * units, dtype=torch.bfloat16, device="cuda", requires_grad=True)
        Recurrence.apply(inputs, inputs.new_zeros(1, 2, 4 * units, units)).sum().backward()
    except Exception:  # Each cause has an exception of its own.
        return False
    return True


class JointLstm(Joint):
    def forward(self, weights: dict[str, Tensor], x: Tensor) -> Tensor:
        from churnflow.students.torch.recurrence import Recurrence

        def both(name: str) -> Tensor:
            """Students by directions by what a student has."""
            return torch.stack([weights[f"lstm.{name}_l0"], weights[f"lstm.{name}_l0_reverse"]], dim=1).to(kind)

        kind, words = torch.bfloat16 if x.is_cuda else torch.float32, x.T.flatten()
        is_padding = (words == 0)[:, None]
        embedded = weights["embedding.weight"].index_select(1, words).to(kind).masked_fill(is_padding, 0)
        # The biases are the weights of an input that is always 1, which saves two passes over the gates. Tensor cores
        # want a multiple of 8 columns.
        extra, bias = 8 - embedded.shape[2] % 8, both("bias_ih") + both("bias_hh")
        matrix = torch.cat([both("weight_ih"), nn.functional.pad(bias[..., None], (0, extra - 1))], dim=3)
        inputs = nn.functional.pad(embedded, (0, extra), value=1) @ matrix.flatten(1, 2).mT
        states = Recurrence.apply(inputs.view(len(inputs), *x.T.shape, 2, -1), both("weight_hh")).flatten(3)
        pooled = states.masked_fill(is_padding.view(*x.T.shape, 1), -1).max(dim=1).values.float()
        dropped = self.all[0].get_submodule("head.0")(pooled)
        return torch.baddbmm(weights["head.1.bias"][:, :, None], weights["head.1.weight"], dropped.mT)
