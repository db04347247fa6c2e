"""`compare`: two models, or their stored predictions, on a file."""

from pathlib import Path
from typing import Any

from churnflow.data.dataset import Source
from churnflow.evaluator.golden import read_golden, with_golden
from churnflow.evaluator.judging import REPORT, judge, log_files
from churnflow.evaluator.options import Options
from churnflow.evaluator.predicting import load_models, predict
from churnflow.models.loading import needed_columns
from churnflow.report.page import Context
from churnflow.tracking import connect, start_run, store_errors
from churnflow.workflows.report_files import ReportFiles
from churnflow.workflows.results import CompareResult
from churnflow.workflows.streams import open_rows


@store_errors()
def compare(
    data: Source,
    target: Any = None,
    *,
    champion: Any = None,
    candidate: Any = None,
    baseline: Any = None,
    champion_column: str | None = None,
    candidate_column: str | None = None,
    baseline_column: str | None = None,
    golden: Source | None = None,
    report: str | Path | None = None,
    summary: str | Path | None = None,
    ray_address: str | None = None,
    **options: Any,
) -> CompareResult:
    stated, report_files = Options(**options), ReportFiles.checked(report, summary, data, golden, options.get("shares"))
    models = {"champion": champion, "candidate": candidate, "baseline": baseline}
    columns = {"champion": champion_column, "candidate": candidate_column, "baseline": baseline_column}
    client, files = connect(), load_models(models, columns)
    needed = needed_columns(files.values(), *columns.values())
    rows, stream = open_rows(data, target, stated, needed, ray_address=ray_address)
    predicted = predict(rows, files, columns, stated, stream=stream)
    comparison = judge(predicted.rows, predicted.answers, stated.at_threshold_of(predicted.models.get("champion")))
    if cases := read_golden(golden, rows, stated):
        comparison = with_golden(comparison, cases, predicted.on_other_rows(cases, stated), stated)
    names = {role: str(models[role] or columns[role]) for role in models if models[role] or columns[role]}
    context = Context(f"{names['candidate']} against {names['champion']}", notes=predicted.notes)
    with start_run(client, "compare") as run:
        run.log_datasets(rows.origins, "evaluation")
        run.log(comparison.metrics, tags={f"churnflow.{role}": name for role, name in names.items()})
        report_files.write(log_files(run, comparison, predicted.rows, predicted.columns, stated, context))
    return CompareResult(
        metrics=comparison.metrics,
        run_id=run.id,
        report=str(report or run.link(REPORT)),
        notes=predicted.notes,
        left_out=predicted.left_out,
        comparison=comparison,
    )
