"""One split of a study as one trial: its champion, its whole search, and its figures on the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import Comparison
from churnflow.comparison.coding import Coded
from churnflow.comparison.weighting import Weighting
from churnflow.errors import InputError
from churnflow.methods import Trained
from churnflow.promotion.policy import Policy
from churnflow.runtime.answers import Answers
from churnflow.runtime.nodes import Memo
from churnflow.runtime.values import take
from churnflow.search.cohorts import Place
from churnflow.search.config import Config
from churnflow.search.runners import Here, train_plain
from churnflow.search.search import Search
from churnflow.search.selection import Selector
from churnflow.search.space import Space
from churnflow.search.task import Part, Task
from churnflow.students import Student

METRICS = (
    "champion_accuracy", "candidate_accuracy", "accuracy_change", "churn", "good_churn", "bad_churn",
    "lateral_churn", "win_loss_ratio", "churn_ratio",
)  # fmt: skip
_BONUSES = [0.0, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0]


def for_study(spaces: Sequence[Space], config: Config) -> list[Space]:
    """Means over splits need the same settings in each, and the guard needs selection rows."""
    if config.search != "grid":
        raise InputError("A study tries the same settings in every split, so it needs `search: grid`.")
    if not config.study.selection_rows:
        if named := [space.kind.name for space in spaces if space.kind.uses_experts and space.asked]:
            raise InputError(f"The method {named[0]!r} calibrates on selection rows, so `selection_rows` cannot be 0.")
        spaces = [space for space in spaces if not space.kind.uses_experts]
    return [
        replace(space, values={"bonus": _BONUSES}) if space.kind.name == "guard" and not space.values else space
        for space in spaces
    ]


def _tuned(search: Search, candidates: Sequence[Trained]) -> list[Trained]:
    """What each method's settings give once one is chosen on the selection rows."""
    workshop = search.workshop()
    baseline, *others = search.selector.score_all(candidates, workshop)
    picks = []
    for name in dict.fromkeys(item.trained.method.name for item in others):
        own = [item for item in others if item.trained.method.name == name]
        winner = search.selector.choose([baseline, *own], workshop).winner.trained
        picks.append(Trained(f"{name}, tuned", own[0].trained.method, winner.node, {"tuned": True}))
    return picks


@dataclass(frozen=True)
class Shared:
    """`weights` are the rows' weights in production, for choosing and for judging."""

    rows: Part
    classes: tuple[Any, ...]
    names: tuple[str, ...]
    student: Student
    spaces: Sequence[Space]
    config: Config
    weights: np.ndarray | None = None

    def weighting(self, rows: np.ndarray) -> Weighting:
        return Weighting(None if self.weights is None else self.weights[rows])

    def part(self, rows: np.ndarray) -> Part:
        weights, times = self.rows.weights, self.rows.times
        return Part(
            take(self.rows.features, rows),
            self.rows.labels[rows],
            None,
            weights[rows] if isinstance(weights, np.ndarray) else weights,
            None if times is None else times[rows],
        )

    def check(self) -> None:
        """Fail here, not in a trial, if the student cannot read these rows."""
        self.student.encoder(take(self.rows.features, slice(5000)), self.names, None)


@dataclass(frozen=True)
class Replicate:
    champion: np.ndarray
    training: np.ndarray
    selection: np.ndarray
    test: np.ndarray
    seed: int
    size = 1

    def run(self, place: Place) -> pd.DataFrame:
        shared: Shared = place.fetch(0)
        classes, config, student = shared.classes, shared.config, shared.student
        first = Task(classes, shared.names, shared.part(self.champion), shared.part(self.selection), self.seed)
        material = first.material(student, first.class_weights(student, config))
        champion = train_plain(material, place.for_part(0, 0.2))
        training, selection = (
            replace(part, champion=first.ask(champion, part.features))
            for part in (shared.part(self.training), first.selection)
        )
        task = Task(classes, shared.names, training, selection, self.seed + 1000, champion)
        assert selection.champion is not None
        selector = Selector(
            classes,
            selection.labels,
            selection.champion,
            shared.weighting(self.selection),
            None,
            Policy(),
            config.gain_share,
            times=selection.times,
        )
        search = Search(task, student, shared.spaces, config, selector)
        candidates = search.run(Here(config, place.for_part(0.2, 1)))
        candidates += _tuned(search, candidates) if len(self.selection) else []

        test, memo = shared.part(self.test), Memo()
        old, *answers = (
            Answers(classes, node.answer(test.features, memo).labels)
            for node in (champion, *(c.node for c in candidates))
        )
        rows = []
        for trained, new in zip(candidates, answers, strict=True):
            comparison = Comparison(
                Coded(classes, test.labels, {"champion": old, "candidate": new, "baseline": answers[0]}, None),
                shared.weighting(self.test),
            )
            figures = {name: comparison.estimate(name).value for name in METRICS}
            rows.append({"name": trained.name, "method": trained.method.name, "params": trained.params, **figures})
        return pd.DataFrame(rows)
