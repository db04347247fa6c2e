"""Whether some rows are like those that a model learnt from. If not, no verdict on them is worth anything."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from churnflow.data.changes import Change, change_in
from churnflow.data.dataset import Dataset
from churnflow.data.profiles import Profile, as_table
from churnflow.errors import InputError, listing
from churnflow.models.model import Model
from churnflow.runtime.values import as_keys, find_column, folded, key_of

# Real tables have a few stray cells, which production sends too.
_STRAY_FRACTION = 0.005
_MOST_NOTES = 5


@dataclass
class ColumnChanges:
    """The worst change in each column. `accepted` are those that the user takes as they are."""

    accepted: Collection[str]
    changes: dict[str, Change] = field(default_factory=dict)

    def check(
        self, data: Dataset, before: Mapping[str, Profile], *, where: str, whole: bool = False, newer: bool = False
    ) -> None:
        """`where` says which rows are set against which."""
        table = as_table(data.features)
        for name, earlier in before.items():
            label = find_column(table, name)
            if label is not None and (change := change_in(table[label], earlier, whole=whole, newer=newer)):
                self._add(label, Change(f"{where}, {label!r} {change.words}.", change.broken))

    def check_spelling(self, model: Model, data: Dataset) -> None:
        """Categories that the model would know in another letter case, and now takes for unknown ones."""
        for name, learnt in model.columns.learnt.items():
            known = {key_of(value) for value in learnt.values if isinstance(value, str)}
            if not known or data.array is not None:
                continue
            spelling = folded if learnt.any_case else str
            known, (codes, keys) = set(map(spelling, known)), as_keys(data.column(name))
            alike = {key.casefold() for key in known}
            strays = [
                at for at, key in enumerate(keys) if key and spelling(key) not in known and key.casefold() in alike
            ]
            if fraction := float(sum((codes == at).mean() for at in strays[:100])):
                words = (
                    f"{model.loaded.name} knows the categories of {name!r} only in another letter case than "
                    f"{fraction:.1%} of the rows have, and takes those for unknown ones."
                )
                self._add(data.label_of(name), Change(words, fraction > _STRAY_FRACTION))

    def _add(self, name: str, change: Change) -> None:
        if name not in self.changes or change.broken > self.changes[name].broken:
            self.changes[name] = change

    def notes(self) -> list[str]:
        """A line for each change, the worst first."""
        lines = [change.words for change in sorted(self.changes.values(), key=lambda change: not change.broken)]
        rest = len(lines) - _MOST_NOTES
        return lines[:_MOST_NOTES] + ([f"Further columns that have changed: {rest:,}."] if rest > 0 else [])

    def refuse_broken(self) -> None:
        if broken := [name for name, change in self.changes.items() if change.broken and name not in self.accepted]:
            others = f" Also broken: {listing(broken[1:])}." if broken[1:] else ""
            raise InputError(
                f"{self.changes[broken[0]].words}{others} Mend the data, or if that is what production sends now, "
                f"name {'each column' if others else 'the column'} with --accept."
            )
