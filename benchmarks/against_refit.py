"""churnflow against what teams do: a refit of their own recipe on every row. Needs CHURNFLOW_DATA.

Steady: a table is shuffled, and its last quarter is kept for measuring. The champion learns from 40% or 80% of the
rest, and every contender is given all of that rest.

Drift: a table stays in time order. The champion learns from its first 5 sixteenths. Each of ten retrains adds one, and
is measured on the next. churnflow's contenders are deployed only on the verdict "promote", the others always.

usage: python benchmarks/against_refit.py RESULTS.jsonl [--seeds N...] [--only WORD...] [--contenders NAME...]

Cases that the file already holds are skipped, so several processes can fill it. It ends by printing the tables.
"""

import argparse
import json
import logging
import time
import warnings
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import tables

import churnflow

STEADY = "Adult", "Letter", "MAGIC", "News", "Bank", "Credit"
DRIFT = "Electricity", "Rain", "News", "Bank"
# No constant was set on these.
HELD_APART = "News", "Bank", "Credit"
SEARCHES = {"guard": {}, "native": {"single_model": True}, "distillation": {"method": "distillation"}}
CONTENDERS = "refit", "mean", *SEARCHES
PARTS, FIRST, CAP = 16, 5, 8


class Mean:
    """The mean of two models' probabilities."""

    def __init__(self, *models):
        self.models, self.classes_ = models, models[0].classes_

    def predict_proba(self, x):
        return np.mean([model.predict_proba(x) for model in self.models], axis=0)

    def predict(self, x):
        return self.classes_[self.predict_proba(x).argmax(axis=1)]


def count_models(model):
    return sum(map(count_models, model.models)) if isinstance(model, Mean) else getattr(model, "models_served", 1)


def retrain(who, champion, kind, x, y, seed, **options):
    """The new model, and whether to deploy it."""
    if who in SEARCHES:
        result = churnflow.fit(champion, x, y, seed=seed, **SEARCHES[who], **options)
        result.model.models_served = result.serving[1]["models"]
        return result.model, result.verdict == "promote"
    features = x.drop(columns="when", errors="ignore")
    refit = tables.RECIPES[kind](seed).fit(features, y)
    return refit if who == "refit" else Mean(champion, refit), True


def measure(old, new, x, y):
    found = churnflow.compare(y, old.predict(x), new.predict(x)).metrics
    names = {"champion": "champion_accuracy", "accuracy": "candidate_accuracy", "bad": "bad_churn"}
    return {short: 100 * found[name] for short, name in names.items()} | {"models": count_models(new)}


def steady(table, kind, seen, who, seed):
    x, y = tables.features_and_labels(table, shuffle=seed)
    given = 3 * len(x) // 4
    old = x[: int(seen * given)]
    champion = tables.RECIPES[kind](seed).fit(old, y[: len(old)])
    model, promoted = retrain(who, champion, kind, x[:given], y[:given], seed + 1, trained_on=(old, y[: len(old)]))
    return [measure(champion, model, x[given:], y[given:]) | {"promoted": promoted}]


