"""Ten successive retrains on Electricity, against plain retraining. Needs CHURNFLOW_DATA.

Each round adds the next sixteenth of the rows, in time order. Its winner is deployed whatever the
verdict, as each plain retrain is. Flips are counted on the sixteenth after that, which nothing has seen.

usage: python benchmarks/successive.py [SEED...]
"""

import itertools
import os
import sys
import tempfile

import mlflow
import pandas as pd
import tables

import churnflow
from churnflow.search.cluster import ray_session

ROUNDS, PARTS = 10, 16


def rounds(seed):
    frame, keys = tables.table("Electricity", seed)
    ends = [len(frame) * part // PARTS for part in range(PARTS - ROUNDS - 1, PARTS + 1)]
    name = f"electricity-{seed}"
    churnflow.train(name, frame[: ends[0]], "target", seed=seed, **keys)
    serving = dict.fromkeys(("plain", "churnflow"), mlflow.pyfunc.load_model(f"models:/{name}/1"))
    for known, until in itertools.pairwise(ends[1:]):
        result = churnflow.retrain(name, frame[:known], "target", seed=seed)
        mlflow.MlflowClient().set_registered_model_alias(name, "champion", str(result.candidate_version))
        future = frame[known:until]
        for who, uri in {"plain": f"runs:/{result.run_id}/baseline", "churnflow": f"models:/{name}@champion"}.items():
            old, serving[who] = serving[who], mlflow.pyfunc.load_model(uri)
            found = churnflow.compare(future.target, old.predict(future), serving[who].predict(future)).metrics
            models = len(serving[who].get_raw_model().model.members)
            yield {
                "who": who,
                "seed": seed,
                "losses": found["losses"],
                "accuracy": found["candidate_accuracy"],
                "models": models,
            }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ray_session():
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        table = pd.DataFrame(row for seed in sys.argv[1:] or "012" for row in rounds(int(seed)))
    each = table.groupby(["who", "seed"]).agg(
        flips=("losses", "sum"), final=("accuracy", "last"), mean=("accuracy", "mean"), models=("models", "max")
    )
    print("| | Bad flips in all | Final accuracy | Mean accuracy | Most models served |\n|---|--:|--:|--:|--:|")
    for who, rows in each.groupby("who"):
        print(
            f"| {who} | {rows.flips.mean():,.0f} | {rows.final.mean():.1%} | "
            f"{rows['mean'].mean():.1%} | {rows.models.max()} |"
        )
