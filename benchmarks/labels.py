"""How many random labels give the same interval on accuracy change as the disagreement design, at 5% churn.

usage: python benchmarks/labels.py
"""

import numpy as np
import pandas as pd

import churnflow
from churnflow.data.sampling import SHARE, STRATUM

ROWS, REPEATS = 400_000, 40


def width(rows, **options):
    found = churnflow.compare(rows.y, rows.old, rows.new, **options).estimate("accuracy_change")
    return found.upper - found.lower


def designed(log, size, seed):
    rows = churnflow.sample(log, "disagreement", size, champion_column="old", candidate_column="new", seed=seed).table
    return width(rows, strata=rows[STRATUM], shares=rows.groupby(STRATUM)[SHARE].first().to_dict())


if __name__ == "__main__":
    random = np.random.default_rng(0)
    labels, fate = random.integers(2, size=ROWS), random.choice(4, ROWS, p=[0.83, 0.03, 0.02, 0.12])
    old, new = (np.where(np.isin(fate, right), labels, 1 - labels) for right in ([0, 2], [0, 1]))
    log = pd.DataFrame({"y": labels, "old": old, "new": new})
    print("| Labels, by disagreement | Width, points | Random labels for that width | Ratio |\n|--:|--:|--:|--:|")
    for size in (100, 500, 2000):
        goal = np.mean([designed(log, size, seed) for seed in range(REPEATS)])
        needed = 5 * size
        while np.mean([width(log.iloc[random.integers(ROWS, size=needed)]) for _ in range(REPEATS)]) > goal:
            needed = int(needed * 1.04)
        print(f"| {size:,} | {100 * goal:.2f} | {needed:,} | {needed / size:.1f}x |")
