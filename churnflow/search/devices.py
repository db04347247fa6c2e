"""Whether a GPU that is listed can be trained on.

Ray also lists Apple's, AMD's and Intel's chips. And torch may be built without CUDA or without this card's
architecture, or find a driver that is too old. Only trying shows all of these.
"""

from churnflow.console import note
from churnflow.errors import InputError


def gpu_problem() -> str | None:
    """Why torch cannot compute on a GPU in this process, or None if it can."""
    import torch

    try:
        ones = torch.ones(8, 8, device="cuda")
        (ones @ ones).sum().item()
    except Exception as error:  # Each cause has an exception of its own.
        return str(error).strip().partition("\n")[0]
    return None


def fall_back(problem: str, gpus_per_trial: float | None) -> None:
    """Say that the CPU takes over, unless the user has asked for a GPU."""
    if gpus_per_trial:
        raise InputError(f"gpus_per_trial is {gpus_per_trial:g}, but torch cannot use a GPU: {problem}")
    note(f"Training on the CPU, since torch cannot use the GPU: {problem}")
