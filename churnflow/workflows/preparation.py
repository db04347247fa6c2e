"""Everything that `retrain` checks and works out before any training starts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from churnflow.comparison import Comparison
from churnflow.console import note
from churnflow.data.dataset import Dataset, Source, classes_of, load
from churnflow.data.profiles import profiles_of
from churnflow.data.splitting import Shares, Split, SplitRecipe, since, split, times
from churnflow.errors import InputError, listing
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.models.card import Card, StoredThreshold
from churnflow.models.drop_in import heeded_params
from churnflow.models.fitness import Findings
from churnflow.models.interface import Interface, same_interface
from churnflow.models.loading import Loaded
from churnflow.models.model import Model, open_model, operating_threshold
from churnflow.promotion.policy import Policy
from churnflow.runtime.answers import Answers
from churnflow.runtime.nodes import Node
from churnflow.runtime.values import Features, select, take
from churnflow.search.config import Config
from churnflow.search.selection import Selector
from churnflow.search.task import Task
from churnflow.workflows import rows

_THRESHOLD_ROWS = 20_000


@dataclass(frozen=True)
class Sources:
    """The user's rows: `data`, those that the champion never saw, and those without labels."""

    data: Source
    target: Any
    holdout: Source | None
    holdout_since: str | None
    unlabelled: Source | None


@dataclass(frozen=True)
class Prepared:
    """`data` has the cells as churnflow reads them, and the `task` has them as the champion learnt them."""

    champion: Model
    data: Dataset
    recipe: SplitRecipe
    split: Split
    answers: Answers
    task: Task
    interface: Interface
    options: Options
    notes: list[str]

    @cached_property
    def gate(self) -> Dataset:
        return self.data.take(self.split.gate)

    def gate_answers(self, baseline: Node) -> dict[str, Answers]:
        features = self.champion.cast(self.gate).features
        return {"champion": self.answers.take(self.split.gate), "baseline": self.task.ask(baseline, features)}

    def self_comparison(self, part: np.ndarray, policy: Policy) -> Comparison:
        """The champion against itself, which tries every option and rule on these rows."""
        answers = Answers(self.answers.classes, self.answers.labels[part])
        return judge(
            self.data.take(part), {"champion": answers, "candidate": answers}, self.options, policy.named_values
        )

    def selector(self, policy: Policy, config: Config, max_bad_churn: float | None) -> Selector:
        gate, selection = (self.self_comparison(part, policy) for part in (self.split.gate, self.split.selection))
        policy.decide(gate)
        if policy.drop_in and (params := heeded_params(self.champion)):
            note(
                f"The champion's signature has the params {listing(params)}, which no student can heed. The challenger "
                "will fail the drop-in rule. If no caller sends them, set `drop_in: false` in the policy."
            )
        # Even with no flips, the interval must fit inside the margin.
        needed = special.ndtri(0.5 + policy.level / 2) ** 2 / policy.margin if policy.defaults and policy.margin else 0
        if (effective := gate.estimate("effective_rows").value) < needed:
            note(
                f"The gate is small: {effective:,.0f} rows, where showing that a candidate is no "
                f"worse takes {needed:,.0f} "
                "or more. Expect 'inconclusive' unless the gain is large."
            )
        task, coded = self.task, selection.coded
        positive = (
            None
            if coded.positive is None
            else int(Answers(coded.classes, np.array([coded.positive])).over(task.classes).labels[0])
        )
        assert task.selection.champion is not None
        return Selector(
            task.classes,
            task.selection.labels,
            task.selection.champion,
            selection.weighting,
            positive,
            policy,
            config.gain_share,
            max_bad_churn,
            task.selection.times,
        )


def prepare(
    loaded: Loaded,
    given: Sources,
    options: Options,
    config: Config,
    *,
    seed: int,
    pyfunc_only: bool,
    stored_threshold: StoredThreshold | None,
) -> Prepared:
    card, options = loaded.card, _with_stored_keys(options, loaded.card)
    data, holdout = _read(given, options, config)
    if holdout is None and not loaded.lineage.complete:
        raise InputError(
            f"{loaded.name} is, or holds, a model whose training rows are unknown, and it must not be judged on them. "
            "Name rows that it never saw, with --holdout FILE, or with --holdout-since TIME and --time COLUMN."
        )
    champion = open_model(loaded, data, options.reading("champion", pyfunc_only=pyfunc_only).or_else(stored_threshold))
    names, added, notes = _feature_names(champion, data, config)
    shares = config.split or (card.split.shares if card else Shares())
    keys: dict[str, Any] = {"id": options.id, "group": options.group, "time": options.time}
    recipe = SplitRecipe(features=card.split.features if card else names, shares=shares, **keys)
    cast = champion.cast(data)
    findings = _changes_in_files(champion, cast, holdout if given.holdout is not None else None, options)
    parts = split(data, recipe, loaded.lineage, holdout, unseen=options.unseen)
    _changes_in_new_rows(findings, champion, cast, parts.new if holdout is None else np.flatnonzero(holdout))
    notes += findings.notes()
    if parts.left_out:
        notes.append(f"Left {parts.left_out:,} rows out of the judging, because the champion has seen them.")

    answers = champion.answer(cast.features)
    known = (
        answers.classes
        if champion.own or (champion.reader and champion.reader.classes)
        else tuple(sorted(answers.classes))
    )
    options = rows.check_labels(data, options, answers)
    judge(data.take(parts.gate), dict.fromkeys(("champion", "candidate"), answers.take(parts.gate)), options)
    classes = classes_of(data.labels, known)
    labels = rows.class_numbers(data, classes)
    rows.require_two_classes(data, labels[parts.training])
    threshold = operating_threshold(champion, answers) if len(classes) == 2 else None
    if champion.declared and threshold is None:
        raise InputError(f"A threshold needs two classes, but there are now these: {listing(classes)}.")
    notes += rows.threshold_notes(champion, options)
    if threshold is not None and not champion.declared:
        notes.append(
            f"The champion answers {classes[1]!r} from a probability of {threshold:.4g}, and so does every student."
        )
    answers = answers.over(classes)
    moments = times(data, options.time) if options.time else None
    training, selection = (
        rows.part(cast, part, labels, config, answers, moments) for part in (parts.training, parts.selection)
    )
    task = Task(
        classes=classes,
        names=names,
        training=training,
        selection=selection,
        seed=rows.seed_for(seed, card.generation + 1 if card else 1),
        champion=champion.node(classes),
        threshold=threshold,
        unlabelled=None if given.unlabelled is None else _unlabelled(given.unlabelled, champion, data, names, options),
        privacy=options.privacy,
    )
    for line in (f"Split {recipe}: {parts}.", *notes):
        note(line)
    own_labels = champion.label_threshold(take(cast.features, slice(_THRESHOLD_ROWS))) if champion.declared else None
    interface = same_interface(champion, len(known), classes, added, native=not pyfunc_only, label_threshold=own_labels)
    return Prepared(champion, data, recipe, parts, answers, task, interface, options, notes)


