"""Finding an adapter among the entry points of the group `churnflow.flavors`."""

from functools import cache
from typing import Any

from churnflow.flavors.base import Adapter
from churnflow.plugins import registered


@cache
def _adapters() -> list[type[Adapter]]:
    return [point.load() for point in registered("flavors").values()]


def adapter_for(model: Any) -> Adapter:
    """The adapter that is the most specific to a model. An LGBMClassifier is also a scikit-learn estimator."""
    ranked = [(rank, kind) for kind in _adapters() if (rank := kind.rank(model)) is not None]
    return min(ranked, key=lambda pair: pair[0], default=(0, Adapter))[1](model)


def adapter_of_flavor(flavor: str | None) -> type[Adapter]:
    """The adapter that saves models in an MLflow flavor. None stands for pyfunc alone."""
    return next((kind for kind in _adapters() if flavor in kind.flavors), Adapter)


def prepare_libraries() -> None:
    """Call this before any of the user's models is loaded or built."""
    for kind in _adapters():
        kind.prepare()
