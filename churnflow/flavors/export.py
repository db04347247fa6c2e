"""Saving any of churnflow's models through the adapter of the flavor that it must have."""

from pathlib import Path
from typing import cast

from churnflow.flavors.finding import adapter_of_flavor
from churnflow.flavors.interface import Interface
from churnflow.flavors.saving import quiet_mlflow
from churnflow.runtime.nodes import Node, Single


def save(node: Node, interface: Interface, folder: Path) -> None:
    """As a native model of the interface's flavor where it can be one, and otherwise on churnflow's runtime."""
    adapter = adapter_of_flavor(interface.flavor)
    with quiet_mlflow():
        may_be_native = isinstance(node, Single) and not interface.output_format.has_further_columns
        if may_be_native and (native := adapter.native_model(cast(Single, node), interface)) is not None:
            adapter.save_native(native, interface, folder)
        else:
            adapter.save_with_runtime(node, interface, folder)


def save_with_runtime(node: Node, interface: Interface, folder: Path) -> None:
    with quiet_mlflow():
        adapter_of_flavor(interface.flavor).save_with_runtime(node, interface, folder)