def _with_stored_keys(options: Options, card: Card | None) -> Options:
    """Each of the champion's id, group and time columns holds until the user names another, or `none`."""
    stored = card.split.model_dump(include={"id", "group", "time"}) if card else {}
    keys = {name: getattr(options, name) or column for name, column in stored.items()}
    return options.model_copy(update=keys).without_none()


def _changes_in_files(champion: Model, data: Dataset, holdout: np.ndarray | None, options: Options) -> Findings:
    """Refuses a file with a broken column. That comes before the split, which a broken column would upset."""
    findings = Findings(options.accepted(data))
    files = [data] if holdout is None else [data.take(np.flatnonzero(mask)) for mask in (~holdout, holdout)]
    for file, name in zip(files, (data.name, "the holdout"), strict=False):
        findings.check_spelling(champion, file)
        where = f"In {name}, unlike in what the champion learnt"
        findings.check(file, champion.profiles, where=where, whole=file is files[0])
    if holdout is not None and not champion.loaded.card:
        # A champion from elsewhere shows little of what it learnt, so each file also stands in for that.
        history, held = (profiles_of(file.features, _used(champion, data)) for file in files)
        findings.check(files[1], history, where=f"In the holdout, unlike in {data.name}")
        findings.check(files[0], held, where=f"In {data.name}, unlike in the holdout", newer=True)
    findings.refuse_broken()
    return findings


def _changes_in_new_rows(findings: Findings, champion: Model, data: Dataset, new: np.ndarray) -> None:
    """Sound old rows can outnumber and hide broken new ones."""
    if 0 < len(new) < len(data):
        older = profiles_of(take(data.features, np.delete(np.arange(len(data)), new)), _used(champion, data))
        findings.check(data.take(new), older, where="In the new rows, unlike in the older ones", newer=True)
        findings.refuse_broken()


def _used(champion: Model, data: Dataset) -> list[str]:
    return [] if data.array is not None else list(map(data.label_of, champion.known_inputs or champion.inputs.columns))


def _read(given: Sources, options: Options, config: Config) -> tuple[Dataset, np.ndarray | None]:
    """All the labelled rows, and the mask of those that are held out."""
    if given.holdout is not None and given.holdout_since is not None:
        raise InputError("Give --holdout or --holdout-since, not both.")
    if given.holdout is None:
        data = options.read(given.data, given.target).require_labels().reserve(config.training_weights)
        return data, None if given.holdout_since is None else since(data, options.time, str(given.holdout_since))
    data = load(given.data, given.target, options).require_labels()
    held = options.read(given.holdout, given.target if isinstance(given.target, str) else data.target).require_labels()
    # Weights and strata are for judging, so only these must be in both files.
    for name in (*data.feature_names, options.id, options.group, options.time):
        if name:
            (held if data.has([name]) else data).label_of(name)
    whole = data.extend(held)
    extra = [name for name in whole.table if not data.has([name])]
    return whole.reserve(*held.reserved, *extra, config.training_weights), np.arange(len(whole)) >= len(data)


def _feature_names(
    champion: Model, data: Dataset, config: Config
) -> tuple[tuple[str, ...], tuple[str, ...], list[str]]:
    """A drop-in takes the champion's columns. Further ones count only when the settings add them."""
    if data.array is not None:
        return (), (), []
    own = champion.inputs.columns
    added = tuple(name for name in map(data.label_of, config.add_columns) if name not in map(data.label_of, own))
    used = {*map(data.label_of, own), *added}
    unused = [name for name in data.feature_names if name not in used]
    notes = [f"Not learning from {listing(unused)}, which the champion does not take."] if unused else []
    return (*own, *added), added, notes


def _unlabelled(source: Source, champion: Model, data: Dataset, names: tuple[str, ...], options: Options) -> Features:
    extra = load(source, None, options)
    if data.array is not None:
        return data.take(np.arange(0)).extend(extra).features
    for name in names:
        extra.label_of(name)
    extra, findings = champion.cast(extra), Findings(options.accepted(extra))
    findings.check_spelling(champion, extra)
    findings.check(extra, champion.profiles, where=f"In {extra.name}, unlike in what the champion learnt")
    findings.refuse_broken()
    return extra.table.iloc[:, :0].assign(
        **{data.label_of(name): column for name, column in zip(names, select(extra.table, names), strict=True)}
    )
