"""What all the adapters need to write an MLflow model."""

import hashlib
import logging
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from churnflow import runtime
from churnflow.runtime.external import ExternalModel
from churnflow.runtime.formats import OutputFormat
from churnflow.runtime.nodes import Node, Single


def pins(modules: Iterable[str], inherited: Iterable[str] = ()) -> list[str]:
    """Requirements for the modules as installed here. MLflow's own inference takes seconds and finds too many."""
    found = dict(filter(None, map(_installed, ("mlflow", "numpy", "pandas", *modules))))
    others = [line for line in inherited if line.partition("==")[0].lower().replace("_", "-") not in found]
    return [*(f"{name}=={version}" for name, version in found.items()), *dict.fromkeys(others)]


@cache
def _installed(module: str) -> tuple[str, str] | None:
    """The name and version of the distribution that provides a module."""

    def names() -> Iterator[str]:
        yield {"sklearn": "scikit-learn"}.get(module, module)
        # Only then, since this reads every distribution's list of files.
        yield from metadata.packages_distributions().get(module, ())

    found = next((item for name in names() for item in metadata.distributions(name=name)), None)
    return None if found is None else (found.name.lower().replace("_", "-"), found.version.partition("+")[0])


def requirements(node: Node, output_format: OutputFormat, *modules: str) -> list[str]:
    members = [*node.members, output_format.source]
    own = [name for member in members if isinstance(member, Single) for name in member.scorer.libraries]
    inherited = [line for member in members if isinstance(member, ExternalModel) for line in member.requirements]
    return pins([*own, *modules], inherited)


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Saving a model warns of things that were decided here on purpose."""
    logger = logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def runtime_copy() -> Iterator[Path]:
    """A copy of `churnflow.runtime` to put in a model. Its name holds its hash, so that releases do not clash."""
    source = Path(runtime.__file__).parent
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(source.glob("*.py")))).hexdigest()
    with TemporaryDirectory() as scratch:
        package = Path(scratch, f"churnflow_runtime_{digest[:12]}")
        shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
        yield package
