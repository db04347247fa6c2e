"""The history of the production alias, and the only code that moves it.

A move is written as pending, made, and then marked done. Whoever finds a pending move reads the alias
to learn whether it happened, so a kill at any point leaves a history that agrees with the alias.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from churnflow.console import warn
from churnflow.errors import ChurnflowError
from churnflow.models.card import StoredThreshold
from churnflow.promotion import storage
from churnflow.promotion.lock import locked
from churnflow.promotion.records import Record
from churnflow.promotion.registry import Registry
from churnflow.tracking import Run


@dataclass(frozen=True)
class Snapshot:
    """`records` are those of this alias, and `unsaved` the ones among them that the registry has yet to learn."""

    champion: str | None
    records: list[Record]
    unsaved: list[Record]
    history: storage.History

    @property
    def threshold(self) -> StoredThreshold | None:
        """The one that the champion was last promoted with."""
        moves = [record for record in self.records if record.moved and record.candidate == self.champion]
        return next((record.threshold for record in reversed(moves) if record.threshold), None)

    def hash_of(self, version: str) -> str | None:
        """Of the version's files when it last became champion, or last met a candidate as champion."""
        hashes = [
            record.champion_hash if record.champion == version else record.candidate_hash
            for record in self.records
            if record.champion == version or (record.moved and record.candidate == version)
        ]
        return next(filter(None, reversed(hashes)), None)

    @property
    def earlier_champions(self) -> list[str]:
        """Oldest first, without those that were rolled back from."""
        stack: list[str] = []

        def back_to(version: str) -> None:
            if version in stack:
                del stack[len(stack) - 1 - stack[::-1].index(version) :]
            stack.append(version)

        for record in self.records:
            # It is the last one already, unless the records before this one are lost.
            if record.champion:
                back_to(record.champion)
            if record.moved and record.candidate and record.action == "rollback":
                back_to(record.candidate)
            elif record.moved and record.candidate and stack[-1:] != [record.candidate]:
                stack.append(record.candidate)
        return stack[:-1] if stack[-1:] == [self.champion] else stack


def read(registry: Registry) -> Snapshot:
    model = registry.get()
    history, champion, unsaved = storage.read(registry, model.tags), registry.champion(model), []
    records = [record for _, record in sorted(history.records.items()) if record.alias == registry.alias]
    if records and records[-1].state == "pending":
        records[-1] = replace(records[-1], state="done" if champion == records[-1].candidate else "abandoned")
        unsaved.append(records[-1])
    expected = champion if not records else records[-1].candidate if records[-1].moved else records[-1].champion
    if expected != champion:
        fate = "its version was deleted" if expected and registry.version(expected) is None else "it was removed"
        reason = f"The alias {'was moved' if champion else 'is gone: ' + fate} outside churnflow."
        number = history.last + 1
        records.append(Record("outside", registry.alias, expected, champion, reason, who="unknown", number=number))
        unsaved.append(records[-1])
    history.records |= {record.number: record for record in unsaved}
    return Snapshot(champion, records, unsaved, history)


def write(registry: Registry, record: Record, run: Run) -> Record:
    """Store a record and make the move that it describes, if the models are still those that were judged.

    Otherwise it is stored as an inconclusive decision, and that is returned.
    """
    # Fetching files can take longer than the lock lasts.
    if record.moved and (changed := _changed_version(registry, record)):
        record = _not_applied(record, f"the files of version {changed} are not those that were judged")
    with locked(registry.client, registry.name) as still_held:
        now = read(registry)
        report_outside(now.unsaved)
        record = replace(record, number=now.history.last + 1, run_id=run.id)
        if now.champion != record.champion:
            why = f"it was decided against version {record.champion}, but {now.champion} is champion now"
            record = replace(_not_applied(record, why), sketch=[], champion=now.champion, champion_hash=None)
        now.history.add(pending := replace(record, state="pending") if record.moved else record)
        file = storage.write_file(run, now.history)

        def save(entry: Record) -> None:
            if entry.state != "pending":
                storage.tag_version(registry, entry, file)
            still_held()
            storage.tag_model(registry, entry, file, record.number)

        for entry in now.unsaved:
            save(entry)
        if record.moved and record.candidate is not None:
            save(pending)
            still_held()
            registry.point(record.candidate)
        save(record)
    return record


def move(registry: Registry, record: Record, run: Run) -> None:
    """As `write`, for a move that rests on no comparison. It is an error if that cannot be made."""
    if not (stored := write(registry, record, run)).moved:
        raise ChurnflowError(stored.reason)


def _changed_version(registry: Registry, record: Record) -> str | None:
    judged = (record.candidate, record.candidate_hash), (record.champion, record.champion_hash)
    return next((version for version, content in judged if content and registry.content(str(version)) != content), None)


def _not_applied(record: Record, why: str) -> Record:
    return replace(record, action="decision", verdict="inconclusive", reason=f"Not applied: {why}.")


def report_outside(records: Sequence[Record]) -> None:
    for record in records:
        if record.action == "outside":
            warn(
                f"Warning: {record.reason} It was on version {record.champion}, and is now on "
                f"{record.candidate or 'none'}."
            )
