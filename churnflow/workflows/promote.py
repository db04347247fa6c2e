"""`promote`: judge any registered version against the champion, and move the alias if it passes."""

from dataclasses import replace
from functools import partial
from typing import Any

from churnflow.comparison.view import ROLES
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.evaluator.answering import Answering
from churnflow.evaluator.golden import read_golden
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.evaluator.predicting import Predicted, answered
from churnflow.evaluator.streaming import Stream
from churnflow.models.card import StoredThreshold
from churnflow.models.fitness import ColumnChanges
from churnflow.models.hints import ModelHints
from churnflow.models.loading import LoadedModel, load, needed_columns
from churnflow.models.model import Model, open_model
from churnflow.promotion import ledger
from churnflow.promotion.decision import Finding
from churnflow.promotion.records import Record
from churnflow.promotion.registry import CHALLENGER, Registry
from churnflow.report.page import Context
from churnflow.tracking import start_run
from churnflow.workflows import advice
from churnflow.workflows.champion import load_version
from churnflow.workflows.checking import changes_for_model
from churnflow.workflows.gate import BASELINE_TAG, FORMAT_1_BASELINE_TAG, Gate
from churnflow.workflows.request import Request
from churnflow.workflows.results import PromoteResult
from churnflow.workflows.rows import threshold_notes
from churnflow.workflows.streams import open_rows


def promote(
    registry: Registry, request: Request, *, candidate: str | int | None, dry_run: bool, first: bool, force: str | None
) -> PromoteResult:
    stated, rules, pyfunc_only = request.options, request.policy, request.pyfunc_only
    if force is not None and not force.strip():
        raise InputError("--force needs a reason, which goes into the history.")
    version, state = registry.resolve(candidate or CHALLENGER), ledger.read(registry)
    ledger.report_outside(state.unsaved)
    _check_roles(registry, state.champion, version, first)
    new_files, tags = load_version(registry, version, "candidate"), registry.version(version).tags
    old_files = None if state.champion is None else _try_to_load(registry, state.champion)
    given, stream = open_rows(
        request.sources.data,
        request.sources.target,
        stated,
        needed_columns(files for files in (old_files, new_files) if isinstance(files, LoadedModel)),
        ray_address=request.ray_address,
        needs_every_row=bool(rules.own_metrics),
    )
    golden = read_golden(request.sources.golden, given.require_labels(), stated)
    again = {
        "data": advice.file_name(request.sources.data),
        "target": given.target,
        "policy": advice.policy_option(request.policy_source, rules),
        "golden": advice.file_name(request.sources.golden) if golden else None,
    }
    again |= {"pyfunc_only": pyfunc_only, **advice.stated_options(stated)}

    pyfunc_only |= bool(new_files.card and new_files.card.pyfunc_only)
    hints = _hints(stated, _stored_threshold(state, version, old_files, new_files), pyfunc_only)
    new = open_model(new_files, given, hints["candidate"])
    if state.champion is None:
        return _first(registry, new, version, given, stream, stated, dry_run)
    group = new_files.card.split.group if new_files.card else None
    options = stated.grouped_by(group if group and given.has([group]) else None)
    try:
        if not isinstance(old_files, LoadedModel):
            raise InputError(old_files)
        models = {"champion": (old := open_model(old_files, given, hints["champion"])), "candidate": new}
        answering = Answering(options=options, models=models, judged=ROLES, sketched=old.inputs.columns)
        baseline_uri = tags.get(BASELINE_TAG) or tags.get(FORMAT_1_BASELINE_TAG)
        predicted, problem = _with_baseline(given, stream, answering, baseline_uri, hints["baseline"])
    except InputError as error:
        if force is None:
            raise InputError(f"{error} To promote with no comparison, pass --force REASON.") from error
        # The candidate must still answer.
        rows = _alone(new, given, stream, stated).rows
        return _unjudged(registry, state.champion, new, version, rows, f"{force} (Not judged: {error})", dry_run)

    gate = Gate(
        registry=registry,
        champion=old,
        champion_version=state.champion,
        rows=predicted.rows,
        golden=golden,
        options=options,
        policy=rules,
        pyfunc_only=pyfunc_only,
        report_files=request.report_files,
        again=again,
    )
    context = Context(notes=[*threshold_notes(old, stated), *predicted.notes])
    with start_run(registry.client, f"promote {registry.name}") as run:
        run.log_datasets(given.origins, "evaluation")
        result = gate.meet(
            run,
            new,
            version,
            predicted.answers,
            context,
            move=not dry_run,
            record=not dry_run,
            force=force,
            rehearsed="candidate" in predicted.rehearsed,
            # A rule that cannot be checked must not pass.
            doubts=[Finding("Baseline", "unsettled", problem, blocking=rules.needs_baseline)] if problem else [],
        )
    return replace(result, left_out=predicted.left_out)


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


def _changes(models: dict[str, Model], options: Options, rows: Dataset) -> list[str]:
    findings = ColumnChanges(options.accepted(rows))
    for role, model in models.items():
        changes_for_model(findings, model, role, rows)
    findings.refuse_broken()
    return findings.notes()


def _with_baseline(
    rows: Dataset, stream: Stream | None, answering: Answering, uri: str | None, hints: ModelHints
) -> tuple[Predicted, str | None]:
    """The answers of all three models. Or of two, and why the candidate's baseline gives none."""
    check, problem = partial(_changes, answering.models, answering.options), None
    try:
        if uri is not None:
            models = answering.models | {"baseline": open_model(load(uri, "baseline"), rows, hints)}
            return answered(rows, stream, replace(answering, models=models), check), None
    except InputError as error:
        # If the baseline is not to blame, the same error comes again.
        problem = str(error)
    return answered(rows, stream, answering, check), problem


def _first(
    registry: Registry,
    candidate: Model,
    version: str,
    rows: Dataset,
    stream: Stream | None,
    options: Options,
    dry_run: bool,
) -> PromoteResult:
    found = _alone(candidate, rows, stream, options)
    measured = judge(found.rows, dict.fromkeys(ROLES, found.answers["candidate"]), options).metrics
    metrics = {"candidate_accuracy": measured["candidate_accuracy"]}
    entry = Record("first", registry.alias, None, version, "The first champion, by --first.", "promote")
    _move(registry, replace(entry, metrics=dict(metrics)), candidate, found.rows, dry_run)
    told = (
        f"Version {version} {'would become' if dry_run else 'is now'} {registry.name}@{registry.alias}. "
        "There was none to compare with."
    )
    return PromoteResult(
        metrics=metrics, verdict="promote", candidate_version=int(version), promoted=not dry_run, notes=[told]
    )


def _alone(candidate: Model, rows: Dataset, stream: Stream | None, options: Options) -> Predicted:
    return answered(rows, stream, Answering(options=options, models={"candidate": candidate}), lambda _: [])


def _unjudged(
    registry: Registry, champion: str, candidate: Model, version: str, rows: Dataset, reason: str, dry_run: bool
) -> PromoteResult:
    """A forced move when no comparison can be made."""
    entry = Record("force", registry.alias, champion, version, reason, "inconclusive")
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
