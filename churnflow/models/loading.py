"""Fetching a model's files and loading them, with errors that name the cause."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from churnflow.data.lineage import Lineage
from churnflow.data.rehearsal import Rehearsal
from churnflow.environment import environment
from churnflow.errors import InputError
from churnflow.flavors import Adapter, adapter_for
from churnflow.flavors.finding import prepare_libraries
from churnflow.flavors.saving import quiet_mlflow
from churnflow.models.card import Card, StoredThreshold
from churnflow.models.contents import content_hash, zipped
from churnflow.models.trained import TrainedModel
from churnflow.runtime.external import load_pyfunc, native_model


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A model's pyfunc and files.

    Attributes:
        name: For messages, as in "The champion (models:/fraud/3)".
        folder, content: Its files and their hash. A callable has none.
        declared_rows: What the user has said of its training rows.
        scratch: The temporary folder that must live as long as this does.
    """

    name: str
    pyfunc: Any
    folder: Path | None = None
    content: str | None = None
    declared_rows: Lineage | None = None
    scratch: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the files, since only the driver talks to MLflow."""
        if self.folder is None:
            return LoadedModel, (self.name, self.pyfunc)
        return _unzipped, (self.name, zipped(self.folder), self.declared_rows)

    @cached_property
    def card(self) -> Card | None:
        return Card.read(getattr(self.pyfunc, "metadata", None))

    @cached_property
    def lineage(self) -> Lineage:
        stored = Lineage.read(self.folder)
        return Lineage((*stored.records, *self.declared_rows.records), True) if self.declared_rows else stored

    @cached_property
    def rehearsal(self) -> Rehearsal | None:
        return Rehearsal.read(self.folder, self.card.classes) if self.card else None

    @property
    def stored_threshold(self) -> StoredThreshold | None:
        card = self.card
        return StoredThreshold(card.threshold, card.classes[1]) if card and card.threshold is not None else None

    @property
    def raw(self) -> Any:
        return native_model(self.pyfunc)

    @cached_property
    def adapter(self) -> Adapter:
        return adapter_for(self.raw)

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
    def needed_columns(self) -> tuple[str, ...] | None:
        """Those that it takes, and by which it knows its rows again. None if it does not name its inputs."""
        schema = getattr(self.signature, "inputs", None)
        names: tuple[Any, ...]
        if self.card:
            split = self.card.split
            names = self.card.inputs and (*self.card.inputs, *split.features, split.id, split.group, split.time)
        elif schema is None or (schema.is_tensor_spec() and len(schema.inputs) == 1):
            names = tuple(self.adapter.column_names())
        else:
            names = tuple(schema.input_names()) if schema.has_input_names() else ()
        if not names or not all(isinstance(name, str | None) for name in names):
            return None
        return *filter(None, names), *self.lineage.columns

    @property
    def requirements(self) -> tuple[str, ...]:
        return _requirements(self.folder)


def _unzipped(name: str, content: bytes, declared_rows: Lineage | None) -> LoadedModel:
    scratch = TemporaryDirectory(prefix="churnflow-")
    zipfile.ZipFile(io.BytesIO(content)).extractall(scratch.name)
    return replace(load(scratch.name, "model"), name=name, declared_rows=declared_rows, scratch=scratch)


def needed_columns(models: Iterable[LoadedModel], *others: str | None) -> list[str] | None:
    """All that must be read for these models, with the `others`. None stands for every column."""
    each = [model.needed_columns for model in models]
    return None if None in each else [*filter(None, others), *(name for names in each for name in names or ())]


def load(source: Any, role: str) -> LoadedModel:
    """From a model URI or path, a loaded pyfunc, anything with `predict`, or a callable."""
    scratch = TemporaryDirectory(prefix="churnflow-")
    if isinstance(source, TrainedModel):
        source.save(folder := Path(scratch.name, "model"))
        return replace(load(folder, role), name=f"The {role}", scratch=scratch)
    if isinstance(source, str | Path):
        name = f"The {role} ({source})"
        folder = fetch(source, name, scratch.name)
        prepare_libraries()
        try:
            content = content_hash(folder)
            return LoadedModel(name, load_pyfunc(folder), folder, content, scratch=scratch)
        except Exception as error:  # Loading runs the model's own code, which can raise anything.
            raise InputError(f"{name} does not load here: {_first_line(error)}{_version_gaps(folder)}") from error
    name = f"The {role}"
    if not hasattr(source, "metadata") or not hasattr(source, "predict"):
        if not (callable(source) or hasattr(source, "predict") or type(adapter_for(source)) is not Adapter):
            raise InputError(f"{name} must be a fitted model, a function or a model URI, got {type(source).__name__}.")
        return LoadedModel(
            name, SimpleNamespace(predict=getattr(source, "predict", source), get_raw_model=lambda: source)
        )
    loaded = LoadedModel(name, source)
    # A pyfunc forgets its folder, which for one of churnflow's says what rows it has seen.
    if loaded.card and (model_id := source.metadata.model_id):
        return LoadedModel(name, source, fetch(f"models:/{model_id}", name, scratch.name), scratch=scratch)
    return loaded


def load_with_files(source: Any, role: str) -> LoadedModel:
    """As `load`, but a model that is only in memory is saved first, so that another model can hold it."""
    loaded = load(source, role)
    if loaded.folder is not None:
        return loaded
    scratch = TemporaryDirectory(prefix="churnflow-")
    folder = Path(scratch.name, "model")
    if (model_id := getattr(getattr(source, "metadata", None), "model_id", None)) is not None:
        folder = fetch(f"models:/{model_id}", loaded.name, scratch.name)
    elif loaded.raw is None:
        raise InputError(f"{loaded.name} does not say where its files are. Pass its URI or folder.")
    else:
        with blaming(loaded, "cannot be saved"), quiet_mlflow():
            loaded.adapter.save_object(folder)
    return replace(load(folder, role), name=loaded.name, scratch=scratch)


def fetch(source: str | Path, name: str, scratch: str) -> Path:
    """The folder of a model's files. `name` is for messages."""
    try:
        with environment({"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}):
            folder = Path(source if Path(source).is_dir() else download_artifacts(str(source), dst_path=scratch))
    except (MlflowException, OSError) as error:
        if getattr(error, "error_code", "") == "INTERNAL_ERROR" and "API request" in str(error):
            raise
        raise InputError(f"{name} cannot be fetched: {_first_line(error)}") from error
    if not (folder / "MLmodel").exists():
        raise InputError(f"{name} is no MLflow model: it has no MLmodel file.")
    return folder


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


@contextmanager
def blaming(loaded: LoadedModel, failure: str = "cannot score this data") -> Iterator[None]:
    """Name the model in any error. The original stays attached, with its traceback."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{loaded.name}: {error}") from error
    except Exception as error:  # Predicting runs the model's own code.
        raise InputError(f"{loaded.name} {failure}: {_first_line(error)}{_version_gaps(loaded.folder)}") from error
