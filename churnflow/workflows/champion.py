"""The registry's champion, with what earlier commands were told about it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from churnflow.data.lineage import Lineage
from churnflow.models.card import StoredThreshold
from churnflow.models.loading import LoadedModel, load
from churnflow.promotion import ledger
from churnflow.promotion.registry import Registry
from churnflow.tracking import Run, download

_TRAINED_ON = "churnflow_trained_on"


@dataclass(frozen=True)
class Champion:
    """`threshold` is the one that it was last promoted with."""

    registry: Registry
    version: str
    loaded: LoadedModel
    threshold: StoredThreshold | None


def current_champion(registry: Registry) -> Champion:
    version = registry.require_champion("Make one with `churnflow train`, or restore it with `churnflow rollback`.")
    state = ledger.read(registry)
    ledger.report_outside(state.unsaved)
    return Champion(registry, version, load_version(registry, version, "champion"), state.threshold)


def load_version(registry: Registry, version: str, role: str) -> LoadedModel:
    """With the training rows that were declared for it, if its files are still the same and the record exists."""
    loaded, tag = load(registry.uri(version), role), registry.version(version).tags.get(_TRAINED_ON)
    if tag is None or (stored := json.loads(tag))["content"] != loaded.content:
        return loaded
    with TemporaryDirectory() as scratch:
        if (folder := download(stored["uri"], scratch)) is None:
            return loaded
        rows = Lineage.read(Path(folder))
    return replace(loaded, declared_rows=rows if rows.complete else None)


def remember_rows(champion: Champion, rows: Lineage, run: Run) -> None:
    """A version's own files cannot change, so the run holds the record and a tag points to it."""
    with TemporaryDirectory() as scratch:
        rows.save(Path(scratch))
        run.client.log_artifacts(run.id, scratch, "trained_on")
    tag = json.dumps({"format": 1, "uri": f"runs:/{run.id}/trained_on", "content": champion.loaded.content})
    run.client.set_model_version_tag(champion.registry.name, champion.version, _TRAINED_ON, tag)
