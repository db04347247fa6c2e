"""The rows that are fit to judge some models, and each model's out-of-sample predictions for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from churnflow.data.dataset import Dataset
from churnflow.data.lineage import Lineage
from churnflow.errors import InputError
from churnflow.evaluator.options import Options
from churnflow.models.model import Model
from churnflow.runtime.predictions import Predictions, decide, join


@dataclass(frozen=True)
class FairRows:
    """`rehearsed` has, for each refit, the mask of the rows that it trained on and that its rehearsal answers for."""

    rows: Dataset
    left_out: int = 0
    rehearsed: Mapping[Model, np.ndarray] = field(default_factory=dict)

    def score(self, model: Model, *, like: Model | None = None) -> Predictions:
        """`like` is a model that trained on the same rows as this one."""
        if (mask := self.rehearsed.get(like or model)) is None:
            return model.score(self.rows)
        seen, unseen, rehearsal = np.flatnonzero(mask), np.flatnonzero(~mask), model.loaded.rehearsal
        if rehearsal is None or ((found := rehearsal.find(self.rows.take(seen))) < 0).any():
            raise InputError(f"{model.loaded.name} has trained on some of these rows, and keeps no rehearsal of them.")
        stored = rehearsal.predictions.take(found)
        parts = [decide(stored.classes, stored.soft, model.threshold) if model.declared else stored]
        parts += [model.score(self.rows.take(unseen))] if len(unseen) else []
        return join(parts).take(np.argsort(np.append(seen, unseen)))


def fair_rows(data: Dataset, models: Sequence[Model], options: Options) -> FairRows:
    """Without the rows on which any of the models was trained or chosen, unless its rehearsal answers for them."""

    def seen_by(lineage: Lineage) -> np.ndarray:
        match = lineage.find(data, exact_only=options.unseen)[0]
        if match.doubt:
            raise InputError(
                f"A model has seen some of the rows of {data.name}, but which cannot be told, since {match.doubt}. "
                "Judge on a file of new rows. If these are all new, pass --unseen."
            )
        return match.seen

    refits = {model: rehearsal for model in models if (rehearsal := model.loaded.rehearsal)}
    unfit = seen_by(sum((model.loaded.lineage for model in models if model not in refits), Lineage()))
    seen, is_free = {model: seen_by(model.loaded.lineage) for model in refits}, ~unfit
    for model, rehearsal in refits.items():
        if len(rows := np.flatnonzero(seen[model] & is_free)):
            unfit[rows] |= rehearsal.find(data.take(rows)) < 0
    rehearsed = {model: mask[~unfit] for model, mask in seen.items() if mask[~unfit].any()}
    return FairRows(data.take(np.flatnonzero(~unfit)) if unfit.any() else data, int(unfit.sum()), rehearsed)
