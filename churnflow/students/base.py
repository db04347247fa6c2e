"""What a framework is given, and what it must supply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from churnflow.data.columns import fit_table
from churnflow.methods import Lesson
from churnflow.runtime.encoders import Encoder, TableEncoder
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.scorers import Scorer
from churnflow.runtime.values import Features
from churnflow.settings import Settings

# Trials import this file, and have no use for MLflow.
if TYPE_CHECKING:
    from churnflow.models.interface import Interface


@dataclass(frozen=True)
class Pupil:
    """One member of a cohort.

    Attributes:
        lesson: What to learn on the training rows. Its weights already include row and class weights.
        check: The same lesson on the selection rows, for early stopping. None when there are none.
        start: What `Student.start` returned, for a warm start; else None.
        varied: Set for ensemble members, which should differ even where training has no randomness.
        protected: Never stop it for being hopeless.
    """

    lesson: Lesson
    check: Lesson | None = None
    seed: int = 0
    start: Any = None
    varied: bool = False
    protected: bool = True


@dataclass(frozen=True)
class Cohort:
    """Students that train together, on the same batches. Each must turn out as it would alone.

    Attributes:
        x, labels, teacher: Encoded training rows, their class numbers and the champion's probabilities.
        check_x, check_labels, check_teacher: The same for the selection rows.
        seed: For the order of batches and for augmentation.
        champion: The champion, where it reads the same encoding and may be asked about augmented rows.
        report: Takes the share of the work done, and a function that gives the state to resume from.
        resume: Such a state, after a restart.
    """

    pupils: Sequence[Pupil]
    classes: tuple[Any, ...]
    x: Any
    labels: np.ndarray
    teacher: np.ndarray
    check_x: Any
    check_labels: np.ndarray
    check_teacher: np.ndarray
    seed: int = 0
    device: str = "cpu"
    threads: int = 1
    champion: Scorer | None = None
    report: Callable[[float, Callable[[], Any] | None], None] = field(default=lambda done, state: None)
    resume: Any = None


class Student(Settings):
    """A recipe for a model; its fields are its settings. Only `train` must be overridden.

    Attributes:
        name: How users ask for it.
        supports: What methods may ask of it beyond targets and row weights: "logit_distance",
            "warm_start", "weights" when `between` takes a warm-started student, and "merging" when it takes any.
        cohort_limit: The most students to train in one trial.
        flavors: The native flavors that it can keep. Any model can keep "sklearn".
    """

    name: ClassVar[str]
    supports: ClassVar[frozenset[str]] = frozenset()
    cohort_limit: ClassVar[int] = 1
    uses_gpu: ClassVar[bool] = False

    @property
    def flavors(self) -> frozenset[str]:
        return frozenset({"sklearn"})

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        """The preprocessing, fitted on the training rows."""
        previous = champion.encoder if isinstance(champion, Single) else None
        return fit_table(features, names, previous=previous if isinstance(previous, TableEncoder) else None)

    def class_weights(self, labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray | None:
        """Weights per class that belong to the recipe. churnflow applies them, by each row's true label."""
        return None

    def start(self, champion: Node, encoder: Encoder, classes: Sequence[Any]) -> Any:
        """The starting point for a warm start, or None where this champion offers none."""
        return None

    def between(self, start: Any, scorer: Scorer, share: float) -> Scorer | None:
        """One model that is `share` of the way from this student to the champion, which `start` stands for."""
        return None

    def train(self, cohort: Cohort) -> Sequence[Scorer | None]:
        """One scorer per pupil, or None for one that diverged."""
        raise NotImplementedError

    def save(self, node: Single, interface: "Interface", folder: Path) -> None:
        from churnflow.models.export import save_served

        save_served(node, interface, folder)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"name": self.name, **self.model_dump(mode="json")}
