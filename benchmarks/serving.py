"""What a guard costs through pyfunc, as a multiple of its champion's time. Needs CHURNFLOW_DATA.

One row is the mean over 200 different rows. Times are CPU seconds, the least of three runs.

usage: python benchmarks/serving.py [once] [chain]
"""

import logging
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.lightgbm
import mlflow.sklearn
import numpy as np
import tables

import churnflow

FLAVORS = {"LightGBM": mlflow.lightgbm, "MLP": mlflow.sklearn}


def seconds(folder, x):
    model = mlflow.pyfunc.load_model(str(folder))
    requests = [x.iloc[[row]] for row in range(200)], [x.iloc[np.arange(100_000) % len(x)].reset_index(drop=True)]

    def timed(batches):
        began = time.process_time()
        for batch in batches:
            model.predict(batch)
        return (time.process_time() - began) / len(batches)

    return np.array([min(timed(batches) for _ in range(3)) for batches in requests])


def report(name, kind, champion, result, x):
    with TemporaryDirectory() as scratch:
        old, new = Path(scratch, "old"), Path(scratch, "new")
        FLAVORS[kind].save_model(champion, str(old), serialization_format="cloudpickle", pip_requirements=[])
        result.model.save(new)
        before, after = seconds(old, x), seconds(new, x)
    (one, many), models = after / before, result.serving[1]["models"]
    print(f"| {name} | {kind} | {models} | {1000 * before[0]:.1f} ms | {one:.1f}x | {before[1]:.2f} s | {many:.1f}x |")


def once(kind):
    for name in ("Adult", "News", "Letter"):
        x, y = tables.features_and_labels(name, shuffle=0)
        old, given = int(0.3 * len(x)), 3 * len(x) // 4
        champion = tables.RECIPES[kind](0).fit(x[:old], y[:old])
        result = churnflow.fit(champion, x[:given], y[:given], trained_on=x[:old], method="guard")
        report(name, kind, champion, result, x[given:])


def chain(kind):
    """Every guard becomes the next champion, whatever its verdict."""
    x, y = tables.features_and_labels("Rain")
    first, *ends = (len(x) * part // 16 for part in range(5, 16))
    model = champion = tables.RECIPES[kind](0).fit(x[:first], y[:first])
    for end in ends:
        until = first - 1 if model is champion else None
        timed = x.assign(when=x.index)[:end]
        result = churnflow.fit(model, timed, y[:end], time="when", trained_until=until, method="guard")
        model = result.model
    report("Rain, after ten retrains", kind, champion, result, x[ends[-1] :])


if __name__ == "__main__":
    logging.getLogger("churnflow").setLevel(logging.ERROR)
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    print(
        "| Table | Champion | Models | Its one row | Guard | Its 100,000 rows | Guard |\n|---|---|--:|--:|--:|--:|--:|"
    )
    for part in sys.argv[1:] or ("once", "chain"):
        for kind in FLAVORS:
            {"once": once, "chain": chain}[part](kind)
