"""The stages that train: a first model, a search's first round, and the rounds that need the ensemble."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from churnflow.console import warn
from churnflow.ensemble.members import helpers
from churnflow.ensemble.predictor import Predictor
from churnflow.methods import Baseline, Candidate, Method
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.predictions import Predictions, decide, matching_threshold
from churnflow.runtime.scorers import Scorer
from churnflow.search.cohorts import StudentSpec, TrainingResult
from churnflow.search.planning import DISTILLED, PLAIN, WITH_UNLABELLED, Search
from churnflow.search.proposals import first_round
from churnflow.search.runners import Results, Runner
from churnflow.students.training_set import TrainingSet


@dataclass(frozen=True, kw_only=True)
class Students:
    """The models that candidates are made of.

    Attributes:
        others: The students beside the baseline.
        members: The ensemble's members by kind, the baseline among them.
        methods: Every method and setting that was tried, including those that only combine.
        predict: Gives any model's predictions on the selection rows.
        threshold: The champion's, which every model here has.
        class_weights: Those that the students trained with.
        between: Moves a student's scorer toward the champion.
    """

    champion: Node
    baseline: Candidate
    others: tuple[Candidate, ...] = ()
    members: tuple[tuple[Node, ...], ...]
    methods: tuple[Method, ...]
    predict: Predictor
    threshold: float | None
    class_weights: np.ndarray
    between: Callable[[Scorer, float], Scorer | None] = lambda scorer, share: None


def train_plain(data: TrainingSet, runner: Runner) -> Single:
    """One student that has no champion."""
    spec = _baseline(data.seed)
    return Single(data.classes, data.encoder, _required(runner([spec], {PLAIN: data})[spec.name], "Training failed"))


def train_students(search: Search, runner: Runner) -> Students:
    """The baseline, the ensemble's members, and the first round's students that learn without the ensemble."""
    task, baseline = search.task, _baseline(search.task.seed)
    methods = [proposal.method for proposal in first_round(search.spaces, search.config, task.seed)]
    specs = student_specs(search, [method for method in methods if not method.learns_from_ensemble])
    members, member_sets = _members(search)
    sets = {**search.sets, **member_sets}
    results = runner([baseline, *specs, *members], sets)
    _required(results[baseline.name], "The baseline student failed")

    threshold = task.threshold if task.champion_gives_scores else _threshold_of_labels(search, results[baseline.name])
    trained, predictions = as_candidates([baseline, *specs, *members], results, sets, threshold)
    groups: dict[str, tuple[Node, ...]] = {}
    for spec in (spec for spec in (baseline, *members) if spec.name in trained):
        groups[spec.training_set] = (*groups.get(spec.training_set, ()), trained[spec.name].node)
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
        between=partial(search.student.between, search.sets[PLAIN].start),
    )


def add_students(
    students: Students, specs: Sequence[StudentSpec], sets: Mapping[str, TrainingSet], runner: Runner
) -> Students:
    names = {student.name for student in students.others}
    if not (specs := [spec for spec in specs if spec.name not in names]):
        return students
    trained, predictions = as_candidates(specs, runner(specs, sets), sets, students.threshold)
    return replace(
        students, others=(*students.others, *trained.values()), predict=students.predict.knowing(predictions)
    )


def student_specs(search: Search, methods: Sequence[Method]) -> list[StudentSpec]:
    """One for each different method that trains."""
    can_be_warm, usual = (
        search.sets[PLAIN].start is not None,
        WITH_UNLABELLED if WITH_UNLABELLED in search.sets else PLAIN,
    )
    return [
        StudentSpec(
            name=name,
            method=method,
            training_set=DISTILLED if method.learns_from_ensemble else usual,
            seed=search.task.seed,
            warm="warm_start" in method.needs or (method.prefers_warm_start and can_be_warm),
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


def _required(result: TrainingResult, words: str) -> Scorer:
    if result.failure is not None:
        raise result.failure.as_error(words)
    assert result.scorer is not None
    return result.scorer


def _members(search: Search) -> tuple[list[StudentSpec], dict[str, TrainingSet]]:
    """More plain students beside the baseline, and on a table, models of other kinds."""
    if not any(space.kind.uses_ensemble for space in search.spaces):
        return [], {}
    config = search.config
    others = list(helpers(search.task, search.student, search.class_weights)) if config.helpers else []
    kinds = [(search.student.name, PLAIN, config.experts - 1)]
    kinds += [(kind.name, kind.name, min(kind.size, config.experts)) for kind in others]
    specs = [
        StudentSpec(
            name=f"ensemble {kind} {number}",
            method=Baseline(),
            training_set=training_set,
            seed=search.task.seed + number,
            role="member",
        )
        for kind, training_set, size in kinds
        for number in range(1, size + 1)
    ]
    return specs, {kind.name: kind.training_set for kind in others}


def _threshold_of_labels(search: Search, baseline: TrainingResult) -> float | None:
    """A champion that gives only labels shows its threshold in the baseline's scores."""
    scores = baseline.probabilities
    if scores is None or scores.shape[1] != 2 or not len(scores):
        return None
    return matching_threshold(scores[:, 1], search.task.selection.champion == 1)
