"""Fetching a model's files and loading them, with errors that name the cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from churnflow.data.lineage import Lineage
from churnflow.errors import InputError
from churnflow.models.card import Card, StoredThreshold
from churnflow.models.contents import content_hash
from churnflow.models.libraries import raw_model, spare_gpu_memory
from churnflow.runtime.outside import load_pyfunc


@dataclass(frozen=True, eq=False)
class Loaded:
    """A model's files, their hash and its pyfunc. A callable has no files."""

    name: str
    pyfunc: Any
    folder: Path | None = None
    content: str | None = None
    _keep: Any = None

    @cached_property
    def card(self) -> Card | None:
        return Card.read(getattr(self.pyfunc, "metadata", None))

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage.read(self.folder)

    @property
    def stored_threshold(self) -> StoredThreshold | None:
        card = self.card
        return StoredThreshold(card.threshold, card.classes[1]) if card and card.threshold is not None else None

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
    scratch = TemporaryDirectory(prefix="churnflow-")
    if isinstance(source, str | Path):
        name = f"The {role} ({source})"
        folder = fetch(source, name, scratch.name)
        spare_gpu_memory()
        try:
            content = content_hash(folder)
            return Loaded(name, load_pyfunc(folder), folder, content, scratch)
        except Exception as error:  # Loading runs the model's own code, which can raise anything.
            raise InputError(f"{name} does not load here: {_first_line(error)}{_version_gaps(folder)}") from error
    name = f"The {role}"
    if not hasattr(source, "metadata") and (callable(source) or hasattr(source, "predict")):
        return Loaded(name, SimpleNamespace(predict=getattr(source, "predict", source), get_raw_model=lambda: source))
    loaded = Loaded(name, source)
    # A pyfunc forgets its folder, which for one of churnflow's says what rows it has seen.
    if loaded.card and (model_id := source.metadata.model_id):
        return Loaded(name, source, fetch(f"models:/{model_id}", name, scratch.name), _keep=scratch)
    return loaded


def fetch(source: str | Path, name: str, scratch: str) -> Path:
    """The folder of a model's files. `name` is for messages."""
    try:
        folder = Path(source) if Path(source).is_dir() else Path(download_artifacts(str(source), dst_path=scratch))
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
def blaming(loaded: Loaded) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{loaded.name}: {error}") from error
    except Exception as error:  # Predicting runs the model's own code.
        raise InputError(
            f"{loaded.name} cannot score this data: {_first_line(error)}{_version_gaps(loaded.folder)}"
        ) from error
