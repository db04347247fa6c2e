"""The PyTorch students that users can name, and their settings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from churnflow.data.columns import fit_table, fit_text, kind_of
from churnflow.errors import InputError
from churnflow.runtime.encoders import ArrayEncoder, Encoder, TableEncoder, TextEncoder
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.pretrained import Transformer
from churnflow.runtime.scorers import Dense, Scorer, TorchProgram, Weights
from churnflow.runtime.values import Features, positions, select
from churnflow.students import factory
from churnflow.students.base import Cohort
from churnflow.students.torch.settings import TorchSettings
from churnflow.students.weights import mixed


class TorchStudent(TorchSettings):
    """torch itself is imported only to train, since that takes seconds."""

    always_exports = True

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        previous = getattr(champion, "encoder", None)
        previous = previous if isinstance(previous, TableEncoder) else None
        return fit_table(features, names, squash=self.scaling == "robust", previous=previous)

    def start(self, champion: Node, encoder: Encoder, classes: Sequence[Any]) -> Weights | None:
        if not isinstance(champion, Single) or not isinstance(champion.scorer, TorchProgram):
            return None
        same_rows = champion.encoder == encoder or isinstance(encoder, TextEncoder)
        same_net = champion.scorer.architecture == self.architecture_name and champion.classes == tuple(classes)
        return champion.scorer.weights if same_rows and same_net else None

    def between(self, start: Weights, scorer: Scorer, share: float) -> Scorer:
        assert isinstance(scorer, Dense | TorchProgram | Transformer)
        return replace(scorer, weights=mixed([start, scorer.weights], [share, 1 - share]))

    def train(self, cohort: Cohort) -> Sequence[Scorer | None]:
        from churnflow.students.torch.modules import Modules
        from churnflow.students.torch.trainer import train

        return train(self, cohort, Modules(self, cohort))

    def prototype(self, cohort: Cohort) -> Scorer:
        from churnflow.students.torch.modules import Modules

        networks = Modules(self, cohort)
        return networks.scorer({name: value.numpy() for name, value in networks.all[0].state_dict().items()})


class Mlp(TorchStudent):
    name = "mlp"
    cohort_limit = 256

    hidden: tuple[Annotated[int, Field(ge=1, le=16_384)], ...] = Field(default=(128, 128), max_length=32)

    def start(self, champion: Node, encoder: Encoder, classes: Sequence[Any]) -> Weights | None:
        """New columns and categories start at zero, and new classes start out unlikely."""
        if not (isinstance(champion, Single) and isinstance(champion.scorer, Dense)):
            return None
        assert isinstance(champion.encoder, TableEncoder)
        assert isinstance(encoder, TableEncoder)
        weights, last = dict(champion.scorer.weights), len(self.hidden)
        hidden = tuple(len(weights[f"{layer}.bias"]) for layer in range(len(weights) // 2 - 1))
        scales = [{(c.name, getattr(c, "squash", None)) for c in e.columns} for e in (champion.encoder, encoder)]
        if hidden != self.hidden or not scales[0] <= scales[1]:
            return None
        known = {output: position for position, output in enumerate(champion.encoder.outputs)}
        inputs, outputs = (
            [known.get(output, -1) for output in encoder.outputs],
            positions(classes, champion.classes),
        )
        weights["0.weight"] = np.pad(weights["0.weight"], ((0, 0), (0, 1)))[:, inputs]
        weights[f"{last}.weight"] = np.pad(weights[f"{last}.weight"], ((0, 1), (0, 0)))[outputs]
        weights[f"{last}.bias"] = np.pad(weights[f"{last}.bias"], (0, 1), constant_values=-4)[outputs]
        return weights

    def train(self, cohort: Cohort) -> Sequence[Scorer | None]:
        from churnflow.students.torch.stacked import Stacked
        from churnflow.students.torch.trainer import train

        return train(self, cohort, Stacked((cohort.x.shape[1], *self.hidden, len(cohort.classes))))

    def prototype(self, cohort: Cohort) -> Scorer:
        random, weights = np.random.default_rng(0), {}
        for layer, (inputs, outputs) in enumerate(pairwise((cohort.x.shape[1], *self.hidden, len(cohort.classes)))):
            weights[f"{layer}.weight"] = random.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
            weights[f"{layer}.bias"] = np.zeros(outputs, dtype=np.float32)
        return Dense(weights)


def _images(features: Features) -> ArrayEncoder | None:
    return ArrayEncoder(features.shape[1:], str(features.dtype)) if features.ndim in (3, 4) else None


class ImageStudent(TorchStudent):
    epochs: int | None = Field(default=30, ge=1, le=100_000)
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["constant", "cosine"] = "cosine"
    early_stopping: bool = False
    averaging: bool = False
    augment: bool = True
    mixed_precision: bool = True

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        if (encoder := _images(features)) is None:
            raise InputError(f"The student {self.name!r} needs images: an .npz file or an image folder.")
        return encoder


class ResNet20(ImageStudent):
    name = "resnet20"

    width: int = Field(default=16, ge=1, le=256)

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        from churnflow.students.torch.architectures import resnet20

        return resnet20(shape[0], classes, self.width)


class Torchvision(ImageStudent):
    name = "torchvision"
    cohort_limit = 4

    architecture: str
    learning_rate: PositiveFloat = 1e-3

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        from churnflow.students.torch.architectures import from_torchvision

        return from_torchvision(self.architecture, shape[0], classes)


def text_column(student: TorchSettings, features: Features, names: Sequence[str], wanted: str | None) -> str:
    """The one that is `wanted`, or else the one with the longest text."""
    columns = [column for column in (select(features, names) if names else ()) if column.dtype.kind == "O"]
    columns = [column for column in columns if wanted in (None, column.name)]
    if not columns or all(kind_of(column) == "number" for column in columns):
        raise InputError(
            f"The student {student.name!r} needs a column of text{f' called {wanted!r}' if wanted else ''}."
        )
    return str(max(columns, key=lambda column: column.head(1000).astype(str).str.len().mean()).name)


class BiLstm(TorchStudent):
    """Reads the last `length` words of `column`, by default the column with the longest text."""

    name = "bilstm"

    column: str | None = None
    vocabulary: int = Field(20_000, ge=1, le=1_000_000)
    length: int = Field(default=200, ge=1, le=10_000)
    embedding: int = Field(default=64, ge=1, le=4096)
    units: int = Field(default=64, ge=1, le=4096)
    epochs: int | None = Field(default=6, ge=1, le=100_000)
    batch_size: PositiveInt = 64
    mixed_precision: bool = True

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        previous = getattr(champion, "encoder", None)
        previous = previous if isinstance(previous, TextEncoder) else None
        return fit_text(
            features, text_column(self, features, names, self.column), self.vocabulary, self.length, previous
        )

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        from churnflow.students.torch.architectures import TextLstm

        return TextLstm(self.vocabulary + 2, self.embedding, self.units, classes)


class TorchFactory(TorchStudent):
    name = "torch_factory"
    always_exports = False

    factory: str

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        return _images(features) or super().encoder(features, names, champion)

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        return factory.build(self.factory, shape, classes)
