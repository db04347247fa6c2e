"""Keras students: a dense network, a user's factory, or the champion's own architecture."""

import base64
import importlib
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from churnflow.errors import optional_import
from churnflow.models.libraries import spare_gpu_memory
from churnflow.runtime.archive import restore, store
from churnflow.runtime.encoders import ArrayEncoder, Encoder, Inputs
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.outside import Outside
from churnflow.runtime.scorers import KerasModel, Scorer
from churnflow.runtime.values import Features
from churnflow.students import factory
from churnflow.students.base import Cohort, Pupil, Student

# Trials import this file, and have no use for MLflow.
if TYPE_CHECKING:
    from churnflow.models.interface import Interface
    from churnflow.models.model import Model


def _keras() -> Any:
    spare_gpu_memory()
    return optional_import("keras", "keras tensorflow")


def _saved(model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.keras"))
        return path.read_bytes()


class KerasStudent(Student):
    """Adam on cross-entropy, stopped early on the selection rows."""

    uses_gpu = True
    cohort_limit = 8

    epochs: PositiveInt = 50
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 2e-3
    early_stopping: bool = True

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        raise NotImplementedError

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        _keras()
        if isinstance(features, np.ndarray) and features.ndim > 2:
            return ArrayEncoder(features.shape[1:], "float32")
        return super().encoder(features, names, champion)

    def train(self, cohort: Cohort) -> Sequence[Scorer | None]:
        scorers = list(cohort.resume or [])
        for pupil in cohort.pupils[len(scorers) :]:
            with _keras().device("cpu") if cohort.device == "cpu" else nullcontext():
                scorers.append(self._train_one(pupil, cohort))
            cohort.report(len(scorers) / len(cohort.pupils), lambda: scorers)
        return scorers

    def _train_one(self, pupil: Pupil, cohort: Cohort) -> KerasModel | None:
        keras = _keras()
        keras.utils.set_random_seed(pupil.seed % 2**31)
        x = np.asarray(cohort.x)
        model = self.build(x.shape[1:], len(cohort.classes))
        single = model(x[:1]).shape[-1] == 1
        if pupil.start is not None:
            model.set_weights(pupil.start)
        last = model.layers[-1]
        activation = getattr(getattr(last, "activation", None), "__name__", type(last).__name__).lower()
        logits = activation not in ("softmax", "sigmoid")
        loss = keras.losses.BinaryCrossentropy if single else keras.losses.CategoricalCrossentropy
        model.compile(keras.optimizers.Adam(self.learning_rate), loss(from_logits=logits), steps_per_execution=32)
        columns = slice(1 if single else 0, None)
        options: dict[str, Any] = {}
        if self.early_stopping and (check := pupil.check):
            options["validation_data"] = (
                np.asarray(cohort.check_x),
                check.targets[:, columns],
                np.resize(check.weights, len(check.targets)),
            )
            options["callbacks"] = (keras.callbacks.EarlyStopping(patience=4, restore_best_weights=True),)
        weights = np.resize(pupil.lesson.weights, len(x))
        model.fit(
            x,
            pupil.lesson.targets[:, columns],
            self.batch_size,
            self.epochs,
            0,
            sample_weight=weights,
            **options,
        )
        return (
            KerasModel(_saved(model), logits) if all(np.isfinite(part).all() for part in model.get_weights()) else None
        )


class KerasMlp(KerasStudent):
    name = "keras"

    hidden: tuple[PositiveInt, ...] = (128, 128)

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        layers = _keras().layers
        hidden = [layers.Dense(units, "relu") for units in self.hidden]
        return _keras().Sequential([layers.Input(shape), layers.Flatten(), *hidden, layers.Dense(classes)])


class KerasFactory(KerasStudent):
    name = "keras_factory"

    factory: str

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        return factory.build(self.factory, shape, classes)


class KerasRecipe(KerasStudent):
    """The champion's layers with fresh weights. What its preprocessing layers learnt is kept."""

    name = "keras_champion"
    supports = frozenset({"warm_start"})

    config: str
    kept: str
    inputs: Inputs
    flavor: str

    @classmethod
    def of(cls, model: Any, champion: "Model") -> Self:
        kept = [part.numpy() for layer in model.layers if hasattr(layer, "adapt") for part in layer.weights]
        flavor = champion.loaded.native_flavor or "keras"
        packed = base64.b64encode(store([np.asarray(part) for part in kept])).decode()
        return cls(config=model.to_json(), kept=packed, inputs=champion.inputs, flavor=flavor)

    @property
    def flavors(self) -> frozenset[str]:
        return super().flavors | {self.flavor}

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        return self.inputs

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        model, kept = _keras().models.model_from_json(self.config), iter(restore(base64.b64decode(self.kept)))
        for layer in (layer for layer in model.layers if hasattr(layer, "adapt")):
            layer.set_weights([next(kept) for _ in layer.weights])
            layer.finalize_state()
        return model

    def start(self, champion: Node, encoder: Encoder, classes: Sequence[Any]) -> Any:
        return champion.pyfunc.get_raw_model().get_weights() if isinstance(champion, Outside) else None

    def save(self, node: Single, interface: "Interface", folder: Path) -> None:
        if interface.flavor != self.flavor or not isinstance(node.scorer, KerasModel):
            return super().save(node, interface, folder)
        from churnflow.models.export import pins, quiet_mlflow

        requirements = pins(node.scorer.libraries, interface.requirements)
        with quiet_mlflow():
            flavor = importlib.import_module(f"mlflow.{self.flavor}")
            return flavor.save_model(
                node.scorer.network,
                str(folder),
                signature=interface.signature or None,
                pip_requirements=requirements,
            )
