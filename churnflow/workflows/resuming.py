"""Everything that shapes a retrain's result. `--resume` goes on only if all of it is as it was."""

import hashlib
import inspect
from pathlib import Path
from typing import Any

import numpy as np

from churnflow import __version__
from churnflow.data.fingerprints import hash_features
from churnflow.search.search import Search
from churnflow.students import factory
from churnflow.workflows.preparation import Prepared

# These change where and how fast students train, and not what they learn.
_LAYOUT = {"time_budget", "cohort_size", "gpus_per_trial", "storage_path", "checkpoint_seconds"}


def facts(search: Search, prepared: Prepared, champion_version: str, **options: Any) -> dict[str, str]:
    """A digest of each thing, by the name that a refusal gives it."""
    task, data, parts, selector = search.task, prepared.data, prepared.split, search.selector
    # Pickles of one recipe differ from run to run. It comes from the champion and the settings, which are both here.
    student = {key: value for key, value in search.student.recipe.items() if key not in ("pickled", "config")}
    own_code = [factory.find(student["factory"])] if "factory" in student else []
    return {
        "champion": _digest(champion_version, prepared.champion.loaded.content, task.threshold),
        # Students' outcomes follow the order of the rows.
        "data": _digest(list(data.table), data.target, data.row_hashes, parts.training, parts.selection, parts.gate),
        "unlabelled_rows": _digest(None if task.unlabelled is None else hash_features(task.unlabelled, task.names)),
        "student": _digest(student, _source(type(search.student)), *map(_source, own_code)),
        "methods": _digest([(space.kind.name, space.values, _source(space.kind)) for space in search.spaces]),
        "settings": _digest(search.config.model_dump(exclude=_LAYOUT), task.seed, __version__),
        "policy": _digest(selector.policy.model_dump(), selector.max_bad_churn),
        "options": _digest(prepared.options.model_dump(), options),
    }


def _source(thing: Any) -> str | None:
    """The text of the file that defines a class or a factory."""
    file = getattr(inspect.getmodule(thing), "__file__", None)
    return Path(file).read_text(errors="replace") if file else None


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else ascii(part).encode())
    return digest.hexdigest()
