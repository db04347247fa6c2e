"""Each feature through each interface, on a small and a large made-up table.

Slow jobs run once, the others three times.

usage: python benchmarks/interfaces.py [commands] [parts]
"""

import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from itertools import count
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
from scale import table
from sklearn.neighbors import NearestNeighbors

import churnflow
from churnflow.data.dataset import load
from churnflow.flavors import Interface, export
from churnflow.methods import Rows
from churnflow.methods.label_smoothing import neighbour_labels
from churnflow.runtime import restore
from churnflow.runtime.predictions import softmax
from churnflow.tracking import start_run
from churnflow.workflows.compare import compare

ROOT = Path(__file__).resolve().parents[1]
SMALL, LARGE = 2_000, 200_000
NAMES = (f"made-{number}" for number in count())


def seconds(job, repeats=3):
    return min(timeit.repeat(job, number=1, repeat=repeats))


def row(*cells):
    print("|", " | ".join(f"{cell:.3g} s" if isinstance(cell, float) else cell for cell in cells), "|", flush=True)


def by_command(name, **options):
    words = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]
    done = subprocess.run([sys.executable, "-m", "churnflow", name, *words], capture_output=True, text=True)
    if done.returncode in (1, 2):
        sys.exit(done.stderr)


def by_project(name, **options):
    start = [sys.executable, "-m", "mlflow", "run", ROOT, "--env-manager=local", "-e", name]
    subprocess.run([*start, *(f"-P{key}={value}" for key, value in options.items())], capture_output=True, check=True)


def in_python(name, **options):
    (compare if name == "compare" else getattr(churnflow, name))(**options)


def commands():
    print("| Command | Rows | `churnflow` | `mlflow run` | Python |\n|---|--:|--:|--:|--:|")
    both = {"champion": "models:/m@champion", "candidate": "models:/m@challenger"}
    jobs = {
        "train": (lambda: {"model": next(NAMES), "target": "y"}, [SMALL, LARGE]),
        "retrain": (lambda: {"model": "m", "target": "y"}, [SMALL]),
        "compare": (lambda: both | {"target": "y"}, [SMALL, LARGE]),
        "promote": (lambda: {"model": "m", "target": "y", "dry_run": True}, [SMALL, LARGE]),
        "sample": (lambda: both | {"design": "class", "size": 200, "out": f"{next(NAMES)}.csv"}, [SMALL, LARGE]),
        "history": (lambda: {"model": "m"}, [None]),
    }

    def once(way, name, options, size):
        way(name, **options(), **{"data": f"{size}.parquet"} if size else {})

    for name, (options, sizes) in jobs.items():
        for size in sizes:
            found = [seconds(partial(once, way, name, options, size), 1) for way in (by_command, by_project, in_python)]
            row(f"`{name}`", f"{size:,}" if size else "", *found)


def parts():
    print("| Part | churnflow | Otherwise | By |\n|---|--:|--:|---|")
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "jsonl": partial(pd.read_json, lines=True)}
    for ending, reader in readers.items():
        for size in (SMALL, LARGE):
            file = f"{size}.{ending}"
            times = seconds(partial(load, file, "y")), seconds(partial(reader, file))
            row(f"Reading {size:,} rows, .{ending}", *times, "pandas")
    for size, classes in ((SMALL, 2), (LARGE, 2), (20_000, 26), (LARGE, 26)):
        random = np.random.default_rng(0)
        logits, labels = 3 * random.normal(size=(size, classes)).astype(np.float32), random.integers(classes, size=size)
        exact = partial(lambda points: NearestNeighbors(n_neighbors=10).fit(points).kneighbors(points), logits)
        times = seconds(partial(neighbour_labels, Rows(labels, softmax(logits)), 10), 1), seconds(exact, 1)
        row(f"Neighbours of {size:,} rows, {classes} classes", *times, "`NearestNeighbors`")
    client, figures = mlflow.MlflowClient(), dict.fromkeys("abcde", 0.5)

    def fluent():
        with mlflow.start_run(nested=True):
            mlflow.log_params(figures)
            mlflow.log_metrics(figures)

    with mlflow.start_run(), start_run(client, "parent") as run:
        ours = partial(run.child, "child", {}, params=figures, metrics=figures)
        row("Logging 100 students", *(timeit.timeit(job, number=100) for job in (ours, fluent)), "`mlflow.start_run`")
    served = mlflow.pyfunc.load_model("models:/m@challenger").get_raw_model()
    node, form = restore(served.archive)
    ours = seconds(lambda: export.save(node, Interface(output_format=form), Path(next(NAMES))))
    wrapped = {"python_model": lambda rows: served.predict(rows), "input_example": table(2).drop(columns="y")}
    usual = seconds(lambda: mlflow.pyfunc.save_model(next(NAMES), **wrapped), 1)
    row("Saving a guard", ours, usual, "`pyfunc.save_model`")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        for size in (SMALL, LARGE):
            made = table(size, seed=size)
            made.to_parquet(f"{size}.parquet")
            made.to_csv(f"{size}.csv", index=False)
            made.to_json(f"{size}.jsonl", orient="records", lines=True)
        churnflow.train("m", table(2_000), "y")
        churnflow.retrain("m", table(20_000), "y", method="guard")
        # `commands` comes last, since its retrains replace the challenger.
        for job in (parts, commands):
            if job.__name__ in (sys.argv[1:] or [job.__name__]):
                job()
                print()
