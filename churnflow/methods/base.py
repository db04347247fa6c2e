"""What a method is given, and what it may supply."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import entry_points
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from churnflow.errors import unknown
from churnflow.runtime.answers import Answers, one_hot
from churnflow.runtime.nodes import Memo, Node, Single
from churnflow.runtime.scorers import Scorer
from churnflow.runtime.values import Features
from churnflow.settings import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Rows:
    """Training rows as a method sees them.

    Attributes:
        labels: Each row's class number.
        teacher: The champion's probabilities, rows by classes.
        served: The champion's labels, where they are not its likeliest classes.
        expert: The guard's expert's probabilities, for methods that set `needs_expert`.
    """

    labels: np.ndarray
    teacher: np.ndarray
    served: np.ndarray | None = None
    expert: np.ndarray | None = None
    cache: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def one_hot(self) -> np.ndarray:
        return one_hot(self.labels, self.teacher.shape[1])

    @property
    def best_guess(self) -> np.ndarray:
        """The expert's probabilities, or the labels where there is no expert."""
        return self.one_hot if self.expert is None else self.expert

    @cached_property
    def champion(self) -> np.ndarray:
        return self.teacher.argmax(axis=1) if self.served is None else self.served

    @cached_property
    def champion_right(self) -> np.ndarray:
        return self.champion == self.labels


@dataclass(frozen=True)
class Lesson:
    """A row's loss is `weights * cross_entropy(targets) + logit_weights * |z - z_champion|^2 / 2`.

    Attributes:
        targets: Rows by classes, each row summing to 1.
        weights: One per row, or one for all.
        logit_weights: Likewise. Both sets of logits are centred.
        teacher_share: How much of each target is the champion's probabilities. A trainer that
            augments its inputs refreshes that part.
    """

    targets: np.ndarray
    weights: np.ndarray | float = 1.0
    logit_weights: np.ndarray | float = 0.0
    teacher_share: np.ndarray | float = 0.0


@dataclass(frozen=True)
class Trained:
    """A model, the method behind it, and whether it holds or started from the champion."""

    name: str
    method: "Method"
    node: Node
    params: dict[str, Any]
    from_champion: bool = False


@dataclass(frozen=True)
class Workshop:
    """What a method combines models from, and the selection rows on which it may fit a few numbers.

    Attributes:
        champion: The champion, as a part for a larger model.
        students: Every student that trained, the baseline first.
        experts: The plain students and helpers that trained for the guard, in groups of one kind.
        tilt: The class weights that students trained with, which `weights` include.
        stakes: The cost of missing each class.
        room: How many models may be served in all.
        between: Gives a student's scorer moved a share of the way to the champion's, where it can be.
    """

    classes: tuple[Any, ...]
    champion: Node
    students: Sequence[Trained]
    experts: Sequence[Sequence[Node]]
    features: Features
    labels: np.ndarray
    weights: np.ndarray
    tilt: np.ndarray
    stakes: tuple[float, ...]
    threshold: float | None
    room: int
    memo: Memo
    between: Callable[[Scorer, float], Scorer | None] = lambda scorer, share: None
    cache: dict[Any, Any] = field(default_factory=dict)

    def answers(self, node: Node) -> Answers:
        return node.answer(self.features, self.memo).over(self.classes)

    def toward_champion(self, student: Trained, method: "Method", shares: Iterable[float]) -> Iterator[Trained]:
        """Single models between a student and the champion."""
        assert isinstance(student.node, Single)
        for share in shares:
            if scorer := self.between(student.node.scorer, share):
                name, params = f"{method.name} champion_share={share} of {student.name}", {"champion_share": share}
                yield Trained(name, method, replace(student.node, scorer=scorer), params | {"of": student.name}, True)


class Method(Settings):
    """Fields are a method's hyperparameters. Override `lesson`, `combine`, or both.

    Attributes:
        name: How users ask for it.
        space: The values to try for each field when the user names none.
        needs: What the student's framework must support; see `Student.supports`.
            With "warm_start" the student begins from the champion's weights.
        trains: False for a method that only combines other students.
        needs_expert: Train after the others, on labelled and perturbed rows with `Rows.expert` set.
        uses_experts: Have the guard's experts trained.
    """

    name: ClassVar[str]
    space: ClassVar[Mapping[str, Sequence[Any]]] = {}
    needs: ClassVar[frozenset[str]] = frozenset()
    trains: ClassVar[bool] = True
    needs_expert: ClassVar[bool] = False
    uses_experts: ClassVar[bool] = False

    def lesson(self, rows: Rows) -> Lesson:
        return Lesson(rows.one_hot)

    def combine(self, workshop: Workshop) -> Iterable[Trained]:
        return ()

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{key}={_short(value)}" for key, value in self if value is not None)])


class Baseline(Method):
    """Plain training on the labels."""

    name = "baseline"


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def method_named(name: str) -> type[Method]:
    found = {point.name: point for point in entry_points(group="churnflow.methods")}
    if name not in found:
        raise unknown("method", name, sorted(found))
    return found[name].load()
