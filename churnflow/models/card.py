"""What churnflow writes into a model's metadata, for the next retrain to read."""

from typing import Any, NamedTuple, Self

from churnflow.data.splitting import SplitRecipe
from churnflow.errors import InputError
from churnflow.settings import Settings

FORMAT = 2
KEY = "churnflow"
_EXPORT_KEYS = "flavor", "thresholded", "booster"


class StoredThreshold(NamedTuple):
    """Production says `positive` from this score on."""

    value: float
    positive: Any


class Card(Settings):
    """`student` is the recipe that `--student auto` follows, and `generation` counts the retrains.

    `threshold` is the one that production applies to the score of the second class, if the user declared one.
    """

    format: int = FORMAT
    classes: tuple[Any, ...]
    output: str | None = None
    threshold: float | None = None
    split: SplitRecipe
    inputs: tuple[str, ...]
    student: dict[str, Any]
    generation: int = 0
    pyfunc_only: bool = False

    @classmethod
    def read(cls, mlmodel: Any) -> Self | None:
        content = (getattr(mlmodel, "metadata", None) or {}).get(KEY)
        if content is None:
            return None
        if content["format"] > FORMAT:
            raise InputError("The model was written by a newer churnflow. Upgrade it.")
        if content["format"] == 1:
            # Format 1 recipes also said how to export a student, which now follows from the champion's files.
            student = {key: value for key, value in content["student"].items() if key not in _EXPORT_KEYS}
            content = content | {"format": FORMAT, "student": student}
        return cls(**content)
