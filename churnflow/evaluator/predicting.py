"""From models or stored columns to their predictions, on the rows that are fit to judge them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from churnflow.comparison.view import EVERY_ROLE, ROLES
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.evaluator.answering import Answering
from churnflow.evaluator.fair_rows import FairRows
from churnflow.evaluator.options import Options
from churnflow.evaluator.streaming import Stream
from churnflow.models.fitness import ColumnChanges
from churnflow.models.loading import LoadedModel, load
from churnflow.models.model import Model, open_model


@dataclass(frozen=True, kw_only=True)
class Predicted:
    """`answers` are by role, and so is `rehearsed`: the number of rows that a refit's rehearsal answers for."""

    rows: Dataset
    answers: dict[str, Any]
    left_out: int
    rehearsed: Counter[str]
    notes: list[str]
    models: dict[str, Model]
    stored: dict[str, str]

    @property
    def columns(self) -> list[str]:
        """Those that the models take, or that hold their predictions."""
        return [*(name for model in self.models.values() for name in model.known_inputs), *self.stored.values()]

    def on_other_rows(self, rows: Dataset, options: Options) -> dict[str, Any]:
        """The champion's and the candidate's answers."""
        models = {role: model for role, model in self.models.items() if role in ROLES}
        stored = {role: name for role, name in self.stored.items() if role in ROLES}
        return Answering(options=options, models=models, stored=stored).answers(FairRows(rows))


def load_models(
    sources: Mapping[str, Any], columns: Mapping[str, str | None], roles: Sequence[str] = EVERY_ROLE
) -> dict[str, LoadedModel]:
    """For those of the roles that have no column of predictions."""
    for role in roles:
        has_model, has_column = sources.get(role) is not None, bool(columns.get(role))
        if (has_model and has_column) or not (has_model or has_column or role == "baseline"):
            raise InputError(f"Give the {role} as a model or as a column of predictions: one of the two.")
    return {role: load(sources[role], role) for role in roles if sources.get(role) is not None}


def predict(
    data: Dataset,
    files: Mapping[str, LoadedModel],
    columns: Mapping[str, str | None],
    options: Options,
    *,
    stream: Stream | None = None,
    roles: Sequence[str] = EVERY_ROLE,
    for_judging: bool = True,
) -> Predicted:
    """Each role's predictions, from its model or from its stored column. With a `stream`, `data` is its probe."""
    data = data.reserve(*columns.values())
    # Production has one threshold for whichever model it serves, and the latest retrain was told it last.
    told = [found for found in files.values() if found.stored_threshold]
    stored = max(told, key=lambda found: getattr(found.card, "generation", 0)).stored_threshold if told else None
    models = {role: open_model(found, data, options.hints(role).or_else(stored)) for role, found in files.items()}
    answering = Answering(
        options=options,
        models=models,
        stored={role: str(columns[role]) for role in roles if columns.get(role)},
        judged=tuple(models) if for_judging and data.target else (),
    )
    return answered(data, stream, answering, partial(_changes, models, options))


def answered(
    data: Dataset, stream: Stream | None, answering: Answering, check: Callable[[Dataset], list[str]]
) -> Predicted:
    """`check` refuses rows with a broken column, or gives notes on them. Of a stream it sees a random sample."""
    if stream is None:
        fair = answering.fair(data)
        _require_rows(len(fair.rows), fair.left_out, data.name, answering)
        rows, notes, left_out, rehearsed = fair.rows, check(fair.rows), fair.left_out, answering.rehearsed(fair)
        answers = answering.answers(fair)
    else:
        summary, merged, answers, notes = stream.summarise(answering)
        left_out, rehearsed = summary.left_out, summary.rehearsed
        _require_rows(summary.rows - left_out, left_out, data.name, answering)
        assert merged is not None
        rows, notes = merged, [*check(merged.sample), *notes]
    seen = [f"Left {left_out:,} rows out of the judging, because a model was trained or chosen on them."]
    refits = [
        f"{answering.models[role].loaded.name} is a refit that trained on {count:,} of these rows. There it is judged "
        "by the out-of-sample predictions of its rehearsal."
        for role, count in rehearsed.items()
    ]
    return Predicted(
        rows=rows,
        answers=answers,
        left_out=left_out,
        rehearsed=rehearsed,
        notes=[*(seen if left_out else ()), *refits, *notes],
        models=answering.models,
        stored=answering.stored,
    )


def _require_rows(rows: int, left_out: int, name: str, answering: Answering) -> None:
    if not rows:
        otherwise = "" if answering.options.unseen else " If they only resemble old ones, pass --unseen."
        if any(answering.models[role].loaded.rehearsal for role in answering.judged):
            otherwise += " A refit can be judged on its own table only where the rows are unchanged."
        raise InputError(f"The models have seen all {left_out:,} rows of {name}. Judge on new rows.{otherwise}")


def _changes(models: Mapping[str, Model], options: Options, rows: Dataset) -> list[str]:
    changes = ColumnChanges(options.accepted(rows))
    for model in models.values():
        changes.check_spelling(model, model.cast(rows))
    # Figures on changed rows are still the models' own, so here only a misreading is refused.
    changes.refuse_broken()
    for role, model in models.items():
        changes.check(model.cast(rows), model.profiles, where=f"Unlike in what the {role} learnt")
    return changes.notes()
