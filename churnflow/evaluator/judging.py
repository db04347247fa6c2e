"""The one path from rows and predictions to a logged comparison. The plugin and every command take it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import Comparison, compare
from churnflow.comparison.slices import is_cut_up
from churnflow.comparison.view import EVERY_ROLE, ROLES
from churnflow.data.dataset import Dataset
from churnflow.evaluator.merged_rows import MergedRows
from churnflow.evaluator.options import Options
from churnflow.promotion.policy import Policy
from churnflow.report import markdown
from churnflow.report.page import Context, render
from churnflow.runtime.values import key_of
from churnflow.tracking import Run

REPORT = "churn_report.html"
_MOST_FLIPS = 1_000
_MOST_COLUMNS = 60


def judge(data: Dataset, predictions: Mapping[str, Any], options: Options, policy: Policy | None = None) -> Comparison:
    """With a policy, the comparison has all that it will ask for."""
    named = policy.named_values if policy else ()
    slices = {data.label_of(name): data.column(name) for name in options.slices}
    if privacy := options.privacy:
        slices |= {name: privacy.slice(data.table, name, named) for name in slices if not is_cut_up(slices[name])}
    stored = {getattr(values, "name", None) for values in predictions.values()}
    comparison = compare(
        data.labels if data.target else None,
        *(predictions.get(role) for role in EVERY_ROLE),
        slices=slices,
        classes=options.classes,
        positive=options.positive,
        champion_threshold=options.champion_threshold,
        candidate_threshold=options.candidate_threshold,
        cutoffs=options.cutoffs,
        alert_rate=options.alert_rate,
        check_labels=not options.accepted(data.examples) & {data.target, *stored},
        **options.design(data) | (data.design if isinstance(data, MergedRows) else {}),
    )
    if policy:
        policy.check_inputs(comparison)
    return policy.measuring(comparison) if policy else comparison


def log_files(
    run: Run,
    comparison: Comparison,
    data: Dataset,
    columns: Sequence[str],
    options: Options,
    context: Context,
    prefix: str = "",
) -> dict[str, Any]:
    """The report and the tables, which are also returned by file name. `columns` are those that the models take."""
    tables = {"by_class": comparison.by_class, "by_slice": comparison.by_slice}
    if comparison.labelled:
        weighted, raw = (comparison.error_transfer(weighted=flag).stack() for flag in (True, False))
        tables["error_transfer"] = pd.DataFrame({"share": weighted, "rows": raw}).reset_index()
    if comparison.cutoffs:
        weighted, raw = (comparison.band_moves(weighted=flag).stack() for flag in (True, False))
        tables["band_moves"] = pd.DataFrame({"share": weighted, "rows": raw}).reset_index()
        tables["by_cutoff"] = comparison.by_cutoff
    if comparison.golden:
        tables["broken_golden_cases"] = comparison.golden.broken
    if options.log_rows:
        tables["flipped_rows"] = flipped_rows(comparison, data, [*options.columns, *columns])
    files = {f"{prefix}{name}.json": table for name, table in tables.items() if len(table)}
    run.log_tables(files)
    texts = render_texts(comparison, context)
    for name, text in texts.items():
        run.client.log_text(run.id, text, prefix + name)
    return files | {prefix + name: text for name, text in texts.items()}


def render_texts(comparison: Comparison, context: Context) -> dict[str, str]:
    """The HTML report and the Markdown summary, by file name."""
    summary = markdown.summary(context.title, comparison, context.decision, context.notes)
    return {REPORT: render(comparison, context), "summary.md": summary}


def flipped_rows(comparison: Comparison, data: Dataset, columns: Sequence[str]) -> pd.DataFrame:
    """Bad flips first, with no other cells than those of `columns`. `row` counts from 0 in the data as it was given."""
    # An image folder's rows have their files' names.
    wanted = [*columns, *([] if data.array is None else ["file"])]
    labels = data.examples.labels_among(wanted)[:_MOST_COLUMNS]
    coded, names = comparison.coded, np.array(comparison.classes, dtype=object)
    old, new = (coded.answers[role].labels for role in ROLES)
    rows = np.flatnonzero(old != new)
    kinds = np.full(len(rows), 3)
    if coded.labels is not None:
        kinds = np.select([old[rows] == coded.labels[rows], new[rows] == coded.labels[rows]], [0, 1], 2)
    order = np.argsort(kinds, kind="stable")
    kept = pd.Series(order).groupby(kinds[order]).head(_MOST_FLIPS // max(1, len(np.unique(kinds)))).to_numpy()
    rows, shown = rows[kept], data.shown(rows[kept], labels)
    shown = shown.assign(
        **{name: shown[name].map(key_of, na_action="ignore") for name in shown if shown[name].dtype == object}
    )
    flips = {"row": shown.index, "flip": np.array(["bad", "good", "lateral", "unlabelled"])[kinds[kept]]}
    flips |= {"champion": names[old[rows]], "candidate": names[new[rows]]}
    flips |= {} if coded.labels is None else {"label": names[coded.labels[rows]]}
    shown = shown.drop(columns=[data.target], errors="ignore").rename(
        columns=lambda name: f"data.{name}" if name in flips else name
    )
    return pd.concat([pd.DataFrame(flips), shown.reset_index(drop=True)], axis=1)
