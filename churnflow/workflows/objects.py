"""`fit` and `stabilize`: the stages of a retrain on fitted models, with no MLflow store."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from churnflow.evaluator.judging import render_texts
from churnflow.flavors import adapter_of_flavor
from churnflow.models.contents import zipped
from churnflow.models.drop_in import differences
from churnflow.models.loading import LoadedModel, load_with_files
from churnflow.models.trained import TrainedModel
from churnflow.promotion.refit import refit_findings
from churnflow.search.cluster import ray_session
from churnflow.search.runners import InProcess, OnRay
from churnflow.search.stages import Selection, refit, run_search
from churnflow.workflows import stabilizing
from churnflow.workflows.exporting import Exported, export_winner
from churnflow.workflows.measuring import measure
from churnflow.workflows.planning import plan
from churnflow.workflows.preparation import Prepared, prepare
from churnflow.workflows.request import Request
from churnflow.workflows.results import FitResult
from churnflow.workflows.summary import summarise


def fit(champion: Any, request: Request) -> FitResult:
    loaded = load_with_files(champion, "champion")
    request = _for_objects(request, champion, loaded)
    prepared = prepare(loaded, request)
    search, notes = plan(prepared, request)
    runner = (OnRay if request.ray_address else InProcess)(request.config, request.deadline)
    with ray_session(request.ray_address) if request.ray_address else nullcontext():
        selection = run_search(search, runner)
        selection, winner, baseline = refit(search, selection, runner)
    with TemporaryDirectory() as scratch:
        challenger = export_winner(
            prepared, selection, winner, baseline, search.student, request, Path(scratch, "model")
        )
        return _judged(prepared, selection, request, challenger, notes)


def stabilize(champion: Any, candidate: Any, request: Request) -> FitResult:
    loaded = load_with_files(champion, "champion")
    request = _for_objects(request, champion, loaded)
    prepared = prepare(loaded, request, candidate=load_with_files(candidate, "candidate"))
    selection = stabilizing.stabilize(prepared, request)
    with TemporaryDirectory() as scratch:
        challenger = stabilizing.export_stabilized(prepared, selection, request, Path(scratch, "model"))
        return _judged(prepared, selection, request, challenger, [])


def _for_objects(request: Request, champion: Any, loaded: LoadedModel) -> Request:
    """A model in memory has no flavor that production relies on. Its library's own is kept where that costs nothing."""
    is_saved = isinstance(champion, str | Path) or hasattr(champion, "metadata")
    is_free = request.single_model or adapter_of_flavor(loaded.native_flavor).holds_any_model
    return replace(request, keep_flavor=request.keep_flavor and (is_saved or is_free), callers_known=is_saved)


def _judged(
    prepared: Prepared, selection: Selection, request: Request, challenger: Exported, notes: list[str]
) -> FitResult:
    gate, policy, model = prepared.gate, request.policy, challenger.model
    summary = summarise(prepared, selection, request, challenger, notes)
    comparison = measure(
        prepared.champion,
        model,
        gate,
        challenger.on_gate,
        options=prepared.options,
        policy=policy,
        golden=prepared.golden,
    )
    # Whoever passes further columns here has them.
    is_checked = request.callers_known or not prepared.added
    gaps = differences(prepared.champion, model, gate, pyfunc_only=not request.keep_flavor) if is_checked else None
    decision = policy.decide(comparison, differences=gaps).with_findings(*refit_findings(model.loaded.rehearsal))
    if request.report_files.report or request.report_files.summary:
        request.report_files.write(render_texts(comparison, replace(summary.for_report(), decision=decision)))
    return FitResult(
        model=TrainedModel(
            challenger.node, zipped(challenger.folder), prepared.interface.output_format.label_threshold
        ),
        metrics=comparison.metrics,
        comparison=comparison,
        decision=decision,
        verdict=decision.verdict,
        report=str(request.report_files.report) if request.report_files.report else None,
        notes=summary.notes,
        **summary.result_fields,
    )
