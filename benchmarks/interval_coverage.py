"""How often each 95% interval holds the true value, and how wide it is beside the Wald interval.

usage: python benchmarks/interval_coverage.py [REPEATS]

`score_coverage.py` does the same for the metrics of scores.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import churnflow

POPULATION = 2_000_000
METRICS = [
    "churn", "good_churn", "bad_churn", "lateral_churn", "accuracy_change", "win_loss_ratio", "churn_ratio",
    "trust_compatibility", "relative_negative_flip_rate", "balanced_accuracy_change", "f1_change",
    "candidate_accuracy", "candidate_precision", "candidate_recall", "candidate_f1", "candidate_miss_rate",
    "bad_churn_saving",
]  # fmt: skip
WALD = ["churn", "bad_churn", "accuracy_change", "churn_ratio"]


def population(random, *, positives, error, win, loss, classes=2, group_rows=1, likeness=0.0):
    """Columns of a made-up traffic log. `likeness` is the correlation of fates within a group."""
    groups = np.arange(POPULATION) // group_rows

    def chance():
        shared, own = random.normal(size=groups[-1] + 1)[groups], random.normal(size=POPULATION)
        return special.ndtr(likeness**0.5 * shared + (1 - likeness) ** 0.5 * own)

    def other(labels):
        return (labels + random.integers(1, classes, POPULATION)) % classes

    labels = (chance() < positives) * random.integers(1, classes, POPULATION)
    champion = np.where(chance() < error, other(labels), labels)

    def retrained(draw, scale):
        moved = np.where(champion == labels, draw < scale * loss / (1 - error), draw < scale * win / error)
        return np.where(moved, other(champion), champion)

    draw = chance()
    candidate = retrained(draw, 1)
    baseline = retrained(np.where(random.random(POPULATION) < 0.5, draw, chance()), 2)
    return pd.DataFrame(
        {
            "labels": labels,
            "champion": champion,
            "candidate": candidate,
            "baseline": baseline,
            "group": groups,
        }
    )


def plain(size):
    return lambda log, random: lambda: (log.iloc[random.integers(len(log), size=size)], {})


def weighted(size):
    def prepare(log, random):
        return lambda: (
            log.iloc[random.integers(len(log), size=size)],
            {"sample_weight": random.lognormal(size=size)},
        )

    return prepare


def grouped(count, rows):
    def prepare(log, random):
        def draw():
            starts = random.integers(len(log) // rows, size=count) * rows
            return log.iloc[(starts[:, None] + np.arange(rows)).ravel()], {"groups": np.repeat(np.arange(count), rows)}

        return draw

    return prepare


def stratified(key, size):
    def prepare(log, random):
        members = log.groupby(key(log)).indices
        shares = {name: len(rows) / len(log) for name, rows in members.items()}
        strata = np.repeat(list(members), size // len(members))

        def draw():
            rows = np.concatenate([random.choice(rows, size // len(members)) for rows in members.values()])
            return log.iloc[rows], {"strata": strata, "shares": shares}

        return draw

    return prepare


def wald(sample, options):
    """The textbook interval: the estimate give or take 1.96 linearised standard errors."""
    size = len(sample)
    strata = pd.Series(options.get("strata", np.zeros(size)))
    weights = options.get("sample_weight", np.ones(size))
    if "shares" in options:
        weights = (strata.map(options["shares"]) / strata.map(strata.value_counts())).to_numpy()
    weights = weights / weights.sum()
    labels, old, new, plain = (sample[name].to_numpy() for name in ("labels", "champion", "candidate", "baseline"))

    def interval(value, influence):
        residual = weights * influence
        residual = residual - pd.Series(residual).groupby(strata).transform("mean").to_numpy()
        half = 1.96 * np.sqrt((np.bincount(options.get("groups", np.arange(size)), residual) ** 2).sum())
        return value - half, value + half

    values = {"churn": old != new, "bad_churn": (old == labels) & (new != labels)}
    values["accuracy_change"] = 1.0 * (new == labels) - (old == labels)
    found = {name: interval(weights @ x, x - weights @ x) for name, x in values.items()}
    bottom = weights @ (old != plain) or np.nan
    ratio = weights @ values["churn"] / bottom
    return found | {"churn_ratio": interval(ratio, (values["churn"] - ratio * (old != plain)) / bottom)}


def compare(sample, **options):
    columns = (sample[name].to_numpy() for name in ("labels", "champion", "candidate", "baseline"))
    return churnflow.compare(*columns, **options).metrics


USUAL = {"positives": 0.4, "error": 0.15, "win": 0.03, "loss": 0.02}
RARE = {"positives": 0.03, "error": 0.07, "win": 0.003, "loss": 0.002}
SCENARIOS = {
    "Plain, 200 rows": (USUAL, plain(200)),
    "Plain, 5,000 rows, 5 classes": (USUAL | {"classes": 5, "positives": 0.8, "win": 0.06}, plain(5000)),
    "Plain, rare flips, 1,000 rows": (RARE, plain(1000)),
    "Log-normal weights, 2,000 rows": (USUAL, weighted(2000)),
    "Even by class, rare flips, 1,000 rows": (RARE, stratified(lambda log: log.labels, 1000)),
    "Even by cell, 2,000 rows": (
        RARE | {"loss": 0.02},
        stratified(lambda log: 2 * log.labels + log.champion, 2000),
    ),
    "Even by cell, rare flips, 1,000 rows": (
        RARE,
        stratified(lambda log: 2 * log.labels + log.champion, 1000),
    ),
    "By disagreement, 400 rows": (USUAL, stratified(lambda log: 1 * (log.champion != log.candidate), 400)),
    "200 groups of 10": (USUAL | {"group_rows": 10, "likeness": 0.5}, grouped(200, 10)),
    "30 groups of 50": (USUAL | {"group_rows": 50, "likeness": 0.5}, grouped(30, 50)),
    "200 groups of 10, rare flips": (RARE | {"group_rows": 10, "likeness": 0.5}, grouped(200, 10)),
    "100 groups of 10 equal rows": (USUAL | {"group_rows": 10, "likeness": 1}, grouped(100, 10)),
}


def run(name, repeats):
    random = np.random.default_rng(0)
    traffic, design = SCENARIOS[name]
    log = population(random, **traffic)
    truth, draw = compare(log), design(log, random)
    ours, theirs = (
        {metric: [] for metric in METRICS if f"{metric}_lower" in truth},
        {metric: [] for metric in WALD},
    )
    for _ in range(repeats):
        sample, options = draw()
        found = compare(sample, **options)
        for metric in ours:
            ours[metric].append((found.get(f"{metric}_lower", np.nan), found.get(f"{metric}_upper", np.nan)))
        for metric, bounds in wald(sample, options).items():
            theirs[metric].append(bounds)

    def summary(metric, bounds):
        # A ratio of 0 to 0 has no interval, and an infinite bound no width.
        lower, upper = np.array([pair for pair in bounds if not np.isnan(pair[0])]).T
        covered = (lower <= truth[metric] + 1e-12) & (truth[metric] - 1e-12 <= upper)
        return covered.mean(), (upper - lower)[np.isfinite(upper)].mean()

    coverage = {metric: summary(metric, bounds)[0] for metric, bounds in ours.items()}
    worst = min(coverage, key=coverage.get)
    cells = [name, f"{coverage[worst]:.1%} `{worst}`"]
    for metric in WALD[1:]:
        pairs = summary(metric, ours[metric]), summary(metric, theirs[metric])
        cells.append(" / ".join(f"{covered:.0%}, {width:.3f}" for covered, width in pairs))
    print("|", " | ".join(cells), "|", flush=True)
    return coverage[worst]


if __name__ == "__main__":
    print("| Sample | Lowest coverage of any interval |", " | ".join(f"`{name}`" for name in WALD[1:]), "|")
    print("|---" * 5 + "|")
    lowest = min([run(name, int(sys.argv[1]) if sys.argv[1:] else 2000) for name in SCENARIOS])
    sys.exit(bool(lowest < 0.93))
