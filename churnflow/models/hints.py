"""What the user says about a model that the model does not show."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field

from churnflow.errors import InputError, listing
from churnflow.flavors.base import Output
from churnflow.models.card import StoredThreshold
from churnflow.runtime.formats import OutputFormat
from churnflow.runtime.values import key_of, positions
from churnflow.settings import Settings

Threshold = Annotated[float, Field(ge=0, le=1)]


class ModelHints(Settings):
    """The options that say how to read one model.

    Attributes:
        output_column: The column of its output that holds the label.
        threshold: What production applies to the score of the `positive` class.
        stored: The threshold was declared in an earlier command, and is dropped where it cannot apply.
        pyfunc_only: Production gets nothing but what pyfunc's `predict` returns.
    """

    classes: tuple[Any, ...] | None = None
    output: Output | None = None
    output_column: str | None = None
    threshold: Threshold | None = None
    positive: Any = None
    stored: bool = False
    pyfunc_only: bool = False

    def or_else(self, stored: StoredThreshold | None) -> Self:
        if stored is None or self.threshold is not None:
            return self
        return self.model_copy(update={"threshold": stored.value, "positive": stored.positive, "stored": True})

    def second_class_threshold(
        self, classes: Sequence[Any], output_format: OutputFormat, *, has_scores: bool
    ) -> float | None:
        """The declared threshold, restated for the second class, whichever one is positive."""
        out_of_reach = self.pyfunc_only and set(output_format.fields) <= {"label", "index"}
        if self.threshold is None or (self.stored and (out_of_reach or len(classes) > 2)):
            return None
        if len(classes) != 2 or not has_scores:
            raise InputError("A threshold needs a model with two classes that gives scores.")
        if out_of_reach:
            raise InputError(
                "Through pyfunc it gives only labels, to which production cannot apply a threshold. If production "
                "reads its scores another way, leave out --pyfunc-only. If it uses the labels, leave out the threshold."
            )
        positive = max(classes) if self.positive is None else self.positive
        if positions([positive], classes)[0] < 0:
            raise InputError(f"The positive class {positive!r} is none of the classes: {listing(classes)}.")
        return 1 - self.threshold if key_of(positive) == key_of(classes[0]) else self.threshold
