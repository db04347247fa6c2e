"""`stabilize` on a LightGBM champion and its plain refit, beside the mean of their scores. Needs CHURNFLOW_DATA.

Each seed shuffles a table. The refit learns from 50% of the rows and the champion from 40% of those. `stabilize` is
given the next 25%. Every figure is from the last 25%, which nothing has seen.

usage: python benchmarks/stabilizing.py [SEED...]
"""

import logging
import sys

import numpy as np
import pandas as pd
import tables

import churnflow

NAMES = "Adult", "Bank", "Credit", "Electricity", "Letter", "MAGIC", "Mammography", "News", "Rain"


def measure(name, seed):
    frame = tables.read(name).sample(frac=1, random_state=seed, ignore_index=True)
    x, y = tables.with_categories(frame.drop(columns="target")), frame.target
    fitted, given = len(x) // 2, 3 * len(x) // 4
    champion, refit = (tables.booster(seed).fit(x[:rows], y[:rows]) for rows in (int(0.4 * fitted), fitted))
    stable = churnflow.stabilize(champion, refit, x[fitted:given], y[fitted:given]).model
    test = x[given:]
    mean = champion.classes_[(champion.predict_proba(test) + refit.predict_proba(test)).argmax(axis=1)]
    for who, labels in {"refit": refit.predict(test), "stabilize": stable.predict(test), "mean": mean}.items():
        found = churnflow.compare(y[given:], champion.predict(test), labels).metrics
        yield {"table": name, "who": who, "gain": 100 * found["accuracy_change"], "bad": 100 * found["bad_churn"]}


def summarise(results):
    means = results.groupby(["table", "who"], sort=False).mean().unstack()
    ratios, gaps = means.bad.rdiv(means.bad.refit, axis=0), means.gain.sub(means.gain.refit, axis=0)
    print("| Table | Refit's gain | Refit's bad churn | `stabilize` | Mean of the scores |\n|---|--:|--:|--:|--:|")
    for name in means.index:
        cells = (f"{ratios[who][name]:.1f}x ({gaps[who][name]:+.2f})" for who in ("stabilize", "mean"))
        print(f"| {name} | {means.gain.refit[name]:+.2f} | {means.bad.refit[name]:.2f}% | {' | '.join(cells)} |")
    cells = (f"{np.exp(np.log(ratios[who]).mean()):.1f}x ({gaps[who].mean():+.2f})" for who in ("stabilize", "mean"))
    print(f"| **All** | | | {' | '.join(cells)} |")


if __name__ == "__main__":
    logging.getLogger("churnflow").setLevel(logging.ERROR)
    seeds = list(map(int, sys.argv[1:])) or range(10)
    summarise(pd.DataFrame(row for name in NAMES for seed in seeds for row in measure(name, seed)))
