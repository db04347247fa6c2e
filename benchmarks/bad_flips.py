"""Bad flips of the default search against tuned distillation, on five public tables. Needs CHURNFLOW_DATA.

Every choice is made on the selection rows, and every figure is from the gate rows.

usage: python benchmarks/bad_flips.py RESULTS.jsonl [SEED...]
Runs the seeds that are given and not yet in the file, then prints the tables from the file.
"""

import itertools
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from churnflow.methods.expert import build_expert
from threadpoolctl import threadpool_limits

from churnflow import compare
from churnflow.runtime.nodes import Mixture, Pool
from churnflow.search.space import spaces
from churnflow.workflows.challenger import serving_cost

CAP = 6


def picks(search):
    """Each contender's model. The narrower searches reuse the students that have trained."""

    def pick(methods, single_model, steady=True):
        narrow = replace(search, spaces=spaces(search.config, methods), single_model=single_model)
        candidates, workshop, selector = narrow.run(runner=None), narrow.workshop(), narrow.selector
        counted = [selector.count(found, workshop.answers(found.node).labels) for found in candidates]
        scored = selector.score_all(candidates, workshop) if steady else counted
        return selector.choose(scored, workshop, single_model=single_model).winner.trained.node

    experts = tuple(model for model in build_expert(search.workshop())[1].members if model is not search.task.champion)
    return {
        "plain": search.students[0].node,
        "distillation": pick(["distillation"], True),
        "default": pick([], False),
        "single": pick([], True),
        "counted": pick([], False, steady=False),
        "ensemble": Mixture(search.task.classes, (Pool(experts, (1,) * len(experts)),)),
    }


def measure(name, champion, seed):
    frame, keys = tables.table(name, seed)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        tables.save_champion(champion, frame, keys, seed, Path(scratch, "champion"))
        prepared, search, _ = tables.search(Path(scratch, "champion"), frame, keys, seed)
        gate, old = prepared.gate, prepared.answers.take(prepared.split.gate)
        for contender, node in picks(search).items():
            found = compare(gate.labels, old, search.task.ask(node, gate.features)).metrics
            figures = {key: found[key] for key in ("accuracy_change", "bad_churn")} | serving_cost(node, gate.features)
            yield {"table": name, "champion": champion, "seed": seed, "contender": contender, **figures}


def summarise(results):
    means = results.groupby(["table", "champion", "contender"], sort=False).mean()
    gain, bad = (100 * means[name].unstack(sort=False) for name in ("accuracy_change", "bad_churn"))
    contenders = ["default", "single", "counted", "ensemble"]
    ratio = bad[contenders].rdiv(bad.distillation, axis=0).clip(upper=CAP)
    floor = gain[["plain", "distillation"]].max(axis=1) - 0.1
    counts = gain[contenders].ge(floor, axis=0) & (gain[contenders] > 0)
    shown = ["plain", "distillation", "default", "single", "ensemble"]
    print(f"Means of {results.seed.nunique()} seeds: bad churn in % (accuracy change in points).\n")
    print("| Table | Champion |", " | ".join(shown), "| default ratio | single ratio |\n" + "|---" * 9 + "|")
    for row in gain.index:
        cells = [f"{bad[name][row]:.2f} ({gain[name][row]:+.2f})" for name in shown]
        cells += [f"{ratio[name][row]:.1f}x" + " †" * int(not counts[name][row]) for name in contenders[:2]]
        print("|", " | ".join([*row, *cells]), "|")
    print(
        "\n| Contender | Results that count | Ratio, others taken as at most 1x | Ratio as measured "
        "| Models | MB | ms |"
    )
    print("|---" * 7 + "|")
    cost = results.groupby("contender")[["models", "megabytes", "milliseconds"]].median()
    for name in ["distillation", *contenders]:
        cells = ["", "1x", "1x"]
        if name in contenders:
            strict = ratio[name].where(counts[name], ratio[name].clip(upper=1))
            cells = [
                f"{counts[name].sum()} of {len(counts)}",
                *(f"{np.exp(np.log(r).mean()):.2f}x" for r in (strict, ratio[name])),
            ]
        print("|", " | ".join([name, *cells, *(f"{value:.2g}" for value in cost.loc[name])]), "|")


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.touch()
    for seed, name, champion in itertools.product(map(int, sys.argv[2:]), tables.TABLES, ("MLP", "LightGBM")):
        if json.dumps({"table": name, "champion": champion, "seed": seed})[:-1] + "," not in file.read_text():
            lines = [json.dumps(row) + "\n" for row in measure(name, champion, seed)]
            with file.open("a") as results:
                results.writelines(lines)
    summarise(pd.read_json(file, lines=True))
