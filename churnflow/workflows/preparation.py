"""The first stage: check the rows, split them, and ask the champion about them. It refuses whatever it can."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from churnflow.comparison import Comparison
from churnflow.comparison.coding import factorize
from churnflow.comparison.view import ROLES
from churnflow.console import note
from churnflow.data.columns import is_table
from churnflow.data.dataset import Dataset, classes_of
from churnflow.data.fingerprints import hash_features
from churnflow.data.folds import USUAL_FOLDS
from churnflow.data.large import sample_for_search, search_rows
from churnflow.data.splitting import Split, SplitRecipe, split, split_for_judging, split_for_refit
from churnflow.data.times import times
from churnflow.errors import InputError, listing
from churnflow.evaluator.golden import read_golden, require_known_labels
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.flavors import Interface, adapter_of_flavor
from churnflow.methods import Rows
from churnflow.models.card import StoredThreshold
from churnflow.models.interface import own_code, same_interface
from churnflow.models.loading import LoadedModel
from churnflow.models.model import Model, is_slow_on, operating_threshold
from churnflow.promotion.policy import Policy
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.values import Features, take
from churnflow.students.choosing import Chosen, choose
from churnflow.students.task import EveryRow, Golden, Task
from churnflow.workflows import checking, rows
from churnflow.workflows.opening import Opened, open_models
from churnflow.workflows.request import Request

_THRESHOLD_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class Prepared(Opened):
    """The same, and all that follows from it. `predictions` are the champion's.

    `student` is set if it was chosen before a slow champion was scored.
    """

    recipe: SplitRecipe
    split: Split
    predictions: rows.ChampionAnswers
    golden: Dataset | None
    student: Chosen | None
    task: Task
    interface: Interface

    @cached_property
    def gate(self) -> Dataset:
        return self.data.take(self.split.gate)

    def self_comparison(self, part: np.ndarray, policy: Policy) -> Comparison:
        """The champion against itself, which tries every option on these rows."""
        return judge(self.data.take(part), dict.fromkeys(ROLES, self.predictions.take(part)), self.options, policy)


def prepare(
    loaded: LoadedModel,
    request: Request,
    *,
    threshold: StoredThreshold | None = None,
    candidate: LoadedModel | None = None,
) -> Prepared:
    """`threshold` is the one in the registry's history, and `candidate` a model to stabilize."""
    opened = open_models(loaded, candidate, request, threshold)
    champion, data = opened.champion, opened.data
    recipe = rows.split_recipe(loaded.card, opened.names, opened.options, request.config)
    size = search_rows(data.labels, request.config.search_rows) if candidate is None else None
    size = size if size and is_table(opened.cast.features, opened.names) else None
    parts, split_notes = _checked_split(opened, recipe, request, size)
    searched = _searched(data, parts, size)

    # Scoring can take minutes, so whatever needs no scores is refused first.
    golden = read_golden(request.sources.golden, data, opened.options)
    unlabelled = _unlabelled(opened, request)
    is_early = candidate is None and bool(champion.classes) and is_slow_on(loaded, data.features)
    student = choose_student(opened, request, classes_of(data.labels, champion.classes)) if is_early else None

    scored = (
        np.arange(len(data))
        if size is None
        else reduce(np.union1d, (parts.training[searched], parts.selection, parts.gate))
    )
    predictions = champion.predict(opened.cast.features if size is None else take(opened.cast.features, scored))
    answers = rows.ChampionAnswers(scored, predictions)
    options = rows.check_labels(data, opened.options, answers)
    judge(data.take(parts.gate), dict.fromkeys(ROLES, answers.take(parts.gate)), options)
    known = champion.classes or tuple(sorted(predictions.classes))
    classes = classes_of(data.labels, classes_of(opened.candidate.classes, known) if opened.candidate else known)
    operating, threshold_notes = _threshold(champion, predictions, classes, options)
    answers = answers._replace(predictions=predictions.over(classes))
    task = replace(_task(opened, parts, searched, answers, operating, request), unlabelled=unlabelled)
    if golden:
        task = replace(task, golden=_golden(opened, golden, parts, classes))

    notes = [*opened.notes, *split_notes, *threshold_notes]
    if task.every_row:
        notes.append(f"The search trains on {len(searched):,} of the rows, and the baseline on all of them.")
    for line in (f"Split {recipe}: {parts}.", *notes):
        note(line)
    interface = _interface(opened, task, request, has_new_classes=len(classes) > len(known))
    inherited: dict[str, Any] = vars(opened) | {
        "options": options,
        "notes": notes,
        "golden": golden,
        "student": student,
    }
    return Prepared(**inherited, recipe=recipe, split=parts, predictions=answers, task=task, interface=interface)