def drift(table, kind, seen, who, seed):
    x, y = tables.features_and_labels(table)
    ends, timed, rounds = [len(x) * part // PARTS for part in range(FIRST, PARTS + 1)], x.assign(when=x.index), []
    first = champion = tables.RECIPES[kind](seed).fit(x[: ends[0]], y[: ends[0]])
    for number, (known, until) in enumerate(pairwise(ends[1:]), start=1):
        options = {"time": "when", "trained_until": ends[0] - 1 if champion is first else None}
        model, promoted = retrain(who, champion, kind, timed[:known], y[:known], 100 * seed + number, **options)
        served, later = model if promoted else champion, (x[known:until], y[known:until])
        found = measure(champion, served, *later) | {"champion": measure(first, first, *later)["champion"]}
        judged = measure(champion, model, *later)
        rounds.append(found | {"promoted": promoted, "change": judged["accuracy"] - judged["champion"]})
        champion = served
    return rounds


def cases(seeds):
    for seed, kind in product(seeds, tables.RECIPES):
        yield from (("steady", table, kind, seen, seed) for table, seen in product(STEADY, (0.4, 0.8)))
        yield from (("drift", table, kind, FIRST / PARTS, seed) for table in DRIFT)


def run(file, seeds, words, contenders):
    for (setting, table, kind, seen, seed), who in product(cases(seeds), contenders):
        case = {"setting": setting, "table": table, "kind": kind, "seen": seen, "seed": seed, "who": who}
        done = [json.loads(line)["case"] for line in file.read_text().splitlines()] if file.exists() else []
        if case in done or not all(set(word.split(",")) & set(map(str, case.values())) for word in words):
            continue
        began = time.perf_counter()
        rounds = {"steady": steady, "drift": drift}[setting](table, kind, seen, who, seed)
        with file.open("a") as results:
            print(json.dumps({"case": case, "seconds": time.perf_counter() - began, "rounds": rounds}), file=results)


def against(means, peer):
    """By case and contender: how many times fewer bad flips than the peer, and the points of accuracy over it."""
    ratio = means.bad.rdiv(means.bad[peer], axis=0).clip(upper=CAP)
    return ratio, means.accuracy.sub(means.accuracy[peer], axis=0)


def cell(ratio, gap):
    """A mean over cases of which some have not run would mislead."""
    return "not run" if gap.isna().any() else f"{np.exp(np.log(ratio).mean()):.1f}x ({gap.mean():+.2f})"


def report_one(title, rounds):
    """For one setting and kind of champion."""
    means = rounds.groupby(["table", "seen", "who"], sort=False)[["champion", "accuracy", "bad"]].mean().unstack()
    others, table = [who for who in CONTENDERS[1:] if who in means.bad], means.index.get_level_values("table")
    (ratio, gap), gain = against(means, "refit"), means.accuracy.refit - means.champion.refit
    parts = {name: table == name for name in table.unique()}
    parts |= {"**Constants set here**": ~table.isin(HELD_APART), "**Held apart**": table.isin(HELD_APART)}
    print(f"\n| {title} | Refit's gain | Its bad churn | {' | '.join(others)} |\n|---|{'--:|' * (2 + len(others))}")
    for name, rows in (parts | {"**All**": table.notna()}).items():
        cells = " | ".join(cell(ratio[who][rows], gap[who][rows]) for who in others)
        print(f"| {name} | {gain[rows].mean():+.2f} | {means.bad.refit[rows].mean():.2f}% | {cells} |")
    by_who = rounds.groupby("who")
    print(f"| Most models served | | | {' | '.join(str(by_who.models.max()[who]) for who in others)} |")
    print(f"| Promoted | | | {' | '.join(f'{by_who.promoted.mean()[who]:.0%}' for who in others)} |")
    for peer in (peer for peer in ("mean", "distillation") if {peer, "guard"} <= set(others)):
        print(f"\nThe guard against {peer}: {cell(*(part.guard for part in against(means, peer)))}")
    ours = rounds[rounds.who.isin(["guard", "native"])]
    worse, wrong = ours.change <= -0.5, ours.promoted[ours.change <= -0.5].sum()
    print(f"\nOf {len(ours)} challengers, {worse.sum()} proved half a point worse, and {wrong} of those were promoted.")


def report(file):
    lines = map(json.loads, file.read_text().splitlines())
    rounds = pd.DataFrame(
        line["case"] | {"change": found["accuracy"] - found["champion"]} | found
        for line in lines
        for found in line["rounds"]
    )
    for (setting, kind), own in rounds.groupby(["setting", "kind"], sort=False):
        report_one(f"{setting.capitalize()}, {kind}", own)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seeds", nargs="*", type=int, default=[0])
    parser.add_argument("--only", nargs="*", default=[], help="Such as: drift LightGBM News,Bank")
    parser.add_argument("--contenders", nargs="*", default=CONTENDERS)
    arguments = parser.parse_args()
    logging.getLogger("churnflow").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    run(arguments.file, arguments.seeds, arguments.only, arguments.contenders)
    report(arguments.file)
