"""`study`: every method and setting over repeated splits. It touches no registry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison.weighting import weigh
from churnflow.console import note, progress
from churnflow.data.dataset import Dataset, Source, classes_of
from churnflow.data.fingerprints import mix
from churnflow.data.splitting import SplitRecipe, times
from churnflow.errors import ChurnflowError, InputError
from churnflow.evaluator.options import Options
from churnflow.search.cluster import ray_session
from churnflow.search.config import Config
from churnflow.search.replicates import Replicate, Shared, for_study
from churnflow.search.space import spaces
from churnflow.settings import Document
from churnflow.students.choosing import choose
from churnflow.tracking import Run, connect, start_run, store_errors
from churnflow.workflows import rows
from churnflow.workflows.result import Result


@store_errors()
def study(
    data: Source,
    target: Any = None,
    *,
    student: str | None = None,
    method: str | Sequence[str] | None = None,
    config: Config | Document | None = None,
    seed: int = 0,
    ray_address: str | None = None,
    **options: Any,
) -> Result:
    """Each split trains its own champion and students. `result["rows"]` has the means on its test rows."""
    stated, settings = Options.of("study", options), Config.load(config)
    methods = for_study(spaces(settings, method), settings)
    table = stated.read(data, target).require_labels()
    rows.check_labels(table, stated)
    classes, names = classes_of(table.labels), rows.usable_features(table, settings)
    labels = rows.class_numbers(table, classes)
    rows.require_two_classes(table, labels)
    moments = times(table, stated.time) if stated.time else None
    whole = rows.part(table, np.arange(len(table)), labels, settings, times=moments)
    learner = choose(rows.student_settings(settings, student), whole.features, names, len(classes))
    weights = weigh(len(table), **stated.design(table)).weights
    shared = Shared(whole, classes, names, learner, methods, settings, weights)
    # In order of a hash, copies of a row and rows of a group fall on the same side.
    keys = SplitRecipe(features=names, id=stated.id, group=stated.group).hashes(table) if moments is None else moments
    jobs = [_replicate(table, keys, settings, rows.seed_for(seed, number)) for number in range(settings.study.splits)]
    shared.check()

    client = connect()
    with start_run(client, "study") as run:
        with ray_session(ray_address):
            results = _run(jobs, shared)
        summary = _summarise(run, pd.concat(results))
    return Result(
        run_id=run.id,
        report=run.link("accuracy_vs_churn.png"),
        details={"rows": summary, "splits": len(results)},
    )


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
    return Replicate(parts[0][:champion], parts[0], parts[1], parts[2], seed)


def _run(jobs: list[Replicate], shared: Shared) -> list[pd.DataFrame]:
    import ray

    from churnflow.search.tuning import Failure, capacity, run_jobs

    results: dict[int, Any] = {}
    room = capacity(shared.config, shared.student.uses_gpu)
    with progress(f"Running {len(jobs)} splits on {'GPU' if room.gpus else 'CPU'}", len(jobs)) as update:
        run_jobs(
            jobs,
            {0: ray.put(shared)},
            [room] * len(jobs),
            shared.config,
            lambda job, result: results.update({job.seed: result}),
            update,
        )
    ordered = [results[job.seed] for job in jobs]
    for number, result in enumerate(ordered):
        if isinstance(result, Failure):
            raise (InputError if result.message.startswith("InputError") else ChurnflowError)(
                f"Split {number + 1} failed: {result.message}"
            )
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
