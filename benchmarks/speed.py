"""Whole commands against the usual recipe, side by side on one store. Needs CHURNFLOW_DATA.

usage: python benchmarks/speed.py [study] [retrain] [help]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

HERE = Path(__file__).resolve().parent
NEWS = Path(os.environ["CHURNFLOW_DATA"], "online_news.parquet").resolve()
CHURNFLOW, USUAL = [sys.executable, "-m", "churnflow"], [sys.executable, HERE / "usual_recipe.py"]
PROTOCOL = "--target", "popular", "--config", HERE / "studies" / "online_news.yaml", "--json"


def timed(*command, repeats=1):
    """The median seconds, and the last line of output."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds.append(time.perf_counter() - began)
        if done.returncode:
            sys.exit(done.stderr)
    return statistics.median(seconds), done.stdout.strip().rpartition("\n")[2]


def report(work, ours, our_accuracy, usual):
    accuracies = f"{our_accuracy:.3f}, {json.loads(usual[1])['accuracy']:.3f}"
    print(f"| {work} | {ours:.1f} s | {usual[0]:.1f} s | {usual[0] / ours:.1f}x | {accuracies} |", flush=True)


def study():
    seconds, output = timed(*CHURNFLOW, "study", "--data", NEWS, *PROTOCOL, repeats=3)
    accuracy = statistics.mean(row["metrics"]["candidate_accuracy"] for row in json.loads(output)["rows"])
    report("The Online News study", seconds, accuracy, timed(*USUAL, "study", NEWS))


def retrain():
    pd.read_parquet(NEWS).sample(frac=0.4, random_state=0).to_parquet("early.parquet")
    timed(*CHURNFLOW, "train", "--model", "news", "--data", "early.parquet", *PROTOCOL)
    timed(*USUAL, "champion", NEWS)
    seconds, output = timed(*CHURNFLOW, "retrain", "--model", "news", "--data", NEWS, *PROTOCOL, repeats=3)
    accuracy = json.loads(output)["metrics"]["candidate_accuracy"]
    report("One 17-student retrain", seconds, accuracy, timed(*USUAL, "retrain", NEWS, repeats=3))


def usage():
    print(f"| `churnflow --help` | {timed(*CHURNFLOW, '--help', repeats=5)[0]:.2f} s | | | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}
        timed(sys.executable, "-c", "import mlflow; mlflow.MlflowClient().search_registered_models()")
        print("| Work | churnflow | Usual recipe | Ratio | Accuracy of each |\n|---|--:|--:|--:|--:|")
        jobs = {"study": study, "retrain": retrain, "help": usage}
        for name in sys.argv[1:] or jobs:
            jobs[name]()
