"""What a trained model shows of the cells that it learnt from."""

from dataclasses import dataclass, field
from typing import Literal, Self

from churnflow.data.profiles import Profile, digest
from churnflow.runtime.values import MISSING_WORDS, key_of

# A model shows that a column varied, but not in how many rows.
_SOME_ROWS = 0.05


@dataclass(frozen=True)
class Learnt:
    """One column. What is not known is None, or empty.

    Attributes:
        kind: "unused" is for a column that the model takes and then drops.
        values: Its categories and gaps, each of the very type that the model holds.
        any_case: It reads its categories whatever their letter case.
        filled: The fraction of the rows that had a value.
        varied: It had more than one value.
        sizes: How large its numbers were, by the name of the measure.
    """

    kind: Literal["numbers", "dates", "text", "categories", "unused"] | None = None
    values: tuple[object, ...] = ()
    any_case: bool = False
    filled: float | None = None
    varied: bool | None = None
    sizes: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of_size(cls, measure: str, size: float, varied: bool) -> Self:
        return cls("numbers", varied=bool(varied), sizes={measure: float(size)} if varied else {})

    @property
    def profile(self) -> Profile:
        keys = {digest(value) for value in self.values if key_of(value).lower() not in MISSING_WORDS}
        return Profile(
            kind=self.kind if self.kind in ("numbers", "dates") else None,
            filled=0.0 if self.kind == "unused" else self.filled,
            varied=_SOME_ROWS if self.varied or (self.varied is None and len(keys) > 1) else None,
            sizes=self.sizes,
            categories={key: 1 / len(keys) for key in keys},
        )
