"""From models or stored columns to their predictions, on the rows that are fit to judge them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from churnflow.comparison.metrics import ROLES
from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset
from churnflow.data.lineage import Lineage
from churnflow.errors import InputError
from churnflow.evaluator.options import Options
from churnflow.models.fitness import ColumnChanges
from churnflow.models.loading import load
from churnflow.models.model import Model, open_model
from churnflow.runtime.values import is_nested

EVERY_ROLE = *ROLES, "baseline"


@dataclass(frozen=True)
class Predicted:
    """`answers` are by role. `columns` are those that the models take, or that hold their predictions."""

    rows: Dataset
    answers: dict[str, Any]
    columns: list[str]
    left_out: int
    notes: list[str]


def predict(
    data: Dataset,
    sources: Mapping[str, Any],
    columns: Mapping[str, str | None],
    options: Options,
    roles: Sequence[str] = EVERY_ROLE,
    *,
    for_judging: bool = True,
) -> Predicted:
    """Each role's predictions, from its model or from its stored column."""
    for role in roles:
        has_model, has_column = sources.get(role) is not None, bool(columns.get(role))
        if (has_model and has_column) or not (has_model or has_column or role == "baseline"):
            raise InputError(f"Give the {role} as a model or as a column of predictions: one of the two.")
    data = data.reserve(*columns.values())
    files = {role: load(sources[role], role) for role in roles if sources.get(role) is not None}
    # Production has one threshold for whichever model it serves, and the latest retrain was told it last.
    told = [found for found in files.values() if found.stored_threshold]
    stored = max(told, key=lambda found: getattr(found.card, "generation", 0)).stored_threshold if told else None
    models = {role: open_model(found, data, options.hints(role).or_else(stored)) for role, found in files.items()}

    rows = unseen_rows(data, models.values(), options) if for_judging and data.target else data
    changes = ColumnChanges(options.accepted(data))
    for model in models.values():
        changes.check_spelling(model, model.cast(rows))
    # Figures on changed rows are still the models' own, so here only a misreading is refused.
    changes.refuse_broken()
    for role, model in models.items():
        changes.check(model.cast(rows), model.profiles, where=f"Unlike in what the {role} learnt")

    stored_columns = {role: str(columns[role]) for role in roles if columns.get(role)}
    answers: dict[str, Any] = {role: model.score(rows) for role, model in models.items()}
    answers |= {role: _stored(rows, name) for role, name in stored_columns.items()}
    shown = [*(name for model in models.values() for name in model.known_inputs), *stored_columns.values()]
    left_out = len(data) - len(rows)
    return Predicted(rows, answers, shown, left_out, [*left_out_notes(left_out), *changes.notes()])


def _stored(data: Dataset, name: str) -> Any:
    column = data.column(name)
    refuse_comma_numbers(column)
    try:
        return np.stack(column.tolist()) if is_nested(column) else column
    except ValueError as error:
        raise InputError(f"Column {name!r} must hold a list of the same length in every row.") from error


def unseen_rows(data: Dataset, models: Collection[Model], options: Options) -> Dataset:
    """Without the rows on which any of the models was trained or chosen."""
    match = sum((model.loaded.lineage for model in models), Lineage()).find(data, exact_only=options.unseen)[0]
    if match.doubt:
        raise InputError(
            f"A model has seen some of the rows of {data.name}, but which cannot be told, since {match.doubt}. "
            "Judge on a file of new rows. If these are all new, pass --unseen."
        )
    if match.seen.all():
        otherwise = "" if options.unseen else " If they only resemble old ones, pass --unseen."
        raise InputError(f"The models have seen all {len(data):,} rows of {data.name}. Judge on new rows.{otherwise}")
    return data.take(np.flatnonzero(~match.seen)) if match.seen.any() else data


def left_out_notes(count: int) -> list[str]:
    return [f"Left {count:,} rows out of the judging, because a model was trained or chosen on them."] if count else []
