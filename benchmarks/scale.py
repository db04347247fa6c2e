"""Time and memory of the default `retrain` on a large table, against one plain fit of the champion's recipe on it.

The champion learnt the first half of the rows. Both run as programs of their own, and read the same Parquet file.

usage: python benchmarks/scale.py [ROWS] [mlp|lightgbm]...
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import psutil

COLUMNS = 20
PLAIN_LIGHTGBM = """
import lightgbm, pandas
x = pandas.read_parquet("all.parquet")
lightgbm.LGBMClassifier(verbose=-1).fit(x, x.pop("y"))
"""
# churnflow's own trainer, which is several times quicker than the usual loop, with nothing else around it.
PLAIN_MLP = """
import pandas
from churnflow.methods import Rows
from churnflow.search.config import Config
from churnflow.search.runners import InProcess
from churnflow.search.stages import train_plain
from churnflow.students.task import Task
from churnflow.students.torch.recipes import Mlp
from churnflow.students.training_set import TrainingSet
x = pandas.read_parquet("all.parquet")
rows = Rows.without_teacher(x.pop("y").to_numpy(), 2, x=x)
training, selection = rows.take(slice(20_000, None)), rows.take(slice(20_000))
task = Task(classes=(0, 1), names=tuple(x), training=training, selection=selection, seed=0)
train_plain(TrainingSet.of(task, Mlp()), InProcess(Config()))
"""


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, COLUMNS)).astype(np.float32)
    score = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:].sum(axis=1) / 4 + random.logistic(size=rows) / 2
    return pd.DataFrame(x).add_prefix("x").assign(y=1 * (score > 0))


def watched(*arguments, program=("-m", "churnflow")):
    """Seconds, and the most memory that the command and all its processes held at once."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *program, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(part.memory_full_info().pss for part in (process, *process.children(recursive=True))))
        time.sleep(1)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - began, peak


def register(kind, early):
    """Returns the options that name the champion's rows."""
    if kind == "mlp":
        watched("train", "--model", kind, "--target", "y", "--data", "early.parquet")
        return ()
    model = lightgbm.LGBMClassifier(verbose=-1).fit(early.drop(columns="y"), early.y)
    mlflow.lightgbm.log_model(
        model, registered_model_name=kind, pip_requirements=[], serialization_format="cloudpickle"
    )
    mlflow.end_run()
    mlflow.MlflowClient().set_registered_model_alias(kind, "champion", "1")
    return "--trained-on", "early.parquet"


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    print("| Champion | Rows | Plain fit | `retrain` | Ratio | Peak memory | Accuracy | Baseline's | Fewer bad flips |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        table(size).to_parquet("all.parquet")
        pd.read_parquet("all.parquet")[: size // 2].to_parquet("early.parquet")
        for kind in sys.argv[2:] or ("mlp", "lightgbm"):
            seen = register(kind, pd.read_parquet("early.parquet"))
            plain, _ = watched(program=("-c", PLAIN_MLP if kind == "mlp" else PLAIN_LIGHTGBM))
            seconds, peak = watched("retrain", "--model", kind, "--target", "y", "--data", "all.parquet", *seen)
            (run,) = mlflow.search_runs(["0"], f"run_name = 'retrain {kind}'", output_format="list")
            found = run.data.metrics
            print(
                f"| {kind} | {size:,} | {plain:.0f} s | {seconds:.0f} s | {seconds / plain:.1f}x | {peak / 1e9:.1f} GB "
                f"| {found['candidate_accuracy']:.2%} | {found['baseline_accuracy']:.2%} "
                f"| {np.divide(found['baseline_bad_churn'], found['bad_churn']):.1f}x |",
                flush=True,
            )