def choose_student(opened: Opened, request: Request, classes: tuple[Any, ...]) -> Chosen:
    chosen = choose(
        request.student,
        opened.cast.features,
        opened.names,
        classes,
        champion=opened.champion,
        template=opened.template,
        added=list(map(opened.data.label_of, request.config.add_columns)),
    )
    flavor = opened.champion.loaded.native_flavor if request.keep_flavor else None
    if (only := adapter_of_flavor(flavor).only_student) not in (None, chosen.student.name):
        raise InputError(
            f"The champion has the {flavor} flavor, which only the student {only!r} can keep. "
            "If production loads it only through pyfunc or `mlflow models serve`, pass --pyfunc-only."
        )
    return chosen


def _unlabelled(opened: Opened, request: Request) -> Features | None:
    if (source := request.sources.unlabelled) is None:
        return None
    return checking.unlabelled_rows(source, opened.champion, opened.data, opened.names, opened.options)


def _checked_split(opened: Opened, recipe: SplitRecipe, request: Request, size: int | None) -> tuple[Split, list[str]]:
    """The split, and notes on it and on the columns that have changed. `size` is set for a large table."""
    champion, candidate, data, options = opened.champion, opened.candidate, opened.data, opened.options
    second_file = None if request.sources.holdout is None else opened.holdout
    changes = checking.changes_in_files(champion, opened.cast, second_file, options, whole=candidate is None)
    if request.refit:
        # Each fold trains every student again, which for images, text or a large table would take too long.
        is_quick = size is None and is_table(opened.cast.features, opened.names)
        count = request.config.folds or (USUAL_FOLDS if is_quick else 1)
        parts = split_for_refit(data, recipe, champion.loaded.lineage, count, unseen=options.unseen, most=size)
    elif candidate is None:
        parts = split(data, recipe, champion.loaded.lineage, opened.holdout, unseen=options.unseen)
    else:
        checking.changes_for_model(changes, candidate, "candidate", data)
        changes.refuse_broken()
        parts = split_for_judging(
            data, recipe, champion.loaded.lineage + candidate.loaded.lineage, unseen=options.unseen
        )
    new = parts.new if opened.holdout is None else np.flatnonzero(opened.holdout)
    checking.changes_in_new_rows(changes, champion, opened.cast, new)
    notes = changes.notes()
    if parts.folds and parts.folds.forward and len(parts.folds.each) < min(count, 2):
        notes.append("The rows that judge share one time, so only the refit learns from them. A finer --time helps.")
    if parts.left_out and not parts.folds:
        who = "a model" if candidate else "the champion"
        notes.append(f"Left {parts.left_out:,} rows out of the judging, because {who} has seen them.")
    return parts, notes + ([] if candidate else _nothing_new(parts, champion, request))


def _searched(data: Dataset, parts: Split, size: int | None) -> np.ndarray:
    """The positions among the training rows of those that the search trains on."""
    if size is None:
        return np.arange(len(parts.training))
    judges = np.isin(parts.training, parts.gate)
    return sample_for_search(factorize(data.labels, "labels").labels[parts.training], size, judges)


