"""What users can say about a comparison, whichever way they ask for one."""

from collections.abc import Collection, Mapping
from typing import Any, Self

from pydantic import AliasChoices, Field, field_validator

from churnflow.comparison.bands import checked_alert_rate, checked_cutoffs
from churnflow.data import sampling
from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset, Source, load
from churnflow.data.privacy import Privacy
from churnflow.data.reading import Dialect
from churnflow.errors import InputError
from churnflow.flavors.base import Output
from churnflow.models.hints import ModelHints, Threshold
from churnflow.models.model import Model
from churnflow.runtime.values import key_of
from churnflow.settings import read_mapping


class Options(Dialect):
    """See docs/settings.md. `classes` and `output` are for all the models, unless the candidate has its own."""

    id: str | None = None
    group: str | None = None
    time: str | None = None
    weight_column: str | None = None
    strata_column: str | None = None
    shares: dict[Any, float] | None = None
    slices: tuple[str, ...] = Field(default=(), validation_alias=AliasChoices("slices", "slice"))
    positive: Any = None
    classes: tuple[Any, ...] | None = None
    output: Output | None = None
    output_column: str | None = None
    candidate_classes: tuple[Any, ...] | None = None
    candidate_output: Output | None = None
    champion_threshold: Threshold | None = None
    candidate_threshold: Threshold | None = None
    cutoffs: tuple[float, ...] = ()
    alert_rate: float | None = None
    log_rows: bool = True
    accept: tuple[str, ...] = ()
    unseen: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From all the arguments of a command's function."""
        return cls(**{name: value for name, value in arguments.items() if name in (*cls.model_fields, "slice")})

    @field_validator("shares", mode="before")
    @classmethod
    def _read_shares(cls, shares: Any) -> Any:
        return None if shares is None else read_mapping(shares, "shares")

    @field_validator("classes", "candidate_classes", mode="before")
    @classmethod
    def _split_classes(cls, classes: Any) -> Any:
        return (
            [name.strip() for name in classes.split(",")]
            if isinstance(classes, str)
            else getattr(classes, "tolist", lambda: classes)()
        )

    @field_validator("slices", "accept", mode="before")
    @classmethod
    def _listed(cls, slices: Any) -> Any:
        return [slices] if isinstance(slices, str) else slices or ()

    @field_validator("cutoffs", mode="before")
    @classmethod
    def _read_cutoffs(cls, cutoffs: Any) -> Any:
        return checked_cutoffs(cutoffs)

    @field_validator("alert_rate", mode="before")
    @classmethod
    def _read_alert_rate(cls, rate: Any) -> Any:
        return checked_alert_rate(rate)

    def hints(self, role: str, *, pyfunc_only: bool = False) -> ModelHints:
        own = role != "champion"
        return ModelHints(
            classes=(own and self.candidate_classes) or self.classes,
            output=(own and self.candidate_output) or self.output,
            output_column=self.output_column,
            threshold=self.candidate_threshold if role == "candidate" else self.champion_threshold,
            positive=self.positive,
            pyfunc_only=pyfunc_only,
        )

    def at_threshold_of(self, champion: Model | None) -> Self:
        """With a threshold that an earlier command was told, as if it were given again."""
        if self.champion_threshold is not None or champion is None or not (stored := champion.declared_threshold):
            return self
        is_second = key_of(max(champion.classes) if self.positive is None else self.positive) == key_of(stored.positive)
        return self.model_copy(update={"champion_threshold": stored.value if is_second else 1 - stored.value})

    @property
    def privacy(self) -> Privacy | None:
        return None if self.log_rows else Privacy(self.group or self.id)

    def accepted(self, data: Dataset) -> set[str]:
        """The table's names of the columns that the user takes as they are."""
        return {data.label_of(name) if data.has([name]) else name for name in self.accept}

    @property
    def columns(self) -> list[str]:
        """Those that these options name."""
        names = self.id, self.group, self.time, self.weight_column, self.strata_column, *self.slices
        return [name for name in names if name]

    def needing(self, columns: Collection[str] | None) -> list[str] | None:
        """Those and the ones that these options name. None stands for all."""
        return None if columns is None else [*columns, *self.columns, *self.accept]

    def read(self, source: Source, target: Any, columns: Collection[str] | None = None) -> Dataset:
        """The rows, with the columns that these options name set apart. Only the other `columns` need be read."""
        return self.mark(load(source, target, self, columns=self.needing(columns)))

    def mark(self, data: Dataset) -> Dataset:
        for name in (*self.slices, *(self.accept if data.array is None else ())):
            data.label_of(name)
        if self.weight_column:
            refuse_comma_numbers(data.column(self.weight_column))
        if sampling.carried_design(data):
            data = data.each_table(sampling.unquote).reserve(sampling.STRATUM, sampling.SHARE)
        return data.reserve(self.id, self.group, self.time, self.weight_column, self.strata_column)

    def without_none(self) -> Self:
        """The word `none` for the id, group or time column drops the one that the champion has stored."""
        return self.model_copy(update={name: None for name in ("id", "group", "time") if getattr(self, name) == "none"})

    def grouped_by(self, column: str | None) -> Self:
        return self.model_copy(update={"group": self.group or column})

    def design(self, data: Dataset) -> dict[str, Any]:
        """The arguments of `compare` that say how the rows stand for production."""
        strata, shares = self.strata_column, self.shares
        if carried := sampling.carried_design(data):
            if strata is not None and data.label_of(strata) != data.label_of(sampling.STRATUM):
                raise InputError(
                    f"{data.name} was drawn by `sample` and has strata of its own. Leave out --strata-column."
                )
            strata, shares = sampling.STRATUM, shares or carried
        columns = {"sample_weight": self.weight_column, "strata": strata, "groups": self.group}
        return {"shares": shares} | {key: None if name is None else data.column(name) for key, name in columns.items()}
