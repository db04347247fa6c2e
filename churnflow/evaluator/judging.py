"""The one path from rows and predictions to a logged comparison. The plugin and every command take it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import Comparison, compare
from churnflow.comparison.metrics import ROLES
from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.evaluator.options import Options
from churnflow.models.loading import load
from churnflow.models.model import open_model
from churnflow.report import markdown
from churnflow.report.page import Context, render
from churnflow.tracking import Run

_EVERY_ROLE = *ROLES, "baseline"
REPORT = "churn_report.html"
_MOST_FLIPS = 1_000
_MOST_COLUMNS = 60


def predict(
    data: Dataset,
    models: Mapping[str, Any],
    columns: Mapping[str, str | None],
    options: Options,
    roles: Sequence[str] = _EVERY_ROLE,
) -> dict[str, Any]:
    """Each role's predictions, from its model or from its stored column."""
    data, found = data.reserve(*columns.values()), {}
    for role in roles:
        model, column = models.get(role), columns.get(role)
        if (model is not None and column) or (model is None and not column and role != "baseline"):
            raise InputError(f"Give the {role} as a model or as a column of predictions: one of the two.")
        if column:
            stored = data.column(column)
            refuse_comma_numbers(stored)
            found[role] = np.stack(stored.tolist()) if isinstance(stored.iloc[0], list | np.ndarray) else stored
        elif model is not None:
            found[role] = open_model(load(model, role), data, options.reading(role)).answer(data.features)
    return found


def judge(data: Dataset, predictions: Mapping[str, Any], options: Options) -> Comparison:
    return compare(
        data.labels if data.target else None,
        *(predictions.get(role) for role in _EVERY_ROLE),
        slices={data.label_of(name): data.column(name) for name in options.slices},
        classes=options.classes,
        positive=options.positive,
        champion_threshold=options.champion_threshold,
        candidate_threshold=options.candidate_threshold,
        **options.design(data),
    )


def log_files(
    run: Run, comparison: Comparison, data: Dataset, options: Options, context: Context, prefix: str = ""
) -> dict[str, Any]:
    """The report and the tables, which are also returned by file name."""
    tables = {"by_class": comparison.by_class, "by_slice": comparison.by_slice}
    if comparison.labelled:
        weighted, raw = (comparison.error_transfer(weighted=flag).stack() for flag in (True, False))
        tables["error_transfer"] = pd.DataFrame({"share": weighted, "rows": raw}).reset_index()
    if options.log_rows:
        tables["flipped_rows"] = flipped_rows(comparison, data)
    files = {f"{prefix}{name}.json": table for name, table in tables.items() if len(table)}
    run.log_tables(files)
    texts = {
        REPORT: render(comparison, context),
        "summary.md": markdown.summary(context.title, comparison, context.decision),
    }
    for name, text in texts.items():
        run.client.log_text(run.id, text, prefix + name)
    return files | {prefix + name: text for name, text in texts.items()}


def flipped_rows(comparison: Comparison, data: Dataset) -> pd.DataFrame:
    """Bad flips first. `row` counts from 0 in the data as it was given."""
    coded, names = comparison.coded, np.array(comparison.classes, dtype=object)
    old, new = (coded.answers[role].labels for role in ROLES)
    rows = np.flatnonzero(old != new)
    kinds = np.full(len(rows), 3)
    if coded.labels is not None:
        kinds = np.select([old[rows] == coded.labels[rows], new[rows] == coded.labels[rows]], [0, 1], 2)
    order = np.argsort(kinds, kind="stable")
    kept = pd.Series(order).groupby(kinds[order]).head(_MOST_FLIPS // max(1, len(np.unique(kinds)))).to_numpy()
    rows, shown = rows[kept], data.table.iloc[rows[kept], :_MOST_COLUMNS]
    flips = {"row": shown.index, "flip": np.array(["bad", "good", "lateral", "unlabelled"])[kinds[kept]]}
    flips |= {"champion": names[old[rows]], "candidate": names[new[rows]]}
    flips |= {} if coded.labels is None else {"label": names[coded.labels[rows]]}
    shown = shown.drop(columns=[data.target], errors="ignore").rename(
        columns=lambda name: f"data.{name}" if name in flips else name
    )
    return pd.concat([pd.DataFrame(flips), shown.reset_index(drop=True)], axis=1)
