"""Reading a search's rows, and opening its models on them."""

from dataclasses import dataclass, replace

import numpy as np

from churnflow.data.dataset import Dataset
from churnflow.data.lineage import Lineage
from churnflow.errors import InputError, listing
from churnflow.evaluator.options import Options
from churnflow.models.card import Card, StoredThreshold
from churnflow.models.casting import cast
from churnflow.models.loading import LoadedModel, load_with_files, needed_columns
from churnflow.models.model import Model, open_model
from churnflow.workflows.request import Request


@dataclass(frozen=True, kw_only=True)
class Opened:
    """The models and the labelled rows.

    Attributes:
        template: The model whose recipe students follow, if the user named one.
        candidate: The model to stabilize. With one, no row trains.
        data, cast: The rows with their cells as churnflow reads them, and as the models learnt them.
        holdout: The mask of the rows that are held out.
        names, added: All the feature columns, and those that the champion does not take.
        options: The user's, with those that the champion has stored.
    """

    champion: Model
    template: Model | None
    candidate: Model | None
    data: Dataset
    cast: Dataset
    holdout: np.ndarray | None
    names: tuple[str, ...]
    added: tuple[str, ...]
    options: Options
    notes: list[str]

    def with_casts(self, rows: Dataset) -> Dataset:
        """Other rows, as `cast` has them."""
        return _cast(rows, self.champion, self.candidate or self.template, self.added)


def open_models(
    loaded: LoadedModel, candidate: LoadedModel | None, request: Request, threshold: StoredThreshold | None
) -> Opened:
    sources, options = request.sources, _with_stored_keys(request.options, loaded.card)
    rows_are_known = loaded.lineage.complete or sources.declares_training_rows or sources.has_holdout or options.unseen
    if candidate is None and not rows_are_known:
        raise InputError(
            f"{loaded.name} is, or holds, a model whose training rows are unknown, and it must not be judged on them. "
            "Name those rows with --trained-on FILE, or with --trained-until TIME and --time COLUMN. Or name rows that "
            "it never saw with --holdout FILE, or pass --unseen if it saw none of these."
        )
    files = candidate or (
        load_with_files(request.student.source, "student") if request.student.is_trained_model else None
    )
    config = request.config
    columns = needed_columns(filter(None, (loaded, files)), *config.add_columns, config.training_weights)
    data, holdout = sources.labelled(options, config, columns)
    champion = open_model(loaded, data, options.hints("champion", pyfunc_only=request.pyfunc_only).or_else(threshold))
    if sources.declares_training_rows:
        declared = sources.champions_rows(data, () if data.array is not None else champion.inputs.columns, options)
        champion = replace(champion, loaded=replace(loaded, declared_rows=declared))
        # For a candidate too, those are all the rows that it has seen.
        files = replace(candidate, declared_rows=Lineage()) if candidate else files

    # Production will put its threshold on whichever model it serves.
    hints = options.hints("candidate").or_else(champion.declared_threshold)
    second = open_model(files, data, hints) if files else None
    added = _added_columns(champion, second, data, request)
    names = () if data.array is not None else (*champion.inputs.columns, *added)
    unused = [name for name in (*data.feature_names, *data.unread) if name not in map(data.label_of, names)]
    return Opened(
        champion=champion,
        template=None if candidate else second,
        candidate=second if candidate else None,
        data=data,
        cast=_cast(data, champion, second, added),
        holdout=holdout,
        names=names,
        added=added,
        options=options,
        notes=[f"Not learning from {listing(unused)}, which the champion does not take."]
        if unused and not candidate
        else [],
    )


def _cast(data: Dataset, champion: Model, second: Model | None, added: tuple[str, ...]) -> Dataset:
    labels = set(map(data.label_of, added))
    casts = {name: how for name, how in second.columns.casts.items() if data.label_of(name) in labels} if second else {}
    return cast(champion.cast(data), casts)


def _with_stored_keys(options: Options, card: Card | None) -> Options:
    """Each of the champion's id, group and time columns holds until the user names another, or `none`."""
    stored = card.split.model_dump(include={"id", "group", "time"}) if card else {}
    keys = {name: getattr(options, name) or column for name, column in stored.items()}
    return options.model_copy(update=keys).without_none()


def _added_columns(champion: Model, second: Model | None, data: Dataset, request: Request) -> tuple[str, ...]:
    """A drop-in takes only the champion's columns. Others count if the settings or the second model name them."""
    if data.array is not None:
        return ()
    own = set(map(data.label_of, champion.inputs.columns))
    wanted = *(second.inputs.columns if second else ()), *request.config.add_columns
    return tuple(name for name in dict.fromkeys(map(data.label_of, wanted)) if name not in own)
