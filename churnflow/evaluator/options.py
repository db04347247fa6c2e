"""What users can say about a comparison, whichever way they ask for one."""

from dataclasses import replace
from typing import Any, Self

from pydantic import AliasChoices, Field, field_validator

from churnflow.data import sampling
from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset, Source, load
from churnflow.data.reading import Dialect
from churnflow.errors import InputError
from churnflow.models.outputs import Output, Reading, Threshold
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
    candidate_classes: tuple[Any, ...] | None = None
    candidate_output: Output | None = None
    champion_threshold: Threshold | None = None
    candidate_threshold: Threshold | None = None
    log_rows: bool = True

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

    @field_validator("slices", mode="before")
    @classmethod
    def _listed(cls, slices: Any) -> Any:
        return [slices] if isinstance(slices, str) else slices or ()

    def reading(self, role: str) -> Reading:
        own = role != "champion"
        return Reading(
            classes=(own and self.candidate_classes) or self.classes,
            output=(own and self.candidate_output) or self.output,
            threshold={"champion": self.champion_threshold, "candidate": self.candidate_threshold}.get(role),
            positive=self.positive,
        )

    def read(self, source: Source, target: Any) -> Dataset:
        """The rows, with the columns that these options name set apart from the features."""
        return self.mark(load(source, target, self))

    def mark(self, data: Dataset) -> Dataset:
        for name in self.slices:
            data.label_of(name)
        if self.weight_column:
            refuse_comma_numbers(data.column(self.weight_column))
        if sampling.carried_design(data):
            data = replace(data, table=sampling.unquote(data.table)).reserve(sampling.STRATUM, sampling.SHARE)
        return data.reserve(self.id, self.group, self.time, self.weight_column, self.strata_column)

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
