"""How each role's predictions are got, for a whole table or for one batch of it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from churnflow.data.columns import refuse_comma_numbers
from churnflow.data.dataset import Dataset
from churnflow.errors import InputError
from churnflow.evaluator.fair_rows import FairRows, fair_rows
from churnflow.evaluator.options import Options
from churnflow.models.model import Model
from churnflow.runtime.values import is_nested


@dataclass(frozen=True, kw_only=True)
class Answering:
    """`models` and `stored`, the columns of predictions, are by role.

    Attributes:
        judged: The roles whose training rows are left out. A baseline that is not among them is the candidate's own.
        sketched: The columns by which a second try on the same rows is known.
    """

    options: Options
    models: dict[str, Model]
    stored: dict[str, str] = field(default_factory=dict)
    judged: tuple[str, ...] = ()
    sketched: tuple[str, ...] = ()

    def fair(self, data: Dataset) -> FairRows:
        models = [self.models[role] for role in self.judged]
        return fair_rows(data, models, self.options) if models else FairRows(data)

    def answers(self, fair: FairRows) -> dict[str, Any]:
        like = {} if "baseline" in self.judged else {"baseline": self.models.get("candidate")}
        found: dict[str, Any] = {role: fair.score(model, like=like.get(role)) for role, model in self.models.items()}
        return found | {role: _stored(fair.rows, name) for role, name in self.stored.items()}

    def rehearsed(self, fair: FairRows) -> Counter[str]:
        """By role, the number of rows that a refit's rehearsal answers for."""
        refits = {role: model for role, model in self.models.items() if model in fair.rehearsed}
        return Counter({role: int(fair.rehearsed[model].sum()) for role, model in refits.items()})

    @property
    def edges(self) -> list[float]:
        """The scores at which some decision changes."""
        options, of_models = self.options, [model.threshold for model in self.models.values()]
        # A model's is on the second class's score, and may be put on a column of the first's.
        of_models += [1 - value for value in of_models if value is not None]
        thresholds = options.champion_threshold, options.candidate_threshold, *of_models
        return sorted({0.5, *options.cutoffs, *(value for value in thresholds if value is not None)})


def _stored(data: Dataset, name: str) -> Any:
    column = data.column(name)
    refuse_comma_numbers(column)
    try:
        return np.stack(column.tolist()) if is_nested(column) else column
    except ValueError as error:
        raise InputError(f"Column {name!r} must hold a list of the same length in every row.") from error
