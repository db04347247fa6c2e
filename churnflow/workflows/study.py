"""`study`: every method and setting over repeated splits. It touches no registry."""

from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison.weighting import weigh
from churnflow.console import note, progress
from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import mix
from churnflow.errors import Failure, InputError
from churnflow.search.cluster import ray_session
from churnflow.search.config import Config
from churnflow.search.replicates import STUDY, Replicate, Study, for_study
from churnflow.tracking import Run, connect, start_run
from churnflow.workflows import rows
from churnflow.workflows.request import Request
from churnflow.workflows.results import StudyResult


def study(request: Request) -> StudyResult:
    options, config = request.options, request.config
    spaces, first = for_study(request.spaces, config), rows.without_champion(request)
    data = first.data
    shared = Study(
        rows=first.rows,
        classes=first.classes,
        names=first.names,
        student=first.student,
        spaces=spaces,
        config=config,
        weights=weigh(len(data), **options.design(data)).weights,
    )
    # In order of a hash, copies of a row and rows of a group fall on the same side.
    keys = (
        rows.split_recipe(None, first.names, options, config).hashes(data)
        if first.rows.times is None
        else first.rows.times
    )
    jobs = [
        _replicate(data, keys, config, rows.seed_for(request.seed, number)) for number in range(config.study.splits)
    ]
    # A student that cannot read these rows must fail here, and not in a trial.
    first.student.encoder(first.rows.take(slice(5000)).x, first.names, None)

    with start_run(connect(), "study") as run:
        run.log_datasets(data.origins, "training")
        with ray_session(request.ray_address):
            results = _run(jobs, shared)
        summary = _summarise(run, pd.concat(results))
    return StudyResult(rows=summary, splits=len(results), run_id=run.id, report=run.link("accuracy_vs_churn.png"))


def _replicate(data: Dataset, keys: np.ndarray, config: Config, seed: int) -> Replicate:
    """`keys` are times, whose order every split keeps, or hashes, which each split mixes anew."""
    protocol = config.study
    wanted = protocol.champion_rows, protocol.training_rows, protocol.selection_rows, protocol.test_rows
    champion, training, selection, test = (int(count * len(data) if count <= 1 else count) for count in wanted)
    if training + selection + test > len(data) or not 2 <= champion <= training or not test:
        raise InputError(
            f"The study asks for {training:,} training rows ({champion:,} of them the champion's), {selection:,} "
            f"selection rows and {test:,} test rows, which {data.name} with its {len(data):,} rows cannot give."
        )
    keys = mix(keys + np.uint64(seed)) if keys.dtype == np.uint64 else keys
    parts = np.split(np.argsort(keys, kind="stable"), np.cumsum([training, selection, test]))
    return Replicate(champion=parts[0][:champion], training=parts[0], selection=parts[1], test=parts[2], seed=seed)


def _run(jobs: list[Replicate], shared: Study) -> list[pd.DataFrame]:
    import ray

    from churnflow.search.tuning import capacity, run_jobs

    results: dict[int, Any] = {}
    resources = capacity(shared.config, shared.student.uses_gpu)
    with progress(f"Running {len(jobs)} splits on {'GPU' if resources.gpus else 'CPU'}", len(jobs)) as update:
        run_jobs(
            jobs,
            {STUDY: ray.put(shared)},
            [resources] * len(jobs),
            shared.config,
            lambda job, result: results.update({job.seed: result}),
            update,
        )
    ordered = [results[job.seed] for job in jobs]
    for number, result in enumerate(ordered):
        if isinstance(result, Failure):
            raise result.as_error(f"Split {number + 1} failed")
    return ordered


def _summarise(run: Run, table: pd.DataFrame) -> list[dict[str, Any]]:
    from churnflow.report import figures

    summary = []
    for name, splits in table.groupby("name", sort=False):
        numbers, method, params = splits.select_dtypes("number"), splits.method.iloc[0], splits.params.iloc[0]
        with np.errstate(invalid="ignore"):
            means, deviations = numbers.mean().to_dict(), numbers.std().to_dict()
        summary.append(
            {
                "name": name,
                "method": method,
                "params": params,
                "metrics": means,
                "std": deviations,
                "splits": len(splits),
            }
        )
        each = (
            numbers[["candidate_accuracy", "churn", "bad_churn", "churn_ratio"]].add_prefix("split_").to_dict("records")
        )
        run.child(str(name), {}, params={"method": method, **params}, metrics=means, steps=each)
        if len(splits) < table.name.value_counts().max():
            note(f"{name} trained in only {len(splits)} of the splits.")
    points = pd.DataFrame({"name": row["name"], "method": row["method"], **row["metrics"]} for row in summary)
    deviations = pd.DataFrame(row["std"] for row in summary).add_suffix("_std")
    run.log_tables({"study.json": points.join(deviations)})
    title = f"Means of {summary[0]['splits']} splits, on test rows"
    plot = figures.trade_off(
        points.assign(objective=points.candidate_accuracy)[["tuned" not in row["params"] for row in summary]],
        points.champion_accuracy[0],
        "accuracy",
        title,
        "png",
    )
    run.log_bytes(plot, "accuracy_vs_churn.png")
    return summary