def _nothing_new(parts: Split, champion: Model, request: Request) -> list[str]:
    if not parts.untaught:
        return ["The champion has trained on every training row, so students have no new rows to learn from."]
    if champion.loaded.lineage.complete or not request.sources.has_holdout:
        return []
    option = "--trained-on" if request.sources.holdout_since is None else "--trained-until"
    return [
        "Held-out rows never train. If all the other rows are the champion's own, students have nothing new to "
        f"learn from: name those with {option} in place of the holdout, so that some new rows train too."
    ]


def _threshold(
    champion: Model, predictions: Predictions, classes: tuple[Any, ...], options: Options
) -> tuple[float | None, list[str]]:
    """The champion's operating point, which every candidate keeps, and notes on it."""
    threshold = operating_threshold(champion, predictions) if len(classes) == 2 else None
    if champion.declared and threshold is None:
        raise InputError(f"A threshold needs two classes, but there are now these: {listing(classes)}.")
    if threshold is None or champion.declared:
        return threshold, rows.threshold_notes(champion, options)
    words = f"The champion answers {classes[1]!r} from a probability of {threshold:.4g}, and so does every candidate."
    return threshold, [words]


def _task(
    opened: Opened,
    parts: Split,
    searched: np.ndarray,
    answers: rows.ChampionAnswers,
    threshold: float | None,
    request: Request,
) -> Task:
    data, options, card, predictions = opened.data, opened.options, opened.champion.loaded.card, answers.predictions
    moments = times(data, options.time) if options.time else None
    every = rows.as_rows(opened.cast, predictions.classes, request.config, moments, parts)
    rows.require_two_classes(data, every.labels[parts.selection if opened.candidate else parts.training])
    folds, every_row = parts.folds, None
    if len(searched) < len(parts.training):
        every_row = EveryRow(every, folds.each) if folds else EveryRow(every.take(parts.training), ())
        folds = folds and replace(folds, each=tuple(fold.with_roles(fold.roles[searched]) for fold in folds.each))
    return Task(
        classes=predictions.classes,
        names=opened.names,
        training=answers.teaching(every, parts.training[searched]),
        selection=answers.teaching(every, parts.selection),
        seed=rows.seed_for(request.seed, card.generation + 1 if card else 1),
        champion=opened.champion.node(predictions.classes),
        champion_gives_scores=predictions.probabilities is not None,
        threshold=threshold,
        privacy=options.privacy,
        folds=folds,
        every_row=every_row,
    )


def _golden(opened: Opened, cases: Dataset, parts: Split, classes: tuple[Any, ...]) -> Golden:
    require_known_labels(cases, classes)
    cases = opened.with_casts(cases)
    features, found = cases.features, opened.champion.predict(cases.features).over(classes)
    if opened.names:
        features = cases.table[list(map(cases.label_of, opened.names))].set_axis(list(opened.names), axis=1)
    judging = hash_features(take(opened.cast.features, np.union1d(parts.selection, parts.gate)), opened.names)
    labels = factorize(cases.labels, "golden cases' labels").over(classes).labels.astype(np.intp)
    return Golden(
        Rows(labels, found.soft, found.labels, x=features), np.isin(hash_features(features, opened.names), judging)
    )


def _interface(opened: Opened, task: Task, request: Request, *, has_new_classes: bool) -> Interface:
    champion, sample = opened.champion, take(opened.cast.features, slice(_THRESHOLD_ROWS))
    assert task.champion is not None
    interface = same_interface(
        champion,
        task.champion,
        task.classes,
        added_columns=opened.added,
        has_new_classes=has_new_classes,
        native=request.keep_flavor,
        label_threshold=champion.label_threshold(sample) if champion.declared else None,
        sample=sample,
    )
    # Another version's recipe may need that version's code.
    return replace(interface, code=own_code(opened.template.loaded, interface.code)) if opened.template else interface
