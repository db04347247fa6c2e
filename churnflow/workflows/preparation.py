"""The first stage: read the rows, try the champion on them, and split them. It refuses whatever it can."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from churnflow.comparison import Comparison
from churnflow.console import note
from churnflow.data.dataset import Dataset, classes_of
from churnflow.data.splitting import Split, SplitRecipe, split, split_for_judging
from churnflow.data.times import times
from churnflow.errors import InputError, listing
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.flavors import Interface
from churnflow.models.card import Card, StoredThreshold
from churnflow.models.casting import cast
from churnflow.models.interface import same_interface
from churnflow.models.loading import LoadedModel, load_with_files
from churnflow.models.model import Model, open_model, operating_threshold
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.values import take
from churnflow.students.task import Task
from churnflow.workflows import checking, rows
from churnflow.workflows.request import Request

_THRESHOLD_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """The rows and the champion, ready for a search.

    Attributes:
        second: The model whose recipe students follow, or the candidate to stabilize.
        data, cast: The rows with their cells as churnflow reads them, and as the models learnt them.
        predictions: The champion's, for every row.
        added: The feature columns that the champion does not take.
        options: The user's, with those that the champion has stored.
    """

    champion: Model
    second: Model | None
    data: Dataset
    cast: Dataset
    recipe: SplitRecipe
    split: Split
    predictions: Predictions
    task: Task
    added: tuple[str, ...]
    interface: Interface
    options: Options
    notes: list[str]

    @cached_property
    def gate(self) -> Dataset:
        return self.data.take(self.split.gate)

    def self_comparison(self, part: np.ndarray, named_values: Sequence[str]) -> Comparison:
        """The champion against itself, which tries every option on these rows."""
        labels = Predictions(self.predictions.classes, self.predictions.labels[part])
        return judge(self.data.take(part), {"champion": labels, "candidate": labels}, self.options, named_values)


def prepare(
    loaded: LoadedModel,
    request: Request,
    *,
    threshold: StoredThreshold | None = None,
    candidate: LoadedModel | None = None,
) -> Prepared:
    """`threshold` is the one in the registry's history. With a `candidate` to stabilize, no row trains."""
    card, sources, trains = loaded.card, request.sources, candidate is None
    options = _with_stored_keys(request.options, card)
    if trains and not (
        loaded.lineage.complete or sources.declares_training_rows or sources.has_holdout or options.unseen
    ):
        raise InputError(
            f"{loaded.name} is, or holds, a model whose training rows are unknown, and it must not be judged on them. "
            "Name those rows with --trained-on FILE, or with --trained-until TIME and --time COLUMN. Or name rows that "
            "it never saw with --holdout FILE, or pass --unseen if it saw none of these."
        )
    data, holdout = sources.labelled(options, request.config)
    champion = open_model(loaded, data, options.hints("champion", pyfunc_only=request.pyfunc_only).or_else(threshold))
    second = _second_model(candidate, request, options, data, champion)
    names, added, notes = _feature_names(champion, second, data, request)
    if sources.declares_training_rows:
        declared = sources.champions_rows(data, () if data.array is not None else champion.inputs.columns, options)
        champion = replace(champion, loaded=replace(loaded, declared_rows=declared))

    as_learnt = (
        cast(champion.cast(data), {name: how for name, how in second.columns.casts.items() if name in added})
        if second
        else champion.cast(data)
    )
    recipe = rows.split_recipe(card, names, options, request.config)
    findings = checking.changes_in_files(
        champion, as_learnt, None if sources.holdout is None else holdout, options, trains
    )
    if trains:
        parts = split(data, recipe, champion.loaded.lineage, holdout, unseen=options.unseen)
    else:
        assert second is not None
        parts = split_for_judging(data, recipe, champion.loaded.lineage + second.loaded.lineage, unseen=options.unseen)
        checking.changes_for_model(findings, second, "candidate", data)
        findings.refuse_broken()
    checking.changes_in_new_rows(
        findings, champion, as_learnt, parts.new if holdout is None else np.flatnonzero(holdout)
    )
    notes += [*findings.notes(), *_split_notes(parts, champion, request, trains)]

    predictions = champion.predict(as_learnt.features)
    options = rows.check_labels(data, options, predictions)
    judge(data.take(parts.gate), dict.fromkeys(("champion", "candidate"), predictions.take(parts.gate)), options)
    known = champion.classes or tuple(sorted(predictions.classes))
    classes = classes_of(data.labels, known if trains or second is None else classes_of(second.classes, known))
    operating, threshold_notes = _threshold(champion, predictions, classes, options)
    predictions = predictions.over(classes)
    everything = rows.as_rows(
        as_learnt, classes, request.config, predictions, times(data, options.time) if options.time else None, parts
    )
    rows.require_two_classes(data, everything.labels[parts.training if trains else parts.selection])
    task = Task(
        classes=classes,
        names=names,
        training=everything.take(parts.training),
        selection=everything.take(parts.selection),
        seed=rows.seed_for(request.seed, card.generation + 1 if card else 1),
        champion=(node := champion.node(classes)),
        champion_gives_scores=predictions.probabilities is not None,
        threshold=operating,
        unlabelled=None
        if sources.unlabelled is None
        else checking.unlabelled_rows(sources.unlabelled, champion, data, names, options),
        privacy=options.privacy,
    )
    interface = same_interface(
        champion,
        node,
        classes,
        added_columns=added,
        has_new_classes=len(classes) > len(known),
        native=request.keep_flavor,
        label_threshold=champion.label_threshold(take(as_learnt.features, slice(_THRESHOLD_ROWS)))
        if champion.declared
        else None,
    )
    for line in (f"Split {recipe}: {parts}.", *notes, *threshold_notes):
        note(line)
    return Prepared(
        champion=champion,
        second=second,
        data=data,
        cast=as_learnt,
        recipe=recipe,
        split=parts,
        predictions=predictions,
        task=task,
        added=added,
        interface=interface,
        options=options,
        notes=[*notes, *threshold_notes],
    )


