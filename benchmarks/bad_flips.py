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
from threadpoolctl import threadpool_limits

from churnflow import compare
from churnflow.models.loading import load
from churnflow.runtime.nodes import Mixture, Pool
from churnflow.search import stages
from churnflow.search.runners import InProcess
from churnflow.workflows.planning import plan
from churnflow.workflows.preparation import prepare
from churnflow.workflows.request import Request
from churnflow.workflows.summary import serving_cost

CAP = 6
NAMES = "News", "Adult", "Letter", "Electricity", "Bank"


def picks(search):
    """Each contender's model. All of them are chosen among the students of one search, in which every method trains."""
    runner, selector = InProcess(search.config), search.selector
    students = stages.train_students(search, runner)
    ensemble = stages.fit_ensemble(students, selector)
    students = stages.train_further(search, students, ensemble, runner)
    every = stages.build_candidates(students, ensemble, selector)
    # The default search leaves out the methods that need a second round.
    second_round = [student.name for student in students.others if student.method.learns_from_ensemble]
    default = [one for one in every if not one.method.learns_from_ensemble and one.params.get("of") not in second_round]
    distilled = [one for one in every if one.method.name == "distillation"]
    members = tuple(model for model in ensemble.servable.members if model is not students.champion)
    return {
        "plain": students.baseline.node,
        "distillation": stages.select(distilled, students, None, selector).winner.node,
        "default": stages.select(default, students, ensemble, selector).unbound.winner.candidate.node,
        "single": stages.select(every, students, ensemble, selector).winner.node,
        "counted": stages.select(default, students, None, replace(selector, times=None)).unbound.winner.candidate.node,
        "ensemble": Mixture(selector.classes, (Pool(members, (1,) * len(members)),)),
    }


def measure(name, champion, seed):
    frame, keys = tables.table(name, seed)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        tables.save_champion(champion, frame, keys, seed, Path(scratch, "champion"))
        options = {"seed": seed, "pyfunc_only": True, "single_model": True, **keys}
        request = Request.of({"data": frame, "target": "target", **options})
        prepared = prepare(load(Path(scratch, "champion"), "champion"), request)
        gate, old = prepared.cast.take(prepared.split.gate), prepared.predictions.take(prepared.split.gate)
        for contender, node in picks(plan(prepared, request).search).items():
            found = compare(gate.labels, old, prepared.task.predict(node, gate.features)).metrics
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
    for seed, name, champion in itertools.product(map(int, sys.argv[2:]), NAMES, ("MLP", "LightGBM")):
        if json.dumps({"table": name, "champion": champion, "seed": seed})[:-1] + "," not in file.read_text():
            lines = [json.dumps(row) + "\n" for row in measure(name, champion, seed)]
            with file.open("a") as results:
                results.writelines(lines)
    summarise(pd.read_json(file, lines=True))
