"""A champion or candidate, opened and ready to answer."""

import io
import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.data import profiles
from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.models import columns
from churnflow.models.card import StoredThreshold
from churnflow.models.casting import cast
from churnflow.models.contents import model_files
from churnflow.models.inputs import find_inputs, trained_columns
from churnflow.models.loading import Loaded, blaming
from churnflow.models.outputs import Reading, find_reader
from churnflow.runtime import restore
from churnflow.runtime.answers import Answers, decide, matching_threshold
from churnflow.runtime.encoders import Inputs
from churnflow.runtime.forms import Form
from churnflow.runtime.nodes import Mixture, Node, Pool
from churnflow.runtime.outside import Outside, Reader
from churnflow.runtime.served import in_batches
from churnflow.runtime.values import Features

_PROBE_ROWS = 256
_BATCH_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Model:
    """Attributes:
    own, reader: The first is set when churnflow built the model, and the second when it did not.
    threshold: The score of the second class from which it is read as saying so, where that is known.
    declared: Production applies that threshold itself, to the model's scores.
    """

    loaded: Loaded
    inputs: Inputs
    form: Form
    columns: columns.Columns
    own: Node | None = None
    reader: Reader | None = None
    threshold: float | None = None
    declared: bool = False

    def cast(self, data: Dataset) -> Dataset:
        """The rows, with each cell as this model learnt it."""
        with blaming(self.loaded):
            return cast(data, self.columns.casts)

    def score(self, data: Dataset) -> Answers:
        return self.answer(self.cast(data).features)

    def answer(self, features: Features) -> Answers:
        """`features` are those of rows that were `cast`."""
        rows = max(_PROBE_ROWS, _BATCH_CELLS // max(1, int(np.prod(features.shape[1:]))))
        with blaming(self.loaded):
            return in_batches(self._answer_batch, features, rows)

    def _answer_batch(self, features: Features) -> Answers:
        if self.reader is not None:
            return self.reader.read(self.loaded.pyfunc, features)
        # Its own copy of the runtime answers, as it does in production.
        served = self.loaded.raw.answer(self.inputs.encode(features))
        answers = Answers(served.classes, served.labels, served.probabilities)
        return decide(answers.classes, answers.soft, self.threshold) if self._overridden else answers

    @property
    def _overridden(self) -> bool:
        """It is read at another threshold than it was built for."""
        return self.threshold != getattr(self.own, "threshold", None)

    @property
    def declared_threshold(self) -> StoredThreshold | None:
        source = self.reader or self.own
        if not self.declared or self.threshold is None or source is None:
            return None
        return StoredThreshold(self.threshold, source.classes[1])

    @property
    def known_inputs(self) -> tuple[str, ...]:
        """The columns that it is known to use. A model that names none is sent them all."""
        loaded = self.loaded
        named = loaded.card or loaded.signature or trained_columns(loaded.raw)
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
            return self.form.label_threshold or getattr(self.own, "threshold", None) or 0.5
        as_served = replace(self, reader=replace(self.reader, threshold=None, rethreshold=False), threshold=None)
        return operating_threshold(as_served, as_served.answer(features)) or 0.5

    def node(self, classes: tuple[Any, ...]) -> Node:
        """The model in a form that another model can hold."""
        if self.own is not None:
            alone = (Pool((self.own,), (1.0,)),)
            return Mixture(self.own.classes, alone, self.threshold) if self._overridden else self.own
        assert self.reader is not None
        assert self.loaded.folder is not None
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            for file in model_files(self.loaded.folder):
                # Without the files' times, the same model gives the same bytes.
                archive.writestr(zipfile.ZipInfo(file.relative_to(self.loaded.folder).as_posix()), file.read_bytes())
        node = Outside(self.reader.classes or classes, self.reader, zipped.getvalue(), self.loaded.requirements)
        vars(node)["pyfunc"] = self.loaded.pyfunc
        return node


def open_model(loaded: Loaded, data: Dataset, reading: Reading) -> Model:
    """Try the model on some of the rows, to learn how to read it and that it repeats itself."""
    if loaded.card and data.array is None:
        names = [data.label_of(name) for name in loaded.card.inputs]
        data = replace(data, table=data.table[[*names, *([data.target] if data.target else [])]], reserved=())
    probe = data.take(np.unique(np.linspace(0, len(data) - 1, _PROBE_ROWS).astype(int)))
    reading = reading.or_else(loaded.stored_threshold)
    try:
        with blaming(loaded):
            own = hasattr(loaded.raw, "archive")
            model = _open_own(loaded, data, reading) if own else _open_outside(loaded, data, probe, reading)
        first, second = model.score(probe), model.score(probe)
    except InputError:
        # The model's own error would not name the option that mends this.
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


def _open_own(loaded: Loaded, data: Dataset, reading: Reading) -> Model:
    node, form = restore(loaded.raw.archive)
    declared = reading.second_class_threshold(node.classes, form, has_scores=True)
    threshold = form.label_threshold or node.threshold if declared is None else declared
    inputs, learnt = find_inputs(loaded.pyfunc, data), columns.of_own(node, data)
    return Model(loaded, inputs, form, learnt, own=node, threshold=threshold, declared=declared is not None)


def _open_outside(loaded: Loaded, data: Dataset, probe: Dataset, reading: Reading) -> Model:
    if card := loaded.card:
        reading = reading.model_copy(update={"classes": card.classes, "output": card.output})
    inputs = find_inputs(loaded.pyfunc, data)
    learnt = columns.of_outside(loaded.pyfunc, inputs, data)
    output = loaded.pyfunc.predict(inputs.encode(cast(probe, learnt.casts).features))
    reader = find_reader(loaded.pyfunc, inputs, output, data, reading)
    return Model(
        loaded, inputs, reader.form, learnt, reader=reader, threshold=reader.threshold, declared=reader.rethreshold
    )


def operating_threshold(model: Model, answers: Answers) -> float | None:
    """The probability from which a two-class model serves its second class. None for the usual half."""
    if model.threshold is not None or len(answers.classes) != 2 or answers.probabilities is None:
        return model.threshold
    score, flagged = answers.probabilities[:, 1], answers.labels == 1
    below, above = score.max(where=~flagged, initial=0), score.min(where=flagged, initial=1)
    if below <= 0.5 <= above:
        return None
    if below < above:
        # People pick round thresholds: take the shortest decimal that fits.
        rounded = (round((below + above) / 2, digits) for digits in range(1, 17))
        return float(next((cut for cut in rounded if below < cut <= above), above))
    return matching_threshold(score, flagged)
