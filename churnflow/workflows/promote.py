"""`promote`: judge any registered version against the champion, and move the alias if it passes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from churnflow.comparison import compare
from churnflow.data.dataset import Dataset, Source
from churnflow.errors import ChurnflowError, InputError
from churnflow.evaluator.options import Options
from churnflow.models.loading import load
from churnflow.models.model import Model, open_model
from churnflow.promotion import ledger
from churnflow.promotion.policy import Policy
from churnflow.promotion.records import Record
from churnflow.promotion.registry import CHALLENGER, Registry
from churnflow.report.page import Context
from churnflow.settings import Document
from churnflow.tracking import connect, start_run, store_errors
from churnflow.workflows.copies import Copies
from churnflow.workflows.gate import BASELINE_TAG, Gate
from churnflow.workflows.result import Result


@store_errors()
def promote(
    model: str,
    data: Source,
    target: Any = None,
    *,
    candidate: str | int | None = None,
    policy: Policy | Document | None = None,
    dry_run: bool = False,
    first: bool = False,
    force: str | None = None,
    alias: str = "champion",
    pyfunc_only: bool = False,
    report: str | Path | None = None,
    summary: str | Path | None = None,
    **options: Any,
) -> Result:
    """Judge `candidate`, a version or alias and by default the challenger, on held-out labelled rows."""
    stated, rules, copies = Options(**options), Policy.load(policy), Copies(report, summary)
    if force is not None and not force.strip():
        raise InputError("--force needs a reason, which goes into the history.")
    registry = Registry(connect(), model, alias)
    version, state = registry.resolve(candidate or CHALLENGER), ledger.read(registry)
    ledger.report_outside(state.unsaved)
    _check_roles(registry, state.champion, version, first)
    rows = stated.read(data, target).require_labels()
    new = open_model(load(registry.uri(version), "candidate"), rows, stated.reading("candidate"))
    if state.champion is None:
        return _first(registry, new, version, rows, dry_run)
    old = open_model(load(registry.uri(state.champion), "champion"), rows, stated.reading("champion"))
    given, rows = len(rows), _unseen(rows, old, new)
    left_out = given - len(rows)
    notes = [f"Left {left_out:,} rows out of the judging, because a model was trained or chosen on them."] * (
        left_out > 0
    )
    group = new.loaded.card.split.group if new.loaded.card else None
    stated = stated.grouped_by(group if group and rows.has([group]) else None)
    predictions = {"champion": old.answer(rows.features)}
    if uri := registry.version(version).tags.get(BASELINE_TAG):
        predictions["baseline"] = open_model(load(uri, "baseline"), rows, stated.reading("baseline")).answer(
            rows.features
        )
    pyfunc_only |= bool(new.loaded.card and new.loaded.card.pyfunc_only)
    gate = Gate(registry, old, state.champion, rows, stated, rules, pyfunc_only, copies)
    with start_run(registry.client, f"promote {model}") as run:
        result = gate.meet(
            run, new, version, predictions, Context(notes=notes), move=not dry_run, record=not dry_run, force=force
        )
    return replace(result, details={"left_out": left_out})


def _check_roles(registry: Registry, champion: str | None, version: str, first: bool) -> None:
    where = f"{registry.name}@{registry.alias}"
    if champion is None and not first:
        raise InputError(
            f"There is no {where} to compare with. If its alias was lost, restore it with `rollback`; "
            "if there never was one, pass --first."
        )
    if champion is not None and first:
        raise InputError(f"--first is for a model with no champion, but version {champion} is {where}.")
    if champion == version:
        raise InputError(f"Version {version} is already {where}.")


def _unseen(rows: Dataset, *models: Model) -> Dataset:
    """Without the rows on which either model was trained or chosen."""
    hashes: dict[Any, np.ndarray] = {}
    seen = np.any([mask for model in models for mask in model.loaded.lineage.find(rows, hashes)], axis=0)
    if seen.all():
        raise InputError(
            f"The champion or the candidate has seen all {len(rows):,} rows of {rows.name}. Judge on new rows."
        )
    return rows.take(np.flatnonzero(~seen))


def _first(registry: Registry, candidate: Model, version: str, rows: Dataset, dry_run: bool) -> Result:
    answers = candidate.answer(rows.features)
    metrics = {"candidate_accuracy": compare(rows.labels, answers, answers).metrics["candidate_accuracy"]}
    entry = Record(
        "first",
        registry.alias,
        None,
        version,
        "The first champion, by --first.",
        "promote",
        metrics=dict(metrics),
        data_hash=rows.digest,
    )
    if not dry_run and not (stored := ledger.write(registry, entry)).moved:
        raise ChurnflowError(stored.reason)
    told = (
        f"Version {version} {'would become' if dry_run else 'is now'} {registry.name}@{registry.alias}. "
        "There was none to compare with."
    )
    return Result(metrics, "promote", candidate_version=int(version), promoted=not dry_run, notes=[told])
