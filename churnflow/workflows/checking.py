"""Checking a retrain's rows against what the champion learnt, and against each other."""

from collections.abc import Sequence

import numpy as np

from churnflow.data.dataset import Dataset, Source, load
from churnflow.data.profiles import profiles_of
from churnflow.evaluator.options import Options
from churnflow.models.fitness import ColumnChanges
from churnflow.models.model import Model
from churnflow.runtime.values import Features, select, take


def changes_in_files(
    champion: Model, data: Dataset, holdout: np.ndarray | None, options: Options, *, whole: bool
) -> ColumnChanges:
    """Refuses a file with a broken column. That comes before the split, which a broken column would upset.

    `holdout` masks the rows of a second file. With `whole`, the first is meant to be a whole training table.
    """
    changes = ColumnChanges(options.accepted(data))
    files = [data] if holdout is None else [data.take(np.flatnonzero(mask)) for mask in (~holdout, holdout)]
    for file, name in zip(files, (data.name, "the holdout"), strict=False):
        changes.check_spelling(champion, file)
        where = f"In {name}, unlike in what the champion learnt"
        changes.check(file, champion.profiles, where=where, whole=whole and file is files[0])
    if holdout is not None and not champion.loaded.card:
        # An external champion shows little of what it learnt, so each file also stands in for that.
        history, held = (profiles_of(file.features, _used(champion, data)) for file in files)
        changes.check(files[1], history, where=f"In the holdout, unlike in {data.name}")
        changes.check(files[0], held, where=f"In {data.name}, unlike in the holdout", newer=True)
    changes.refuse_broken()
    return changes


def changes_in_new_rows(changes: ColumnChanges, champion: Model, data: Dataset, new: np.ndarray) -> None:
    """Sound old rows can outnumber and hide broken new ones."""
    if 0 < len(new) < len(data):
        older = profiles_of(take(data.features, np.delete(np.arange(len(data)), new)), _used(champion, data))
        changes.check(data.take(new), older, where="In the new rows, unlike in the older ones", newer=True)
        changes.refuse_broken()


def changes_for_model(changes: ColumnChanges, model: Model, role: str, data: Dataset) -> None:
    """For rows that are to judge the model."""
    cast, used = model.cast(data), model.known_inputs
    changes.check_spelling(model, cast)
    learnt = {name: profile for name, profile in model.profiles.items() if name in used or not data.feature_names}
    changes.check(cast, learnt, where=f"Unlike in what the {role} learnt")


def _used(champion: Model, data: Dataset) -> list[str]:
    return [] if data.array is not None else list(map(data.label_of, champion.known_inputs or champion.inputs.columns))


def unlabelled_rows(source: Source, champion: Model, data: Dataset, names: Sequence[str], options: Options) -> Features:
    extra = load(source, None, options, name="the unlabelled rows")
    if data.array is not None:
        return data.take(np.arange(0)).extend(extra).features
    for name in names:
        extra.label_of(name)
    extra, changes = champion.cast(extra), ColumnChanges(options.accepted(extra))
    changes.check_spelling(champion, extra)
    changes.check(extra, champion.profiles, where=f"In {extra.name}, unlike in what the champion learnt")
    changes.refuse_broken()
    columns = zip(names, select(extra.table, names), strict=True)
    return extra.table.iloc[:, :0].assign(**{data.label_of(name): column for name, column in columns})
