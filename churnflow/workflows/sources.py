"""The user's rows: labelled ones, a holdout, unlabelled ones, golden cases, and those that the champion learnt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from churnflow.data.dataset import Dataset, Source, load, shaped_like
from churnflow.data.lineage import Lineage, Record
from churnflow.data.recognition import TRAINING
from churnflow.data.splitting import SplitRecipe
from churnflow.data.times import SeenUntil, since
from churnflow.errors import InputError
from churnflow.evaluator.options import Options
from churnflow.search.config import Config


@dataclass(frozen=True)
class Sources:
    """The arguments of the same names."""

    data: Source
    target: Any = None
    trained_on: Source | None = None
    trained_until: Any = None
    holdout: Source | None = None
    holdout_since: Any = None
    unlabelled: Source | None = None
    golden: Source | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**{item.name: arguments[item.name] for item in fields(cls) if item.name in arguments})

    @property
    def declares_training_rows(self) -> bool:
        return self.trained_on is not None or self.trained_until is not None

    @property
    def has_holdout(self) -> bool:
        return self.holdout is not None or self.holdout_since is not None

    def labelled(
        self, options: Options, config: Config, columns: Sequence[str] | None
    ) -> tuple[Dataset, np.ndarray | None]:
        """All the labelled rows, and the mask of those that are held out. `columns` are those that models need."""
        if self.holdout is not None and self.holdout_since is not None:
            raise InputError("Give --holdout or --holdout-since, not both.")
        if self.holdout is None:
            data = options.read(self.data, self.target, columns).require_labels().reserve(config.training_weights)
            return data, None if self.holdout_since is None else since(data, options.time, self.holdout_since)
        data = load(self.data, self.target, options, columns=options.needing(columns)).require_labels()
        wanted = options.needing([name for name in data.table if name != config.training_weights])
        held = load(self.holdout, data.target, options, name="the holdout", columns=wanted if data.unread else None)
        held = options.mark(held).require_labels()
        # Weights and strata are for judging, so only these must be in both files.
        for name in filter(None, (*data.feature_names, options.id, options.group, options.time)):
            if name != config.training_weights:
                (held if data.has([name]) else data).label_of(name)
        whole = data.extend(held)
        extra = [name for name in whole.table if not data.has([name])]
        return whole.reserve(*held.reserved, *extra, config.training_weights), np.arange(len(whole)) >= len(data)

    def champions_rows(self, data: Dataset, columns: Sequence[str], options: Options) -> Lineage:
        """The rows that the user says the champion learnt from. `columns` are those that it takes."""
        records: list[Record] = []
        if self.trained_on is not None:
            wanted = [*columns, *filter(None, (options.id, options.group, options.time))] if columns else None
            old = load(self.trained_on, data.target, options, name="trained_on", needs_target=False, columns=wanted)
            records.append(_remembered(shaped_like(old, data, columns), columns, options))
        if self.trained_until is not None:
            period = SeenUntil.of(data, options.time, self.trained_until)
            seen = np.flatnonzero(period.find(data)[0].seen)
            if len(seen) == len(data):
                raise InputError(f"No row of {data.name} is later than {self.trained_until}, so none can judge.")
            # The rows themselves too, for a later file that has no time column.
            records += [period, _remembered(data.take(seen), columns, options)] if len(seen) else [period]
        return Lineage(tuple(records), complete=True)


def _remembered(rows: Dataset, columns: Sequence[str], options: Options) -> Record:
    keys: dict[str, Any] = {name: getattr(options, name) for name in ("id", "group", "time")}
    keys = {name: column for name, column in keys.items() if column and rows.has([column])}
    recipe = SplitRecipe(features=tuple(map(rows.label_of, columns)), **keys)
    return recipe.remember(rows, np.full(len(rows), TRAINING))
