"""From what the user asked for, the champion and the data, to a student."""

from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from churnflow.console import note
from churnflow.data.columns import kind_of
from churnflow.errors import InputError, unknown
from churnflow.models.libraries import spare_gpu_memory
from churnflow.models.model import Model
from churnflow.runtime.values import Features, select
from churnflow.students import factory
from churnflow.students.base import Student
from churnflow.students.keras.recipes import KerasFactory, KerasRecipe
from churnflow.students.sklearn.own_recipe import EstimatorRecipe
from churnflow.students.sklearn.rebuilding import rebuild
from churnflow.students.sklearn.recipes import EstimatorFactory
from churnflow.students.torch.recipes import TorchFactory, Torchvision

# These have no name of their own on the command line, but stored recipes name them.
_STORED = {
    kind.name: kind
    for kind in (EstimatorRecipe, EstimatorFactory, KerasRecipe, KerasFactory, TorchFactory, Torchvision)
}


def choose(
    asked: Mapping[str, Any],
    features: Features,
    names: Sequence[str],
    classes: int,
    champion: Model | None = None,
) -> Student:
    """`asked` holds the student's `name` and any of its settings."""
    settings = dict(asked)
    name = settings.pop("name", "auto")
    if name in ("auto", "champion"):
        recipe = _champion_recipe(champion) if champion else None
        if recipe is None and name == "champion":
            raise InputError("The champion's own recipe cannot be rebuilt from its files. Name a --student.")
        if recipe is None and champion:
            note("The champion's own recipe cannot be rebuilt, so the student follows from the kind of data.")
        settings = (recipe or {"name": _by_data(features, names)}) | settings
        name = settings.pop("name")
    elif champion and name in ("lightgbm", "xgboost") and champion.loaded.native_flavor == name and champion.reader:
        return rebuild(champion, like=_named(name, {}, features, names, classes).load(settings))
    return _named(name, settings, features, names, classes)


def _champion_recipe(champion: Model) -> dict[str, Any] | None:
    if champion.loaded.card:
        return dict(champion.loaded.card.student)
    raw = champion.loaded.raw
    if any(kind.__module__.startswith("keras.") for kind in type(raw).__mro__):
        return KerasRecipe.of(raw, champion).recipe
    if hasattr(raw, "get_params") or champion.loaded.native_flavor in ("lightgbm", "xgboost"):
        return rebuild(champion).recipe
    return None


def _by_data(features: Features, names: Sequence[str]) -> str:
    if isinstance(features, np.ndarray):
        return "resnet20" if features.ndim > 2 else "mlp"
    kinds = [kind_of(column) for column in select(features, names)]
    return "bilstm" if "text" in kinds and set(kinds) <= {"text", "id"} else "mlp"


def _named(name: str, settings: dict[str, Any], features: Features, names: Sequence[str], classes: int) -> Student:
    points = {point.name: point for point in entry_points(group="churnflow.students")}
    if name in points or name in _STORED:
        return (points[name].load() if name in points else _STORED[name])(**settings)
    if ":" in name:
        return _of_factory(name, features, names, classes).load({**settings, "factory": name})
    import torchvision

    architectures = torchvision.models.list_models(torchvision.models)
    if name not in architectures:
        raise InputError(f"{unknown('student', name, ['auto', 'champion', *sorted(points), *architectures])}")
    return Torchvision(architecture=name, **settings)


def _of_factory(path: str, features: Features, names: Sequence[str], classes: int) -> type[Student]:
    """A trial build tells which framework the factory uses."""
    spare_gpu_memory()
    images = isinstance(features, np.ndarray) and features.ndim > 2
    try:
        built = factory.build(path, (3, 32, 32) if images else (len(names) or features.shape[1],), classes)
    except InputError:
        raise
    except Exception as error:  # The user's own code.
        raise InputError(f"The student {path!r} failed: {type(error).__name__}: {error}") from error
    libraries = {kind.__module__.partition(".")[0] for kind in type(built).__mro__}
    if "keras" in libraries:
        return KerasFactory
    if "torch" in libraries:
        return TorchFactory
    if hasattr(built, "fit") and hasattr(built, "get_params"):
        return EstimatorFactory
    raise InputError(
        f"{path!r} must return a torch module, a Keras model or a scikit-learn classifier, got {type(built)}."
    )
