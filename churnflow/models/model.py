"""A champion or candidate, opened and ready to answer."""

import io
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.models.inputs import find_inputs
from churnflow.models.loading import Loaded, blaming
from churnflow.models.outputs import Reading, find_reader
from churnflow.runtime import restore
from churnflow.runtime.answers import Answers, decide, matching_threshold
from churnflow.runtime.encoders import Inputs
from churnflow.runtime.forms import Form
from churnflow.runtime.nodes import Mixture, Node, Pool
from churnflow.runtime.outside import Outside, Reader
from churnflow.runtime.served import in_batches
from churnflow.runtime.values import Features, take

_PROBE_ROWS = 256
_BATCH_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Model:
    """`own` is set when churnflow built the model, and `reader` when it did not."""

    loaded: Loaded
    inputs: Inputs
    form: Form
    own: Node | None = None
    reader: Reader | None = None
    threshold: float | None = None

    def answer(self, features: Features) -> Answers:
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
        """The user declared another threshold than the model's own."""
        return self.threshold != getattr(self.own, "threshold", None)

    def node(self, classes: tuple[Any, ...]) -> Node:
        """The model in a form that another model can hold."""
        if self.own is not None:
            alone = (Pool((self.own,), (1.0,)),)
            return Mixture(self.own.classes, alone, self.threshold) if self._overridden else self.own
        assert self.reader is not None
        assert self.loaded.folder is not None
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            for file in sorted(self.loaded.folder.rglob("*")):
                if "__pycache__" not in file.parts:
                    archive.write(file, file.relative_to(self.loaded.folder))
        node = Outside(self.reader.classes or classes, self.reader, zipped.getvalue(), self.loaded.requirements)
        vars(node)["pyfunc"] = self.loaded.pyfunc
        return node


def open_model(loaded: Loaded, data: Dataset, reading: Reading) -> Model:
    """Try the model on some of the rows, to learn how to read it and that it repeats itself."""
    probe = take(data.features, np.unique(np.linspace(0, len(data) - 1, _PROBE_ROWS).astype(int)))
    if loaded.card and data.array is None:
        names = [data.label_of(name) for name in loaded.card.inputs]
        data = replace(data, table=data.table[[*names, *([data.target] if data.target else [])]], reserved=())
    try:
        with blaming(loaded):
            own = hasattr(loaded.raw, "archive")
            model = _open_own(loaded, data, reading) if own else _open_outside(loaded, data, probe, reading)
        first, second = model.answer(probe), model.answer(probe)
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
    threshold = node.threshold if reading.threshold is None else reading.second_class_threshold(node.classes)
    return Model(loaded, find_inputs(loaded.pyfunc, data), form, own=node, threshold=threshold)


def _open_outside(loaded: Loaded, data: Dataset, probe: Features, reading: Reading) -> Model:
    if card := loaded.card:
        declared: dict[str, Any] = {"classes": card.classes, "output": card.output}
        if card.threshold is not None and reading.threshold is None:
            declared |= {"threshold": card.threshold, "positive": card.classes[1]}
        reading = reading.model_copy(update=declared)
    inputs = find_inputs(loaded.pyfunc, data)
    output = loaded.pyfunc.predict(inputs.encode(probe))
    reader = find_reader(loaded.pyfunc, inputs, output, data, reading)
    return Model(loaded, inputs, reader.form, reader=reader, threshold=reader.threshold)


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
