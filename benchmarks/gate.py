"""How often the default policy promotes, beside "higher accuracy wins".

usage: python benchmarks/gate.py [REPEATS]
"""

import sys

import numpy as np

import churnflow

ERROR, CHURN = 0.15, 0.05


def draw(random, rows, change, design):
    """Two even classes. Stratified samples take equal numbers of rows from each stratum."""
    wins, losses = (CHURN + change) / 2, (CHURN - change) / 2
    # Both right, a win, a loss, both wrong.
    chances = np.array([1 - ERROR - losses, wins, losses, ERROR - wins])
    stratum_of = {"plain": [0, 0, 0, 0], "by champion cell": [0, 1, 0, 1], "by disagreement": [0, 1, 1, 0]}[design]
    masks = [np.equal(stratum_of, stratum) for stratum in sorted(set(stratum_of))]
    fates = np.concatenate(
        [random.choice(4, rows // len(masks), p=chances * mask / (chances @ mask)) for mask in masks]
    )
    labels = random.integers(2, size=len(fates))
    champion, candidate = (np.where(np.isin(fates, right), labels, 1 - labels) for right in ([0, 2], [0, 1]))
    options = {"strata": np.take(stratum_of, fates), "shares": dict(enumerate(chances @ mask for mask in masks))}
    return churnflow.compare(labels, champion, candidate, **({} if design == "plain" else options))


def rates(rows, change, design, repeats):
    random, policy, ours, naive = np.random.default_rng(0), churnflow.Policy(), 0, 0
    for _ in range(repeats):
        comparison = draw(random, rows, change, design)
        ours += policy.decide(comparison).verdict == "promote"
        naive += comparison.estimate("accuracy_change").value > 0
    return ours / repeats, naive / repeats


if __name__ == "__main__":
    designs, holds = ("plain", "by champion cell", "by disagreement"), True
    print("| True change | Rows |", " | ".join(design.capitalize() for design in designs), "|\n" + "|---" * 5 + "|")
    for change, rows in [(-0.005, 400), (-0.005, 2000), (-0.005, 5000), (-0.005, 50_000), (0.01, 5000)]:
        found = [rates(rows, change, design, int(sys.argv[1]) if sys.argv[1:] else 1000) for design in designs]
        holds &= all(ours <= 0.05 if change < 0 else ours >= 0.9 for ours, _ in found)
        cells = " | ".join(f"{ours:.1%} / {naive:.1%}" for ours, naive in found)
        print(f"| {100 * change:+.1f} points | {rows:,} | {cells} |", flush=True)
    sys.exit(not holds)
