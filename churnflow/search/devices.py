"""Whether a GPU that is listed can be trained on.

Ray also lists Apple's, AMD's and Intel's chips. And torch may be built without CUDA or without this card's
architecture, or find a driver that is too old. Only trying shows all of these.
"""

from churnflow.console import warn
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


def is_built_for_the_gpus_here() -> bool:
    """Whether torch lists the architecture of every card here. Unlike a try, this takes no hold of a GPU."""
    import torch

    cards = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    architectures = {"sm_{}{}".format(*torch.cuda.get_device_capability(card)) for card in cards}
    return bool(architectures) and architectures <= set(torch.cuda.get_arch_list())


def local_device(gpus_per_trial: float | None) -> str:
    """For training in this process."""
    import torch

    if gpus_per_trial == 0 or not (gpus_per_trial or torch.cuda.device_count()):
        return "cpu"
    if problem := gpu_problem():
        fall_back(problem, gpus_per_trial)
    return "cpu" if problem else "cuda"


def fall_back(problem: str, gpus_per_trial: float | None) -> None:
    """Say that the CPU takes over, unless the user has asked for a GPU."""
    if gpus_per_trial:
        raise InputError(f"gpus_per_trial is {gpus_per_trial:g}, but torch cannot use a GPU: {problem}")
    warn(f"Training on the CPU, since torch cannot use the GPU: {problem}")
