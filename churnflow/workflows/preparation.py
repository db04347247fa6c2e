"""Everything that `retrain` checks and works out before any training starts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from churnflow.comparison import Comparison
from churnflow.console import note
from churnflow.data.dataset import Dataset, Source, classes_of, load
from churnflow.data.splitting import Shares, Split, SplitRecipe, since, split, times
from churnflow.errors import InputError, listing
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.models.interface import Interface, same_interface
from churnflow.models.loading import Loaded
from churnflow.models.model import Model, open_model, operating_threshold
from churnflow.promotion.policy import Policy
from churnflow.runtime.answers import Answers
from churnflow.runtime.nodes import Node
from churnflow.runtime.values import Features, select
from churnflow.search.config import Config
from churnflow.search.selection import Selector
from churnflow.search.task import Task
from churnflow.workflows import rows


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
        return {"champion": self.answers.take(self.split.gate), "baseline": self.task.ask(baseline, self.gate.features)}

    def self_comparison(self, part: np.ndarray) -> Comparison:
        """The champion against itself, which tries every option and rule on these rows."""
        answers = Answers(self.answers.classes, self.answers.labels[part])
        return judge(self.data.take(part), {"champion": answers, "candidate": answers}, self.options)

    def selector(self, policy: Policy, config: Config, max_bad_churn: float | None) -> Selector:
        gate, selection = self.self_comparison(self.split.gate), self.self_comparison(self.split.selection)
        policy.decide(gate)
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


def prepare(loaded: Loaded, given: Sources, options: Options, config: Config, seed: int, pyfunc_only: bool) -> Prepared:
    card = loaded.card
    if card and not (options.id or options.group or options.time):
        options = options.model_copy(update=card.split.model_dump(include={"id", "group", "time"}))
    data, holdout = _read(given, options, config)
    if holdout is None and not loaded.lineage.complete:
        raise InputError(
            f"{loaded.name} is, or holds, a model whose training rows are unknown, and it must not be judged on them. "
            "Name rows that it never saw, with --holdout FILE, or with --holdout-since TIME and --time COLUMN."
        )
    champion = open_model(loaded, data, options.reading("champion"))
    names, added, notes = _feature_names(champion, data, config)
    shares = config.split or (card.split.shares if card else Shares())
    keys: dict[str, Any] = {"id": options.id, "group": options.group, "time": options.time}
    recipe = SplitRecipe(features=card.split.features if card else names, shares=shares, **keys)
    parts = split(data, recipe, loaded.lineage, holdout)
    if parts.left_out:
        notes.append(f"Left {parts.left_out:,} rows out of the judging, because the champion has seen them.")

    answers = champion.answer(data.features)
    known = (
        answers.classes
        if champion.own or (champion.reader and champion.reader.classes)
        else tuple(sorted(answers.classes))
    )
    judge(data.take(parts.gate), dict.fromkeys(("champion", "candidate"), answers.take(parts.gate)), options)
    classes = classes_of(data.labels, known)
    labels, threshold = (
        rows.class_numbers(data, classes),
        operating_threshold(champion, answers) if len(classes) == 2 else None,
    )
    rows.require_two_classes(data, labels[parts.training])
    if threshold is not None:
        notes.append(
            f"The champion answers {classes[1]!r} from a probability of {threshold:.4g}, and so does every student."
        )
    answers = answers.over(classes)
    moments = times(data, options.time) if options.time else None
    training, selection = (
        rows.part(data, part, labels, config, answers, moments) for part in (parts.training, parts.selection)
    )
    unlabelled = None if given.unlabelled is None else _unlabelled(given.unlabelled, data, names, options)
    generation = card.generation + 1 if card else 1
    task = Task(
        classes,
        names,
        training,
        selection,
        rows.seed_for(seed, generation),
        champion.node(classes),
        threshold,
        unlabelled,
    )
    for line in (f"Split {recipe}: {parts}.", *notes):
        note(line)
    interface = same_interface(champion, len(known), classes, added, native=not pyfunc_only)
    return Prepared(champion, data, recipe, parts, answers, task, interface, options, notes)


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
    whole = data.extend(replace(held, table=held.table.rename(columns={held.target: data.target})))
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


def _unlabelled(source: Source, data: Dataset, names: tuple[str, ...], options: Options) -> Features:
    extra = load(source, None, options)
    if data.array is not None:
        return data.take(np.arange(0)).extend(extra).features
    for name in names:
        extra.label_of(name)
    return extra.table.iloc[:, :0].assign(
        **{data.label_of(name): column for name, column in zip(names, select(extra.table, names), strict=True)}
    )
