"""A champion or candidate, opened and ready to answer."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from churnflow.data.dataset import Dataset
from churnflow.data.lineage import Lineage
from churnflow.errors import InputError
from churnflow.models.card import Card
from churnflow.models.inspection import Reading, find_inputs, find_reader, raw_model
from churnflow.runtime import restore
from churnflow.runtime.answers import Answers, decide, matching_threshold
from churnflow.runtime.encoders import Inputs
from churnflow.runtime.forms import Form
from churnflow.runtime.nodes import Mixture, Node, Pool
from churnflow.runtime.outside import Outside, Reader, load_pyfunc
from churnflow.runtime.served import in_batches
from churnflow.runtime.values import Features, take

_PROBE_ROWS = 256
_BATCH_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Loaded:
    """A model's files and its pyfunc. A callable has no folder."""

    name: str
    pyfunc: Any
    folder: Path | None = None
    _keep: Any = None

    @cached_property
    def card(self) -> Card | None:
        return Card.read(getattr(self.pyfunc, "metadata", None))

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage.read(self.folder)

    @property
    def raw(self) -> Any:
        return raw_model(self.pyfunc)

    @property
    def flavors(self) -> dict[str, Any]:
        return getattr(getattr(self.pyfunc, "metadata", None), "flavors", {})

    @property
    def native_flavor(self) -> str | None:
        return next((name for name in self.flavors if name != "python_function"), None)

    @property
    def signature(self) -> Any:
        return getattr(getattr(self.pyfunc, "metadata", None), "signature", None)

    @property
    def requirements(self) -> tuple[str, ...]:
        return _requirements(self.folder)


def load(source: Any, role: str) -> Loaded:
    """From a model URI or path, a loaded pyfunc, anything with `predict`, or a callable."""
    if not isinstance(source, str | Path):
        if hasattr(source, "metadata") or not (callable(source) or hasattr(source, "predict")):
            return Loaded(f"The {role}", source)
        predict = getattr(source, "predict", source)
        return Loaded(f"The {role}", SimpleNamespace(predict=predict, get_raw_model=lambda: source))
    name, scratch = f"The {role} ({source})", TemporaryDirectory(prefix="churnflow-")
    try:
        folder = Path(source) if Path(source).is_dir() else Path(download_artifacts(str(source), dst_path=scratch.name))
    except (MlflowException, OSError) as error:
        if getattr(error, "error_code", "") == "INTERNAL_ERROR" and "API request" in str(error):
            raise
        raise InputError(f"{name} cannot be fetched: {_first_line(error)}") from error
    if not (folder / "MLmodel").exists():
        raise InputError(f"{name} is no MLflow model: it has no MLmodel file.")
    try:
        return Loaded(name, load_pyfunc(folder), folder, scratch)
    except Exception as error:  # Loading runs the model's own code, which can raise anything.
        raise InputError(f"{name} does not load here: {_first_line(error)}{_version_gaps(folder)}") from error


def _first_line(error: Exception) -> str:
    text = " ".join(str(error).split())
    # MLflow's schema errors print the data first and the cause last.
    return f"{type(error).__name__}: {text.rpartition('Error: ')[2][:400] if 'enforce schema' in text else text[:400]}"


def _requirements(folder: Path | None) -> tuple[str, ...]:
    if folder is None or not (folder / "requirements.txt").exists():
        return ()
    return tuple(line for line in (folder / "requirements.txt").read_text("utf-8").splitlines() if line.strip())


def _version_gaps(folder: Path | None) -> str:
    installed = {re.sub(r"[-_.]+", "-", item.name).lower(): item.version for item in metadata.distributions()}
    gaps = []
    for line in _requirements(folder):
        name, _, wanted = line.partition("==")
        here = installed.get(re.sub(r"[-_.]+", "-", name).lower(), "none").partition("+")[0]
        if wanted and name != "mlflow" and here != wanted:
            gaps.append(f"{name} {wanted} (here: {here})")
    advice = " Install those versions, or score it in its own environment and compare its stored predictions."
    return f" It was saved with {', '.join(gaps)}.{advice}" if gaps else ""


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
        with _blaming(self.loaded):
            return in_batches(self._answer_batch, features, rows)

    def _answer_batch(self, features: Features) -> Answers:
        if self.reader is not None:
            return self.reader.read(self.loaded.pyfunc, features)
        # Its own copy of the runtime answers, as it does in production.
        served = self.loaded.raw.answer(self.inputs.encode(features))
        answers = Answers(served.classes, served.labels, served.probabilities)
        same = self.threshold == getattr(self.own, "threshold", None)
        return answers if same else decide(answers.classes, answers.soft, self.threshold)

    def node(self, classes: tuple[Any, ...]) -> Node:
        """The model in a form that another model can hold."""
        if self.own is not None:
            same = self.threshold == getattr(self.own, "threshold", None)
            return self.own if same else Mixture(self.own.classes, (Pool((self.own,), (1.0,)),), self.threshold)
        assert self.reader is not None
        assert self.loaded.folder is not None
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            for file in sorted(self.loaded.folder.rglob("*")):
                if "__pycache__" not in file.parts:
                    archive.write(file, file.relative_to(self.loaded.folder))
        node = Outside(self.reader.classes or classes, self.reader, zipped.getvalue(), self.loaded.requirements)
        vars(node)["pyfunc"] = self.loaded.pyfunc
        return node


@contextmanager
def _blaming(loaded: Loaded) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{loaded.name}: {error}") from error
    except Exception as error:  # Predicting runs the model's own code.
        raise InputError(
            f"{loaded.name} cannot score this data: {_first_line(error)}{_version_gaps(loaded.folder)}"
        ) from error


def open_model(loaded: Loaded, data: Dataset, reading: Reading) -> Model:
    """Try the model on some of the rows, to learn how to read it and that it repeats itself."""
    probe = take(data.features, np.unique(np.linspace(0, len(data) - 1, _PROBE_ROWS).astype(int)))
    if loaded.card and data.array is None:
        names = [data.label_of(name) for name in loaded.card.inputs]
        data = replace(data, table=data.table[[*names, *([data.target] if data.target else [])]], reserved=())
    with _blaming(loaded):
        model = (
            _open_own(loaded, data, reading)
            if hasattr(loaded.raw, "archive")
            else _open_outside(loaded, data, probe, reading)
        )
    first, second = model.answer(probe), model.answer(probe)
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
