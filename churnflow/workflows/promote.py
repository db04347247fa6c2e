"""`promote`: judge any registered version against the champion, and move the alias if it passes."""

from dataclasses import replace
from typing import Any

from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.evaluator.fair_rows import FairRows, fair_rows
from churnflow.evaluator.golden import read_golden
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.models.card import StoredThreshold
from churnflow.models.fitness import ColumnChanges
from churnflow.models.hints import ModelHints
from churnflow.models.loading import LoadedModel, load
from churnflow.models.model import Model, open_model
from churnflow.promotion import ledger
from churnflow.promotion.decision import Finding
from churnflow.promotion.policy import Policy
from churnflow.promotion.records import Record
from churnflow.promotion.registry import CHALLENGER, Registry
from churnflow.report.page import Context
from churnflow.runtime.predictions import Predictions
from churnflow.tracking import start_run
from churnflow.workflows import advice
from churnflow.workflows.champion import load_version
from churnflow.workflows.checking import changes_for_model
from churnflow.workflows.gate import BASELINE_TAG, FORMAT_1_BASELINE_TAG, Gate
from churnflow.workflows.request import Request
from churnflow.workflows.results import PromoteResult
from churnflow.workflows.rows import threshold_notes


def promote(
    registry: Registry, request: Request, *, candidate: str | int | None, dry_run: bool, first: bool, force: str | None
) -> PromoteResult:
    stated, rules, pyfunc_only = request.options, request.policy, request.pyfunc_only
    if force is not None and not force.strip():
        raise InputError("--force needs a reason, which goes into the history.")
    version, state = registry.resolve(candidate or CHALLENGER), ledger.read(registry)
    ledger.report_outside(state.unsaved)
    _check_roles(registry, state.champion, version, first)
    given = stated.read(request.sources.data, request.sources.target).require_labels()
    golden = read_golden(request.sources.golden, given, stated)
    again = {
        "data": advice.file_name(request.sources.data),
        "target": given.target,
        "policy": advice.policy_option(request.policy_source, rules),
        "golden": advice.file_name(request.sources.golden) if golden else None,
    }
    again |= {"pyfunc_only": pyfunc_only, **advice.stated_options(stated)}

    new_files = load_version(registry, version, "candidate")
    pyfunc_only |= bool(new_files.card and new_files.card.pyfunc_only)
    old_files = None if state.champion is None else _try_to_load(registry, state.champion)
    hints = _hints(stated, _stored_threshold(state, version, old_files, new_files), pyfunc_only)
    new = open_model(new_files, given, hints["candidate"])
    if state.champion is None:
        return _first(registry, new, version, given, stated, dry_run)
    try:
        if not isinstance(old_files, LoadedModel):
            raise InputError(old_files)
        old = open_model(old_files, given, hints["champion"])
        fair = fair_rows(given, (old, new), stated)
        notes = [*fair.notes, *_changes(rows := fair.rows, {"champion": old, "candidate": new}, stated)]
        known = {"champion": fair.score(old)}
    except InputError as error:
        if force is None:
            raise InputError(f"{error} To promote with no comparison, pass --force REASON.") from error
        return _unjudged(registry, state.champion, new, version, given, f"{force} (Not judged: {error})", dry_run)

    tags = registry.version(version).tags
    baseline_uri = tags.get(BASELINE_TAG) or tags.get(FORMAT_1_BASELINE_TAG)
    baseline, doubts = _baseline(baseline_uri, fair, new, hints["baseline"], rules)
    group = new_files.card.split.group if new_files.card else None
    gate = Gate(
        registry=registry,
        champion=old,
        champion_version=state.champion,
        rows=rows,
        golden=golden,
        options=stated.grouped_by(group if group and rows.has([group]) else None),
        policy=rules,
        pyfunc_only=pyfunc_only,
        report_files=request.report_files,
        again=again,
    )
    context = Context(notes=[*threshold_notes(old, stated), *notes])
    with start_run(registry.client, f"promote {registry.name}") as run:
        result = gate.meet(
            run,
            new,
            version,
            known | {"candidate": fair.score(new)} | baseline,
            context,
            move=not dry_run,
            record=not dry_run,
            force=force,
            rehearsed=new in fair.rehearsed,
            doubts=doubts,
        )
    return replace(result, left_out=fair.left_out)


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


