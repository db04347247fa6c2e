"""The settings of a search, as users write them in YAML."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from churnflow.data.splitting import SplitRatios
from churnflow.limits import MAX_STUDENTS
from churnflow.settings import Settings


class Protocol(Settings):
    """How `study` divides the rows. A number up to 1 is a share of them, and a larger one a count.

    The champion's rows are the first of the students'. What is left over is not used.
    """

    splits: int = Field(default=5, ge=1, le=1_000)
    champion_rows: PositiveFloat = 0.28
    training_rows: PositiveFloat = 0.7
    selection_rows: NonNegativeFloat = 0.15
    test_rows: PositiveFloat = 0.15


class Config(Settings):
    """See docs/settings.md."""

    student: dict[str, Any] = {}
    methods: dict[str, dict[str, Any] | list[dict[str, Any]] | None] | None = None
    search: Literal["grid", "random", "optuna"] = "grid"
    samples: int = Field(default=24, ge=1, le=MAX_STUDENTS)
    time_budget: PositiveFloat | None = None
    split: SplitRatios | None = None
    class_weights: Literal["balanced"] | dict[str, PositiveFloat] | None = None
    training_weights: str | None = None
    add_columns: tuple[str, ...] = ()
    gain_share: float = Field(default=0.5, ge=0, le=1)
    tolerance: float | None = Field(default=None, ge=0, le=1)
    folds: int | None = Field(default=None, ge=1, le=20)
    search_rows: int | None = Field(default=None, ge=1_000)
    max_models: int = Field(default=5, ge=1, le=200)
    experts: int | None = Field(default=None, ge=1, le=64)
    helpers: bool = True
    cohort_size: PositiveInt | None = None
    gpus_per_trial: float | None = Field(default=None, ge=0, le=1)
    storage_path: str | None = None
    checkpoint_seconds: NonNegativeFloat = 60
    study: Protocol = Protocol()

    @field_validator("student", mode="before")
    @classmethod
    def _named(cls, student: Any) -> Any:
        return {"name": student} if isinstance(student, str) else student or {}

    @field_validator("methods", mode="before")
    @classmethod
    def _listed(cls, methods: Any) -> Any:
        return dict.fromkeys(map(str, methods)) if isinstance(methods, list | tuple) else methods
