"""From an exported winner to a registered challenger and its verdict."""

from pathlib import Path
from tempfile import TemporaryDirectory

from churnflow.promotion.registry import CHALLENGER
from churnflow.search.stages import Final
from churnflow.tracking import Run
from churnflow.workflows import advice
from churnflow.workflows.champion import Champion, remember_rows
from churnflow.workflows.exporting import Exported, export_baseline
from churnflow.workflows.gate import BASELINE_TAG, Gate
from churnflow.workflows.preparation import Prepared
from churnflow.workflows.request import Request
from churnflow.workflows.results import RetrainResult
from churnflow.workflows.summary import Summary


def log_baseline(run: Run, prepared: Prepared, baseline: Final, challenger: Exported) -> str:
    """Returns its URI."""
    with TemporaryDirectory() as scratch:
        export_baseline(prepared, baseline, challenger.card, Path(scratch, "baseline"))
        run.client.log_artifacts(run.id, str(Path(scratch, "baseline")), "baseline")
    return f"runs:/{run.id}/baseline"


def register(run: Run, champion: Champion, challenger: Exported, baseline_uri: str) -> str:
    """Returns the version, which gets the alias `challenger`."""
    registry = champion.registry
    # A resumed run may have got this far before.
    earlier = [
        str(found.version)
        for found in registry.versions()
        if found.run_id == run.id and registry.content(str(found.version)) == challenger.model.loaded.content
    ]
    tags = {BASELINE_TAG: baseline_uri, "churnflow_method": challenger.name}
    version = earlier[0] if earlier else registry.register(challenger.folder, run, tags)
    registry.client.set_registered_model_alias(registry.name, CHALLENGER, version)
    return version


def judge_challenger(
    run: Run,
    champion: Champion,
    prepared: Prepared,
    request: Request,
    challenger: Exported,
    version: str,
    summary: Summary,
    *,
    promote: bool,
) -> RetrainResult:
    sources, context = request.sources, summary.for_report()
    run.log_datasets(prepared.data.origins, "evaluation" if prepared.candidate else "training")
    run.log_tables({"candidates.json": summary.candidates})
    run.log_bytes(context.trade_off or b"", "accuracy_vs_churn.png")
    if sources.declares_training_rows and (rows := prepared.champion.loaded.declared_rows):
        remember_rows(champion, rows, run)
    again = {
        "data": advice.file_name(sources.data if sources.holdout is None else sources.holdout),
        "target": prepared.data.target,
        "policy": advice.policy_option(request.policy_source, request.policy),
        "golden": advice.file_name(sources.golden) if prepared.golden else None,
    }
    gate = Gate(
        registry=champion.registry,
        champion=prepared.champion,
        champion_version=champion.version,
        rows=prepared.gate,
        golden=prepared.golden,
        options=prepared.options,
        policy=request.policy,
        pyfunc_only=request.pyfunc_only,
        report_files=request.report_files,
        again=again | advice.stated_options(request.options.without_none()),
    )
    rehearsed = prepared.split.folds is not None
    judged = gate.meet(run, challenger.model, version, challenger.on_gate, context, move=promote, rehearsed=rehearsed)
    return RetrainResult(**vars(judged) | summary.result_fields)