def _try_to_load(registry: Registry, champion: str) -> LoadedModel | str:
    """The model, or why it does not load."""
    try:
        return load_version(registry, champion, "champion")
    except InputError as error:
        return str(error)


def _stored_threshold(
    state: ledger.Snapshot, version: str, old: LoadedModel | str | None, new: LoadedModel
) -> StoredThreshold | None:
    """The user's latest word on production's threshold."""
    of_champion = state.threshold or (old.stored_threshold if isinstance(old, LoadedModel) else None)
    is_newer = int(version) > int(state.champion or 0)
    return (new.stored_threshold or of_champion) if is_newer else (of_champion or new.stored_threshold)


def _hints(stated: Options, stored: StoredThreshold | None, pyfunc_only: bool) -> dict[str, ModelHints]:
    """Production applies its threshold to whichever model is champion, unless the user names a new one."""
    if stated.candidate_threshold is None:
        stated = stated.model_copy(update={"candidate_threshold": stated.champion_threshold})
    hints = {role: stated.hints(role, pyfunc_only=pyfunc_only) for role in ("champion", "candidate")}
    return {role: found.or_else(stored) for role, found in (hints | {"baseline": stated.hints("baseline")}).items()}


def _changes(rows: Dataset, models: dict[str, Model], options: Options) -> list[str]:
    findings = ColumnChanges(options.accepted(rows))
    for role, model in models.items():
        changes_for_model(findings, model, role, rows)
    findings.refuse_broken()
    return findings.notes()


def _baseline(
    uri: str | None, fair: FairRows, candidate: Model, hints: ModelHints, policy: Policy
) -> tuple[dict[str, Predictions], list[Finding]]:
    """Its answers, or else a finding, since a rule that cannot be checked must not pass."""
    if uri is None:
        return {}, []
    try:
        return {"baseline": fair.score(open_model(load(uri, "baseline"), fair.rows, hints), like=candidate)}, []
    except InputError as error:
        return {}, [Finding("Baseline", "unsettled", str(error), blocking=policy.needs_baseline)]


def _first(
    registry: Registry, candidate: Model, version: str, rows: Dataset, options: Options, dry_run: bool
) -> PromoteResult:
    answers = candidate.score(rows)
    measured = judge(rows, {"champion": answers, "candidate": answers}, options).metrics
    metrics = {"candidate_accuracy": measured["candidate_accuracy"]}
    entry = Record("first", registry.alias, None, version, "The first champion, by --first.", "promote")
    _move(registry, replace(entry, metrics=dict(metrics)), candidate, rows, dry_run)
    told = (
        f"Version {version} {'would become' if dry_run else 'is now'} {registry.name}@{registry.alias}. "
        "There was none to compare with."
    )
    return PromoteResult(
        metrics=metrics, verdict="promote", candidate_version=int(version), promoted=not dry_run, notes=[told]
    )


def _unjudged(
    registry: Registry, champion: str, candidate: Model, version: str, rows: Dataset, reason: str, dry_run: bool
) -> PromoteResult:
    """A forced move when no comparison can be made. The candidate must still load and answer."""
    entry = Record("force", registry.alias, champion, version, reason, "inconclusive")
    candidate.score(rows)
    _move(registry, entry, candidate, rows, dry_run)
    moved = advice.after_move(registry, champion, version, forced=True)
    return PromoteResult(
        verdict="inconclusive",
        champion_version=int(champion),
        candidate_version=int(version),
        promoted=not dry_run,
        notes=[reason, f"The alias {registry.alias!r} has not moved." if dry_run else moved],
    )


def _move(registry: Registry, entry: Record, candidate: Model, rows: Dataset, dry_run: bool) -> None:
    facts: dict[str, Any] = {"candidate_hash": candidate.loaded.content, "threshold": candidate.declared_threshold}
    entry = replace(entry, data_hash=rows.digest, **facts)
    if not dry_run:
        with start_run(registry.client, f"promote {registry.name}") as run:
            ledger.move(registry, entry, run)
