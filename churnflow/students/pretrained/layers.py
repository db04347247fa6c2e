"""A network's layers in the order of their use: freezing the first, and running those once for a cohort."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Uses(TorchFunctionMode):
    """Records each weight as it is first used, with the input that it is used on.

    Unlike hooks, this also sees into an exported program, which calls no modules.
    """

    def __init__(self) -> None:
        self.first_arguments: dict[Tensor, Any] = {}

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result, given = function(*arguments, **options or {}), tree_leaves((arguments, options))
        # Reading a weight's shape or type is no use of it.
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            for weight in (leaf for leaf in given if isinstance(leaf, nn.Parameter)):
                self.first_arguments.setdefault(weight, given[0])
        return result


def layers_in_order(module: nn.Module, x: Any) -> list[nn.Module]:
    """The parts that have weights of their own, as a forward pass comes to them."""
    owners = {part: layer for layer in module.modules() for part in layer.parameters(recurse=False)}
    with torch.no_grad(), Uses() as uses:
        module(x)
    return list(dict.fromkeys(owners[part] for part in uses.first_arguments if part in owners))


def keep_evaluating(module: nn.Module) -> nn.Module:
    """Make `train` and `eval` leave it as it is. An exported program would raise on either."""
    vars(module).update(train=lambda mode=True: module, eval=lambda: module)
    return module


def without_type_checks(program: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """An exported program insists on the types that it was traced with, which mixed precision changes."""
    for check in program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
        program.graph.erase_node(check)
    program.recompile()
    return program


class FrozenLayers:
    """The first layers of a network, which a cohort's students share. In a step they run for the first student only.

    Attributes:
        parts: The largest modules that hold only frozen weights.
    """

    def __init__(self, module: nn.Module, x: Any, fraction: float) -> None:
        layers = layers_in_order(module, x)
        for layer in layers[: int(fraction * len(layers))]:
            for part in layer.parameters(recurse=False):
                part.requires_grad_(False)
        self.parts = list(dict.fromkeys(_frozen_parts(module)))
        self.outputs: dict[tuple[nn.Module, int], Any] | None = None
        self.calls = Counter[nn.Module]()
        for frozen in self.parts:
            # Without dropout, and with fixed running statistics, its output is the same for every student.
            vars(keep_evaluating(frozen.eval()))["forward"] = partial(self._once, frozen, frozen.forward)

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """For one batch. Clear `calls` before each student."""
        self.outputs = {}
        try:
            yield
        finally:
            self.outputs = None

    def _once(self, part: nn.Module, forward: Any, *arguments: Any, **options: Any) -> Any:
        if self.outputs is None:
            return forward(*arguments, **options)
        self.calls[part] += 1
        if (key := (part, self.calls[part])) not in self.outputs:
            output = forward(*arguments, **options)
            # It then comes after a layer that trains, and so differs between students.
            if any(isinstance(leaf, Tensor) and leaf.requires_grad for leaf in tree_leaves(output)):
                return output
            self.outputs[key] = output
        # The next layer may work in place.
        return tree_map_only(Tensor, torch.clone, self.outputs[key])


def _frozen_parts(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        frozen = [not part.requires_grad for part in child.parameters()]
        # A list of layers is never called itself.
        if frozen and all(frozen) and type(child).forward is not nn.Module.forward:
            yield child
        else:
            yield from _frozen_parts(child)
