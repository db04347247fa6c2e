"""A champion or candidate, opened and ready to answer."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.console import progress
from churnflow.data import profiles
from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.flavors.export import PARTS_FILE
from churnflow.models import columns
from churnflow.models.card import StoredThreshold
from churnflow.models.casting import cast
from churnflow.models.contents import zipped
from churnflow.models.hints import ModelHints
from churnflow.models.inputs import find_inputs
from churnflow.models.loading import LoadedModel, blaming
from churnflow.models.outputs import find_reader
from churnflow.runtime import calls, restore
from churnflow.runtime.encoders import Inputs, RawEncoder
from churnflow.runtime.external import ExternalModel, ModelReader
from churnflow.runtime.formats import OutputFormat
from churnflow.runtime.nodes import Mixture, Node, Pool
from churnflow.runtime.predictions import Predictions, decide, join, matching_threshold
from churnflow.runtime.values import Features, batch_rows, in_slices

_PROBE_ROWS, _SLOW_PROBE_ROWS = 256, 32
_BATCH_ROWS, _SLOW_BATCH_ROWS, _ROWS_FOR_PROGRESS = 1_000_000, 2048, 2048


@dataclass(frozen=True, eq=False)
class Model:
    """A loaded model, and all that it takes to get its predictions.

    Attributes:
        own, reader: The first is set when the model runs on churnflow's runtime, and the second when it does not.
        threshold: The score of the second class from which it is read as saying so, where that is known.
        declared: Production applies that threshold itself, to the model's scores.
    """

    loaded: LoadedModel
    inputs: Inputs
    output_format: OutputFormat
    columns: columns.Columns
    own: Node | None = None
    reader: ModelReader | None = None
    threshold: float | None = None
    declared: bool = False

    def cast(self, data: Dataset) -> Dataset:
        """The rows, with each cell as this model learnt it."""
        with blaming(self.loaded):
            return cast(data, self.columns.casts)

    def score(self, data: Dataset) -> Predictions:
        return self.predict(self.cast(data).features)

    def predict(self, features: Features) -> Predictions:
        """`features` are those of rows that were `cast`."""
        is_slow, batches = is_slow_on(self.loaded, features), []
        rows = batch_rows(features, _SLOW_BATCH_ROWS if is_slow else _BATCH_ROWS)
        title = f"Scoring {self.loaded.name[0].lower()}{self.loaded.name[1:]}"
        shown = is_slow and len(features) > max(rows, _ROWS_FOR_PROGRESS)
        with blaming(self.loaded), progress(title, len(features), shown=shown) as update:
            for batch in list(in_slices(features, rows)) or [features]:
                batches.append(self._predict_batch(batch))
                update(min(rows * len(batches), len(features)))
            return batches[0] if len(batches) == 1 else join(batches)

    def _predict_batch(self, features: Features) -> Predictions:
        if self.reader is not None:
            return self.reader.read(self.loaded.pyfunc, features)
        # Its own copy of the runtime answers, as it does in production.
        served = self.loaded.raw.answer(self.inputs.encode(features))
        predictions = Predictions(served.classes, served.labels, served.probabilities)
        return decide(predictions.classes, predictions.soft, self.threshold) if self._overridden else predictions

    @property
    def classes(self) -> tuple[Any, ...]:
        """Empty for a model that gives only labels and does not name its classes."""
        source = self.reader or self.own
        assert source is not None
        return source.classes

    def serve(self, request: Any, like: "Model") -> Any:
        """Its raw output, when it is called as production calls the other model."""
        call = like.reader.call if like.reader else "pyfunc"
        # churnflow's runtime has only one native way. Whether that will do is a question of flavors.
        call = "native" if self.own and call != "pyfunc" else call
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return calls.OUTPUT[call](self.loaded.pyfunc, request)

    @property
    def _overridden(self) -> bool:
        """It is read at another threshold than it was built for."""
        return self.threshold != getattr(self.own, "threshold", None)

    @property
    def declared_threshold(self) -> StoredThreshold | None:
        is_declared = self.declared and self.threshold is not None
        return StoredThreshold(self.threshold or 0.0, self.classes[1]) if is_declared else None

    @property
    def known_inputs(self) -> tuple[str, ...]:
        """The columns that it is known to use. A model that names none is sent them all."""
        loaded = self.loaded
        named = loaded.card or loaded.signature or loaded.adapter.column_names()
        kinds = {name: found.kind for name, found in self.columns.learnt.items()}
        return tuple(name for name in self.inputs.columns if kinds.get(name) != "unused" and (named or kinds.get(name)))

    @cached_property
    def profiles(self) -> dict[str, profiles.Profile]:
        """What each column was like in its training rows, as stored with it or as far as it shows."""
        shown = {name: found.profile for name, found in self.columns.learnt.items()}
        return profiles.read(self.loaded.folder) or shown

    def label_threshold(self, features: Features) -> float:
        """The threshold behind the labels that its `predict` gives, whatever production does with the scores."""
        if self.reader is None:
            return self.output_format.label_threshold or getattr(self.own, "threshold", None) or 0.5
        as_served = replace(self, reader=replace(self.reader, threshold=None, rethreshold=False), threshold=None)
        return operating_threshold(as_served, as_served.predict(features)) or 0.5

    def node(self, classes: tuple[Any, ...]) -> Node:
        """The model in a form that another model can hold."""
        assert self.loaded.folder is not None
        own, parts = self.own, self.loaded.folder / PARTS_FILE
        if own is None and self.loaded.card and parts.exists():
            own = restore(parts.read_bytes())
        if own is not None:
            is_overridden = self.threshold != getattr(own, "threshold", None) and (self.own or self.declared)
            return Mixture(own.classes, (Pool((own,), (1.0,)),), self.threshold) if is_overridden else own
        assert self.reader is not None
        reader, signature = self.reader, self.loaded.signature
        # The model that holds it enforces the same signature, so pyfunc need not run it a second time.
        if reader.scores and self.loaded.adapter.predicts_likeliest() and not getattr(signature, "params", None):
            reader = replace(reader, labels_from_scores=True)
        node = ExternalModel(reader.classes or classes, reader, zipped(self.loaded.folder), self.loaded.requirements)
        vars(node)["pyfunc"] = self.loaded.pyfunc
        return node


def is_slow_on(loaded: LoadedModel, features: Features) -> bool:
    """Whether a row may take milliseconds, even in a batch."""
    members = loaded.raw.model.members if hasattr(loaded.raw, "archive") else ()
    # By name, since the model's own copy of the runtime has classes of its own.
    has_transformer = any(type(getattr(one, "encoder", None)).__name__ == RawEncoder.__name__ for one in members)
    return features.ndim > 2 or loaded.adapter.is_slow or has_transformer


def probe_rows(loaded: LoadedModel, data: Dataset) -> int:
    """How many rows to try a model on."""
    return _SLOW_PROBE_ROWS if is_slow_on(loaded, data.features) else _PROBE_ROWS


def open_model(loaded: LoadedModel, data: Dataset, hints: ModelHints) -> Model:
    """Try the model on some of the rows, to learn how to read it and that it repeats itself."""
    if loaded.card and data.array is None:
        names = [data.label_of(name) for name in loaded.card.inputs]
        data = replace(data, table=data.table[[*names, *([data.target] if data.target else [])]], reserved=())
    probe = data.take(np.unique(np.linspace(0, len(data) - 1, probe_rows(loaded, data)).astype(int)))
    hints = hints.or_else(loaded.stored_threshold)
    try:
        with blaming(loaded):
            own = hasattr(loaded.raw, "archive")
            model = _open_own(loaded, data, hints) if own else _open_external(loaded, data, probe, hints)
        first, second = model.score(probe), model.score(probe)
    except InputError as error:
        # The model's own error would not name the option that mends this.
        if data.features.ndim > 2 and data.features.dtype == np.uint8 and loaded.adapter.is_dense():
            raise InputError(
                f"{error} These images are uint8, of shape {data.features.shape[1:]}. For a network that takes "
                "channels-first floats, pass a folder with options such as --image-size 224 --normalize imagenet."
            ) from error
        for name in data.feature_names:
            refuse_comma_numbers(data.column(name))
        raise
    changed = (
        np.array(first.classes, dtype=object)[first.labels] != np.array(second.classes, dtype=object)[second.labels]
    )
    if changed.any() or not np.allclose(first.soft, second.soft, atol=1e-3):
        raise InputError(
            f"{loaded.name} answers differently when asked twice ({changed.sum()} of {len(changed)} labels changed), "
            "so its churn cannot be measured. A network may have been saved with dropout on: call .eval() first."
        )
    return model


def _open_own(loaded: LoadedModel, data: Dataset, hints: ModelHints) -> Model:
    node, output_format = restore(loaded.raw.archive)
    declared = hints.second_class_threshold(node.classes, output_format, has_scores=True)
    threshold = output_format.label_threshold or getattr(node, "threshold", None) if declared is None else declared
    inputs, learnt = find_inputs(loaded.adapter, loaded.signature, data), columns.of_own(node, data)
    return Model(loaded, inputs, output_format, learnt, own=node, threshold=threshold, declared=declared is not None)


def _open_external(loaded: LoadedModel, data: Dataset, probe: Dataset, hints: ModelHints) -> Model:
    if card := loaded.card:
        hints = hints.model_copy(update={"classes": card.classes, "output": card.output})
    adapter, inputs = loaded.adapter, find_inputs(loaded.adapter, loaded.signature, data)
    # Where pyfunc refuses pandas categories, as any signature makes it do, production must call the native model.
    is_refused = inputs.categories and (loaded.signature or not adapter.pyfunc_takes_categories())
    is_native = is_refused or (not loaded.flavors and hasattr(loaded.raw, "predict"))
    reader = ModelReader(inputs, OutputFormat(), (), call=adapter.native_call() if is_native else "pyfunc")
    learnt, labels = columns.of_external(loaded.pyfunc, reader, data), data.labels if data.target else None
    reader = find_reader(loaded.pyfunc, adapter, reader, cast(probe, learnt.casts).features, labels, hints)
    return Model(
        loaded,
        inputs,
        reader.output_format,
        learnt,
        reader=reader,
        threshold=reader.threshold,
        declared=reader.rethreshold,
    )


def operating_threshold(model: Model, predictions: Predictions) -> float | None:
    """The probability from which a two-class model serves its second class. None for the usual half."""
    if model.threshold is not None or len(predictions.classes) != 2 or predictions.probabilities is None:
        return model.threshold
    score, flagged = predictions.probabilities[:, 1], predictions.labels == 1
    below, above = score.max(where=~flagged, initial=0), score.min(where=flagged, initial=1)
    if below <= 0.5 <= above:
        return None
    if below < above:
        # People pick round thresholds: take the shortest decimal that fits.
        rounded = (round((below + above) / 2, digits) for digits in range(1, 17))
        return float(next((cut for cut in rounded if below < cut <= above), above))
    return matching_threshold(score, flagged)
