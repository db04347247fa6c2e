"""`churnflow.compare` against one confusion matrix, and the evaluator against MLflow's default one.

usage: python benchmarks/comparing.py
"""

import os
import statistics
import tempfile
import time
import tracemalloc

import mlflow
import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

import churnflow


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def columns(rows, classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    champion = np.where(random.random(rows) < 0.85, labels, random.integers(classes, size=rows))
    return labels, champion, np.where(random.random(rows) < 0.93, champion, random.integers(classes, size=rows))


def arrays(rows, classes):
    given = columns(rows, classes)
    ours, theirs = seconds(lambda: churnflow.compare(*given).metrics), seconds(lambda: confusion_matrix(*given[:2]))
    tracemalloc.start()
    churnflow.compare(*given).metrics  # noqa: B018
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    memory = f"{peak / 1e6:.0f} MB on {24 * rows / 1e6:.0f} MB"
    print(f"| {rows:,} | {classes:,} | {ours:.3f} s | {theirs:.3f} s | {theirs / ours:.1f}x | {memory} |")


def evaluators(rows):
    labels, champion, candidate = columns(rows, 2)
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(rows, 7))).add_prefix("x")
    table = table.assign(y=labels, old=champion, new=candidate)
    names, churn = (
        {"targets": "y", "predictions": "new"},
        {"evaluators": "churn", "evaluator_config": {"champion_column": "old"}},
    )
    default = {"evaluators": "default", "evaluator_config": {"log_model_explainability": False}}
    calls = {
        "MLflow's default, plain DataFrame": lambda: {"data": table, **names, **default},
        "churn, plain DataFrame": lambda: {"data": table, **names, **churn},
        "churn, `evaluation_data`": lambda: {"data": churnflow.evaluation_data(table, **names), **churn},
    }
    found = {
        name: seconds(lambda call=call: mlflow.models.evaluate(model_type="classifier", **call()))
        for name, call in calls.items()
    }
    for name, taken in found.items():
        print(f"| {name} | {taken:.2f} s | {next(iter(found.values())) / taken:.1f}x |")


if __name__ == "__main__":
    print("| Rows | Classes | `compare` | `confusion_matrix` | Ratio | Peak memory, on input of |\n" + "|--:" * 6 + "|")
    for size in ((10**6, 2), (10**7, 2), (10**7, 26), (10**7, 1000)):
        arrays(*size)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        print("\n| Evaluator, 1M rows | Time | Ratio |\n|---|--:|--:|")
        evaluators(10**6)
