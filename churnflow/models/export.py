"""Writing a trained model as an MLflow model that stands in for the champion."""

import hashlib
import importlib
import logging
import shutil
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
from mlflow.models import Model

from churnflow import runtime
from churnflow.data import profiles
from churnflow.data.lineage import Lineage
from churnflow.models.card import KEY, Card
from churnflow.models.interface import Interface
from churnflow.runtime.archive import store
from churnflow.runtime.forms import Form
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.outside import Outside


def pins(modules: Iterable[str], inherited: Iterable[str] = ()) -> list[str]:
    """Requirements for the modules as installed here. Inferring them takes seconds and finds too many."""
    names = {"sklearn": ["scikit-learn"], "tensorflow": ["tensorflow", "tensorflow-cpu"], "PIL": ["pillow"]}
    found = {}
    for module in ("mlflow", "numpy", "pandas", *modules):
        for name in names.get(module, [module]):
            if installed := next(iter(metadata.distributions(name=name)), None):
                found[name] = f"{name}=={installed.version.partition('+')[0]}"
                break
    others = [line for line in inherited if line.partition("==")[0].lower().replace("_", "-") not in found]
    return [*found.values(), *dict.fromkeys(others)]


def requirements(node: Node, *more: str) -> list[str]:
    modules = [name for member in node.members if isinstance(member, Single) for name in member.scorer.libraries]
    inherited = [line for member in node.members if isinstance(member, Outside) for line in member.requirements]
    return pins([*modules, *more], inherited)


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


def save_served(node: Node, interface: Interface, folder: Path) -> None:
    """As a pyfunc, or a scikit-learn classifier, that carries its own copy of the runtime."""
    source = Path(runtime.__file__).parent
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(source.glob("*.py")))).hexdigest()
    with TemporaryDirectory() as scratch, quiet_mlflow():
        package = Path(scratch, f"churnflow_runtime_{digest[:12]}")
        shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
        common = {"path": str(folder), "code_paths": [str(package), *interface.code]}
        if interface.flavor == "sklearn":
            from mlflow import sklearn as flavor

            labels = Form(label_threshold=interface.form.label_threshold)
            form = interface.form if interface.predict_method == "predict" else labels
            flavor.save_model(
                _import(package, "as_sklearn").ServedClassifier(store((node, form))),
                signature=interface.signature,
                serialization_format="cloudpickle",
                pyfunc_predict_fn=interface.predict_method,
                pip_requirements=requirements(node, "sklearn", "cloudpickle"),
                **common,
            )
            return
        archive = Path(scratch, "model.zip")
        archive.write_bytes(store((node, interface.form)))
        mlflow.pyfunc.save_model(
            loader_module=package.name,
            data_path=str(archive),
            signature=interface.signature or None,
            pip_requirements=requirements(node),
            **common,
        )


def _import(package: Path, module: str) -> Any:
    """A module of the copy, so that a pickle names the copy and not churnflow."""
    for name in [name for name in sys.modules if name.partition(".")[0] == package.name]:
        del sys.modules[name]
    sys.path.insert(0, str(package.parent))
    try:
        return importlib.import_module(f"{package.name}.{module}")
    finally:
        sys.path.remove(str(package.parent))


def annotate(folder: Path, card: Card, lineage: Lineage, columns: Mapping[str, profiles.Profile]) -> None:
    """Add what the next retrain needs to a saved model of any flavor."""
    mlmodel = Model.load(folder)
    mlmodel.metadata = {KEY: card.model_dump(mode="json")}
    mlmodel.save(folder / "MLmodel")
    lineage.save(folder)
    profiles.save(columns, folder)