def _with_stored_keys(options: Options, card: Card | None) -> Options:
    """Each of the champion's id, group and time columns holds until the user names another, or `none`."""
    stored = card.split.model_dump(include={"id", "group", "time"}) if card else {}
    keys = {name: getattr(options, name) or column for name, column in stored.items()}
    return options.model_copy(update=keys).without_none()


def _second_model(
    candidate: LoadedModel | None, request: Request, options: Options, data: Dataset, champion: Model
) -> Model | None:
    if candidate is None and not request.wish.is_trained_model:
        return None
    # Production will put its threshold on whichever model it serves.
    hints = options.hints("candidate").or_else(champion.declared_threshold)
    return open_model(candidate or load_with_files(request.wish.student, "student"), data, hints)


def _feature_names(
    champion: Model, second: Model | None, data: Dataset, request: Request
) -> tuple[tuple[str, ...], tuple[str, ...], list[str]]:
    """All of them, those that the champion does not take, and a note on the data's other columns."""
    if data.array is not None:
        return (), (), []
    own, wanted = champion.inputs.columns, (*(second.inputs.columns if second else ()), *request.config.add_columns)
    added = tuple(name for name in dict.fromkeys(map(data.label_of, wanted)) if name not in map(data.label_of, own))
    used = {*map(data.label_of, own), *added}
    unused = [name for name in data.feature_names if name not in used]
    notes = [f"Not using {listing(unused)}, which the champion does not take."] if unused else []
    return (*own, *added), added, notes


def _split_notes(parts: Split, champion: Model, request: Request, trains: bool) -> list[str]:
    who = "the champion" if trains else "a model"
    notes = [f"Left {parts.left_out:,} rows out of the judging, because {who} has seen them."] if parts.left_out else []
    if trains and not parts.untaught:
        notes.append("The champion has trained on every training row, so students have no new rows to learn from.")
    elif trains and request.sources.has_holdout and not champion.loaded.lineage.complete:
        option = "--trained-on" if request.sources.holdout_since is None else "--trained-until"
        notes.append(
            "Held-out rows never train. If all the other rows are the champion's own, students have nothing new to "
            f"learn from: name those with {option} in place of the holdout, so that some new rows train too."
        )
    return notes


def _threshold(
    champion: Model, predictions: Predictions, classes: tuple[Any, ...], options: Options
) -> tuple[float | None, list[str]]:
    """The champion's operating point, which every candidate keeps, and notes on it."""
    threshold = operating_threshold(champion, predictions) if len(classes) == 2 else None
    if champion.declared and threshold is None:
        raise InputError(f"A threshold needs two classes, but there are now these: {listing(classes)}.")
    if threshold is None or champion.declared:
        return threshold, rows.threshold_notes(champion, options)
    return threshold, [
        f"The champion answers {classes[1]!r} from a probability of {threshold:.4g}, and so does every candidate."
    ]
