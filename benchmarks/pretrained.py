"""A MiniLM intent classifier's update, against a plain fine-tune. Needs CHURNFLOW_DATA and accelerate.

It downloads MiniLM.

`transformers.Trainer` makes the champion and the plain fine-tune. The champion learns from half of the rows that are
given, and in the second update only from four fifths of the intents. All figures are from the rows that are not given.

usage: python benchmarks/pretrained.py RESULTS.jsonl [--seeds N...] [--intents N] [--rows N] [--updates NAME...]
                                       [--tolerance FRACTION]

Cases that the file already holds are skipped, so several processes can fill it. It ends by printing the table.
"""

import argparse
import json
import logging
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import transformers
from usual_fine_tune import STUDENT, fine_tune, pretrained

import churnflow

UPDATES = {"rows": "More rows", "classes": "More rows and new classes"}
SEARCHES = {
    "guard": {},
    "native": {"single_model": True},
    "distillation": {"single_model": True, "method": "distillation"},
    "interpolation": {"single_model": True, "method": "interpolation"},
}
GRIDS = {"distillation": {"teacher_weight": [0.3, 0.5]}, "interpolation": {"champion_shares": [0.15, 0.3, 0.45, 0.6]}}
CAP = 8


def tables(update, seed, intents, rows):
    """The champion's rows, all that are given, and the others."""
    table = pd.read_parquet(Path(os.environ["CHURNFLOW_DATA"], "banking77.parquet"))
    chosen = np.random.default_rng(seed).permutation(sorted(table.category.unique()))[:intents]
    table = table[table.category.isin(chosen)].sample(frac=1, random_state=seed)
    old = table[: rows // 2]
    return old if update == "rows" else old[old.category.isin(chosen[: 4 * intents // 5])], table[:rows], table[rows:]


def usual(table, seed):
    classes = sorted(table.category.unique())
    return fine_tune(pretrained(classes, seed), table.text, table.category.map(classes.index), seed)


def answers(pipeline, table):
    return np.array([row["label"] for row in pipeline(table.text.tolist(), batch_size=8)])


def one_case(update, seed, intents, rows, tolerance):
    old, given, test = tables(update, seed, intents, rows)
    champion = usual(old, seed)
    before, truth = answers(champion, test), test.category.to_numpy()

    def figures(after, **more):
        bad = np.mean((before == truth) & (after != truth))
        return {
            "champion": 100 * np.mean(before == truth),
            "accuracy": 100 * np.mean(after == truth),
            "bad": 100 * bad,
        } | more

    found = {"plain": figures(answers(usual(given, seed + 100), test), models=1)}
    for who, options in SEARCHES.items():
        config = {"student": STUDENT, "methods": GRIDS if who in GRIDS else None, "tolerance": tolerance}
        result = churnflow.fit(champion, given, "category", trained_on=old, config=config, seed=seed, **options)
        facts = {"models": result.serving[1]["models"], "winner": result.winner["name"], "verdict": result.verdict}
        found[who] = figures(result.model.predict(test[["text"]]), **facts)
    return found


def report(file):
    lines = map(json.loads, file.read_text().splitlines())
    rows = pd.DataFrame(line["case"] | {"who": who} | found for line in lines for who, found in line["found"].items())
    rows["tolerance"] = rows.tolerance.astype(object).fillna("None")
    print(f"| Update | `tolerance` | Seeds | Champion | Plain | Its bad churn | {' | '.join(SEARCHES)} |")
    print(f"|---|{'--:|' * (5 + len(SEARCHES))}")
    for (update, tolerance), own in rows.groupby(["update", "tolerance"], sort=False):
        means = own.groupby("who")[["champion", "accuracy", "bad"]].mean()
        plain = means.loc["plain"]
        cells = (
            f"{min(plain.bad / means.bad[who], CAP):.1f}x ({means.accuracy[who] - plain.accuracy:+.2f})"
            for who in SEARCHES
        )
        start = f"{plain.champion:.1f}% | {plain.accuracy:.1f}% | {plain.bad:.2f}%"
        print(f"| {UPDATES[update]} | {tolerance} | {own.seed.nunique()} | {start} | {' | '.join(cells)} |")
    most = " | ".join(str(rows.models[rows.who == who].max()) for who in SEARCHES)
    print(f"| Most models served | | | | | | {most} |")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--updates", nargs="*", default=UPDATES)
    parser.add_argument("--intents", type=int, default=77)
    parser.add_argument("--rows", type=int, default=9_000)
    parser.add_argument("--tolerance", type=float)
    arguments = parser.parse_args()
    logging.getLogger("churnflow").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    arguments.file.touch()
    for seed, update in product(arguments.seeds, arguments.updates):
        case = {"update": update, "seed": seed} | {
            key: vars(arguments)[key] for key in ("intents", "rows", "tolerance")
        }
        if case not in [json.loads(line)["case"] for line in arguments.file.read_text().splitlines()]:
            found = one_case(**case)
            with arguments.file.open("a") as results:
                print(json.dumps({"case": case, "found": found}), file=results)
    report(arguments.file)


if __name__ == "__main__":
    main()
