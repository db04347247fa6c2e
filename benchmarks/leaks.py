"""How many of a model's rows are found again in a changed export, and how many new rows are taken for them.

The model's table is the first half of each public table, in file order, and the export is the whole of it.
Needs CHURNFLOW_DATA.

usage: python benchmarks/leaks.py
"""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd

from churnflow.data.dataset import load
from churnflow.data.recognition import NEW
from churnflow.data.splitting import SplitRecipe, split

# The file, its target, and the columns to drop.
TABLES = {
    "News": ("online_news.parquet", "popular", []),
    "Adult": ("adult.parquet", "income", []),
    "Adult without `fnlwgt`": ("adult.parquet", "income", ["fnlwgt"]),
    "Letter": ("letter.parquet", "lettr", []),
    "Electricity": ("electricity.parquet", "class", []),
    "Mammography": ("mammography.parquet", "class", []),
    "Bank": ("bank-full.csv.gz", "y", ["duration"]),
    "Credit": ("credit.parquet", "default", []),
    "Rain": ("rain.parquet", "rain", []),
}


def exported(table, spelling):
    return pd.read_csv(io.StringIO(table.to_csv(index=False, float_format=spelling)), keep_default_na=False)


def refreshed(table, target):
    """The feature with the most values is drawn anew."""
    name = table.drop(columns=target).nunique().idxmax()
    return table.assign(**{name: np.random.default_rng(0).permutation(table[name].to_numpy())})


def cell(stored, table, target, old_rows):
    match = stored.find(load(table, target))[0]
    found = int((match.parts < NEW).sum())
    old = f"{min(found, old_rows) / old_rows:.1%} / " if old_rows else ""
    return "refused" if match.doubt else f"{old}{max(found - old_rows, 0) / (len(table) - old_rows):.1%}"


if __name__ == "__main__":
    print("| Table | Unchanged | `%.2f` | `%.4f` | One column refreshed | Half of the old rows | Only new rows |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (file, target, unused) in TABLES.items():
        table = load(Path(os.environ["CHURNFLOW_DATA"], file), target).table.drop(columns=unused)
        half = len(table) // 2
        data = load(table[:half], target)
        stored = split(data, SplitRecipe(features=data.feature_names)).lineage
        exports = table, exported(table, "%.2f"), exported(table, "%.4f"), refreshed(table, target)
        cells = [cell(stored, export, target, half) for export in exports]
        cells += [cell(stored, table[half // 2 :], target, half - half // 2), cell(stored, table[half:], target, 0)]
        print("|", " | ".join([name, *cells]), "|", flush=True)
