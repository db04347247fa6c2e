"""The first round of training, and the models that come of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from churnflow.console import note, warn
from churnflow.ensemble.members import helpers
from churnflow.ensemble.predictor import Predictor
from churnflow.ensemble.pruning import prune
from churnflow.methods import Baseline, Candidate, Method, WarmStart
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.predictions import Predictions, decide, matching_threshold
from churnflow.runtime.scorers import Scorer
from churnflow.search.cohorts import StudentSpec, TrainingResult
from churnflow.search.folding import TowardChampion, in_fold, train_in_folds
from churnflow.search.planning import DISTILLED, EVERY_ROW, PLAIN, WITH_UNLABELLED, Search
from churnflow.search.proposals import first_round
from churnflow.search.runners import Results, Runner
from churnflow.search.scoring import Figures
from churnflow.students.training_set import TrainingSet
from churnflow.students.weights import soup_of

_PLAIN_MEMBERS = 4


@dataclass(frozen=True, kw_only=True)
class Students:
    """The models that candidates are made of.

    Attributes:
        others: The students beside the baseline.
        members: The ensemble's members by kind, the baseline among them.
        compact: One small model that has learnt the members' joint opinion, for a guard to serve in their place.
        methods: Every method and setting that was tried, including those that only combine.
        predict: Gives any model's predictions on the selection rows.
        threshold: The champion's, which every model here has.
        class_weights: Those that the students trained with.
        between: Moves a student's scorer toward the champion.
        soup_of: Averages students' scorers.
        has_soup: The soup of the students that started from the champion is a member.
        sets: The training sets by name.
        probes: The results of the students that have trained in one fold so far.
        stopped: Those of them that went no further, with their figures in that fold.
        teach_refit: Gives the training sets with the ensemble's targets, for a refit on all the rows.
        golden_broken: Counts the golden cases that a model breaks.
    """

    champion: Node
    baseline: Candidate
    others: tuple[Candidate, ...] = ()
    members: tuple[tuple[Node, ...], ...]
    compact: Node | None = None
    methods: tuple[Method, ...]
    predict: Predictor
    threshold: float | None
    class_weights: np.ndarray
    between: Callable[[Scorer, float], Scorer | None] = lambda scorer, share: None
    soup_of: Callable[[Sequence[Scorer]], Scorer] = soup_of
    has_soup: bool = False
    sets: Mapping[str, TrainingSet] = field(default_factory=dict)
    probes: Results = field(default_factory=dict)
    stopped: tuple[tuple[Method, Figures], ...] = ()
    teach_refit: Callable[[Node | None], dict[str, TrainingSet]] = lambda teacher: {}
    golden_broken: Callable[[Node], int] = lambda node: 0
    _pruned: dict[int, Node] = field(default_factory=dict)

    def champion_within(self, max_models: int) -> Node:
        """Pruning needs no labels, so it is done once, on all the selection rows."""
        if max_models not in self._pruned:
            self._pruned[max_models] = prune(self.champion, max_models, self.predict)
        return self._pruned[max_models]


def train_plain(data: TrainingSet, runner: Runner) -> Single:
    """One student that has no champion."""
    spec = _baseline(data.seed)
    return Single(data.classes, data.encoder, required(runner([spec], {PLAIN: data})[spec.name], "Training failed"))


def train_students(search: Search, runner: Runner) -> Students:
    """The baseline, the ensemble's members, and the first round's students that learn without the ensemble.

    A method that is screened has only one of its settings trained, and that in one fold.
    """
    task, folds = search.task, search.task.each_fold
    baseline = replace(_baseline(task.seed), training_set=EVERY_ROW if task.every_row else PLAIN)
    spaces = [space for space in search.spaces if space not in search.screened]
    methods = [proposal.method for proposal in first_round(spaces, search.config, task.seed)]
    specs = student_specs(search, [method for method in methods if not method.learns_from_ensemble])
    members, member_sets = _members(search, specs)
    sets = {**search.sets, **member_sets}
    probes = student_specs(search, [space.probe for space in search.screened])
    probes = [in_fold(spec, len(folds) - 1, sets) for spec in probes]
    # The longest jobs go first, so that no core idles at the end.
    results = train_in_folds([*members, baseline, *specs], sets, folds, runner, further=probes)
    required(results[baseline.name], "The baseline student failed")

    threshold = task.threshold if task.champion_gives_scores else _threshold_of_labels(search, results[baseline.name])
    trained, predictions = as_candidates([baseline, *specs, *members], results, sets, threshold)
    groups: dict[tuple[str, str], tuple[Node, ...]] = {}
    for spec in (spec for spec in (baseline, *members) if spec.name in trained):
        kind = spec.training_set, str(spec.method)
        groups[kind] = (*groups.get(kind, ()), trained[spec.name].node)
    between = TowardChampion(search.sets[PLAIN])
    warm = [trained[spec.name].node for spec in specs if spec.warm and spec.name in trained]
    if search.student.starts_warm and not task.is_table and any("warm_start" in one.needs for one in methods):
        note(f"Scoring the students' soups and interpolations on {len(task.selection):,} rows.")
    if has_soup := search.student.starts_warm and bool(warm):
        # They differ from the baseline more than further plain students would, and together cost one model to serve.
        scorer = between.soup_of([cast(Single, node).scorer for node in warm])
        groups["warm", "soup"] = (replace(cast(Single, warm[0]), scorer=scorer),)
    assert task.champion is not None
    return Students(
        champion=task.champion,
        baseline=trained[baseline.name],
        others=tuple(trained[spec.name] for spec in specs if spec.name in trained),
        members=tuple(groups.values()),
        methods=tuple(methods),
        predict=Predictor(task.selection.x, task.classes, {task.champion: search.selector.champion, **predictions}),
        threshold=threshold,
        class_weights=np.ones(len(task.classes)) if search.class_weights is None else search.class_weights,
        between=between,
        soup_of=between.soup_of,
        has_soup=has_soup,
        sets=sets,
        probes={spec.key: results[spec.key] for spec in probes},
    )


def add_students(search: Search, students: Students, specs: Sequence[StudentSpec], runner: Runner) -> Students:
    """A member among them is the compact ensemble."""
    names = {student.name for student in students.others}
    if not (specs := [spec for spec in specs if spec.name not in names]):
        return students
    results = train_in_folds(specs, students.sets, search.task.each_fold, runner, done=students.probes)
    trained, predictions = as_candidates(specs, results, students.sets, students.threshold)
    compact = [trained.pop(spec.name).node for spec in specs if spec.role == "member" and spec.name in trained]
    return replace(
        students,
        others=(*students.others, *trained.values()),
        compact=compact[0] if compact else students.compact,
        predict=students.predict.knowing(predictions),
    )


def student_specs(search: Search, methods: Sequence[Method]) -> list[StudentSpec]:
    """One for each different method that trains."""
    can_be_warm, starts_warm = search.sets[PLAIN].start is not None, search.student.starts_warm
    usual = WITH_UNLABELLED if WITH_UNLABELLED in search.sets else PLAIN
    return [
        StudentSpec(
            name=name,
            method=method,
            training_set=DISTILLED if method.learns_from_ensemble else usual,
            seed=search.task.seed,
            warm="warm_start" in method.needs or (can_be_warm and (method.prefers_warm_start or starts_warm)),
        )
        for name, method in {str(method): method for method in methods if method.trains}.items()
    ]


def as_candidates(
    specs: Sequence[StudentSpec], results: Results, sets: Mapping[str, TrainingSet], threshold: float | None
) -> tuple[dict[str, Candidate], dict[Node, Predictions]]:
    """The students that trained, by name and in the order of `specs`, and their predictions on the selection rows."""
    candidates, predictions = {}, dict[Node, Predictions]()
    for spec in specs:
        result, data = results[spec.name], sets[spec.training_set]
        if result.scorer is None or result.probabilities is None:
            warn(f"Left out {spec.name}: {result.failure}")
            continue
        node = Single(data.classes, data.encoder, result.scorer, threshold)
        predictions[node] = decide(data.classes, result.probabilities, threshold)
        candidates[spec.name] = Candidate(spec.name, spec.method, node, dict(spec.method), from_champion=spec.warm)
    return candidates, predictions


def _baseline(seed: int) -> StudentSpec:
    return StudentSpec(name="baseline", method=Baseline(), training_set=PLAIN, seed=seed, role="baseline")


def required(result: TrainingResult, words: str) -> Scorer:
    if result.failure is not None:
        raise result.failure.as_error(words)
    assert result.scorer is not None
    return result.scorer


def _members(search: Search, students: Sequence[StudentSpec]) -> tuple[list[StudentSpec], dict[str, TrainingSet]]:
    """On a table, models of other kinds. Without those, more plain students beside the baseline."""
    if not any(space.kind.uses_ensemble for space in search.spaces):
        return [], {}
    task, config = search.task, search.config
    others, sets = helpers(task, search.class_weights) if config.helpers and task.is_table else ([], {})
    is_fine_tuned = search.student.starts_warm and search.sets[PLAIN].start is not None
    plain = range(1, config.experts or (1 if others or is_fine_tuned else _PLAIN_MEMBERS))
    members = [*others, *((f"{search.student.name} {number}", PLAIN, Baseline()) for number in plain)]
    specs = [
        StudentSpec(name=f"ensemble {name}", method=method, training_set=kind, seed=task.seed + number, role="member")
        for number, (name, kind, method) in enumerate(members, start=1)
    ]
    if is_fine_tuned and not any(spec.warm for spec in students):
        (warm,) = student_specs(search, [WarmStart(teacher_weight=0)])
        specs.append(replace(warm, name="ensemble warm start", role="member"))
    return specs, sets


def _threshold_of_labels(search: Search, baseline: TrainingResult) -> float | None:
    """A champion that gives only labels shows its threshold in the baseline's scores."""
    scores = baseline.probabilities
    if scores is None or scores.shape[1] != 2 or not len(scores):
        return None
    return matching_threshold(scores[:, 1], search.task.selection.champion == 1)
