"""One adapter for each kind of model. All that churnflow knows of a library or an MLflow flavor is here."""

from churnflow.flavors.base import Adapter, Recipe
from churnflow.flavors.finding import adapter_for, adapter_of_flavor
from churnflow.flavors.interface import Interface

__all__ = ["Adapter", "Interface", "Recipe", "adapter_for", "adapter_of_flavor"]
