"""`compare` on a Parquet folder of scores that is read as a stream, against counts and figures from every row.

usage: python benchmarks/streaming.py [ROWS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import mlflow
import numpy as np
import pandas as pd
from scale import watched

FILE_ROWS = 2_000_000
NOISES = {"champion": 1.0, "candidate": 0.8, "baseline": 0.9}
COUNTS = """
SELECT count(*) AS rows, count_if(old <> y AND new = y) AS wins, count_if(old = y AND new <> y) AS losses,
    avg((old <> plain)::INT) AS baseline_churn
FROM (SELECT y = 1 AS y, champion >= 0.5 AS old, candidate >= 0.5 AS new, baseline >= 0.5 AS plain
    FROM 'log/*/*.parquet')
"""
ROC_AREA = """
SELECT sum(hits * (below - others / 2)) / sum(hits) / sum(others) FROM (
    SELECT *, sum(others) OVER (ORDER BY score) AS below
    FROM (SELECT {role} AS score, sum(y)::DOUBLE AS hits, sum(1 - y)::DOUBLE AS others
        FROM 'log/*/*.parquet' GROUP BY 1))
"""


def write(rows):
    for number, start in enumerate(range(0, rows, FILE_ROWS)):
        random, size = np.random.default_rng(number), min(FILE_ROWS, rows - start)
        logits = 2 * random.normal(size=size) - 2
        scores = {role: 1 / (1 + np.exp(-logits - noise * random.normal(size=size))) for role, noise in NOISES.items()}
        table = pd.DataFrame(scores, dtype=np.float32).assign(y=(logits + random.logistic(size=size) > 0).view(np.int8))
        Path(f"log/day={number}").mkdir(parents=True)
        table.to_parquet(f"log/day={number}/part.parquet")


def from_every_row():
    """In SQL, which is the quickest way that a user has to these few figures. It gives no intervals."""
    began, found = time.perf_counter(), duckdb.sql(COUNTS).df().iloc[0].to_dict()
    found |= {f"{role}_roc_auc": duckdb.sql(ROC_AREA.format(role=role)).fetchall()[0][0] for role in NOISES}
    found["score_shift"] = duckdb.sql("SELECT avg(abs(candidate - champion)) FROM 'log/*/*.parquet'").fetchall()[0][0]
    found["roc_auc_change"] = found["candidate_roc_auc"] - found["champion_roc_auc"]
    return found, time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        mlflow.search_runs(["0"])
        write(rows := int(sys.argv[1]) if sys.argv[1:] else 100_000_000)
        columns = (f"--{role}-column={role}" for role in NOISES)
        seconds, peak = watched("compare", "--data", "log", "--target", "y", *columns)
        ours, (exact, sql_seconds) = mlflow.search_runs(["0"], output_format="list")[0].data.metrics, from_every_row()
    print(f"{rows:,} rows in {seconds:.0f} s and {peak / 1e9:.2f} GB. DuckDB took {sql_seconds:.0f} s.")
    print("| Metric | From every row | Streamed | Half of its interval |\n|---|--:|--:|--:|")
    for name, value in exact.items():
        reach = f"{ours[name + '_upper'] - ours[name]:.6f}" if f"{name}_upper" in ours else ""
        print(f"| `{name}` | {value:,.9g} | {ours[name]:,.9g} | {reach} |")
