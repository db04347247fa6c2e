"""`sample`: the rows of a production log that are worth labelling."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from churnflow.comparison.coding import Coded, code
from churnflow.comparison.transfer import CELLS, confusion_cell
from churnflow.comparison.view import ROLES
from churnflow.data import sampling
from churnflow.data.dataset import Dataset, Source, load
from churnflow.data.locations import Location
from churnflow.data.reading import open_parquet
from churnflow.errors import InputError, unknown
from churnflow.evaluator.merged_rows import MergedRows
from churnflow.evaluator.options import Options
from churnflow.evaluator.predicting import load_models, predict
from churnflow.models.loading import needed_columns
from churnflow.workflows.report_files import require_writable
from churnflow.workflows.results import SampleResult
from churnflow.workflows.streams import open_rows

DESIGNS = "class", "cell", "disagreement"
# Rows on which the models agree say nothing of the change, but some are needed for accuracy itself.
_AGREEING_SHARE = 0.2


def sample(
    data: Source,
    target: Any,
    stated: Options,
    *,
    design: str,
    size: int,
    out: str | Path | None,
    models: Mapping[str, Any],
    columns: Mapping[str, str | None],
    seed: int,
    ray_address: str | None,
) -> SampleResult:
    """`models` and `columns` are by role."""
    if design not in DESIGNS:
        raise unknown("design", design, DESIGNS)
    if out and isinstance(data, str | Path) and Path(out).resolve() == Path(data).resolve():
        raise InputError("The output file is the log itself. Name another.")
    if out and Path(out).exists() and Path(out).stat().st_size:
        raise InputError(f"{out} exists, and may hold labels. Remove it, or name another file.")
    if out:
        require_writable(Path(out))
    if design == "cell" and target is None:
        raise InputError("The design 'cell' needs --target, to know where the champion is right.")
    roles = {"disagreement": ROLES, "cell": ROLES[:1], "class": ROLES[:1] if target is None else ()}[design]
    files = load_models(models, columns, roles)
    needed = needed_columns(files.values(), *columns.values())
    rows, stream = open_rows(data, target, stated, needed, ray_address=ray_address)
    if rows.array is not None or any(part is not None for part in stated.design(rows).values()):
        raise InputError("`sample` draws from a table in which every row counts the same, with no weights or strata.")
    stream = stream and stream.drawing(size, seed)
    predicted = predict(rows, files, columns, stated, stream=stream, roles=roles, for_judging=False)
    kept = predicted.rows
    numbers, counts = (kept.numbers, kept.counts) if isinstance(kept, MergedRows) else (np.arange(len(kept)), None)
    thresholds = {"champion": stated.champion_threshold, "candidate": stated.candidate_threshold}
    coded = code(
        kept.labels if kept.target else None,
        predicted.answers or {"champion": kept.labels},
        classes=stated.classes,
        positive=stated.positive,
        thresholds=thresholds,
        check_labels=not stated.accepted(rows),
        counts=counts,
    )
    wanted = {"agree": _AGREEING_SHARE, "disagree": 1 - _AGREEING_SHARE} if design == "disagreement" else {}
    counts = np.ones(len(numbers)) if counts is None else counts
    marks = sampling.draw(_strata(design, coded), numbers, counts, wanted, size, seed)
    positions = marks.index.to_numpy()
    if stream or rows.unread:
        # Whoever labels the rows needs every column.
        table = open_parquet(Location.of(cast(str, data)))
        assert table is not None
        rows, positions = load(table.take(positions), target, stated, is_batch=True), np.arange(len(marks))
    drawn = rows.table.iloc[positions].set_axis(marks.index).assign(**marks)
    if out:
        cells = _cells_for(Path(out), rows, stated.decimal).iloc[positions]
        sampling.write(cells.set_axis(marks.index).assign(**marks), Path(out))
    strata = drawn.groupby(sampling.STRATUM)[sampling.SHARE].agg(rows="size", share="first").to_dict("index")
    notes = predicted.notes + [
        f"{name}: {part['rows']:,} rows, standing for {part['share']:.2%} of the log." for name, part in strata.items()
    ]
    notes.append(
        "Label every row and keep the two churnflow columns. `compare` and `promote` then weight the "
        "file by themselves."
    )
    return SampleResult(table=drawn, size=len(drawn), strata=strata, notes=notes)


def _cells_for(out: Path, rows: Dataset, decimal: str) -> pd.DataFrame:
    """The log's own cells. Only from text into a file that has types, or out of decimal commas, are they read."""
    stays_text = bool({".csv", ".tsv"} & set(out.suffixes)) and decimal == "."
    return rows.table if rows.untyped and not stays_text else rows.sources[0]


def _strata(design: str, coded: Coded) -> np.ndarray:
    old, names = coded.answers["champion"].labels, np.array(coded.names, dtype=object)
    if design == "disagreement":
        return np.where(old == coded.answers["candidate"].labels, "agree", "disagree")
    if coded.labels is None:
        return ("champion says " + names)[old]
    if design == "class":
        return ("class " + names)[coded.labels]
    if coded.positive is not None:
        return np.array(CELLS)[confusion_cell(coded.labels, old, coded.positive)]
    return np.stack(["wrong on " + names, "right on " + names])[1 * (old == coded.labels), coded.labels]
