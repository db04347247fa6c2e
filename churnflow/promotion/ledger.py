"""The history of the production alias, and the only code that moves it.

A move is written as pending, made, and then marked done. Whoever finds a pending move reads the alias
to learn whether it happened, so a kill at any point leaves a history that agrees with the alias.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from churnflow.console import warn
from churnflow.models.card import StoredThreshold
from churnflow.promotion.lock import locked
from churnflow.promotion.records import Record
from churnflow.promotion.registry import Registry
from churnflow.tracking import json_ready

_HISTORY = "churnflow.history."
DETAILS = "churnflow.decision."


@dataclass(frozen=True)
class Snapshot:
    """`records` are those of this alias, and `unsaved` the ones among them that the registry has yet to learn."""

    champion: str | None
    records: list[Record]
    unsaved: list[Record]
    next_number: int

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
        for record in (record for record in self.records if record.moved):
            if not stack and record.champion:
                stack.append(record.champion)
            if record.action == "rollback" and record.candidate in stack:
                del stack[len(stack) - 1 - stack[::-1].index(str(record.candidate)) :]
            if record.candidate and stack[-1:] != [record.candidate]:
                stack.append(record.candidate)
        return stack[:-1] if stack[-1:] == [self.champion] else stack


def read(registry: Registry) -> Snapshot:
    model = registry.get()
    every = [Record.parse(text) for key, text in sorted(model.tags.items()) if key.startswith(_HISTORY)]
    records, champion = (
        [record for record in every if record.alias == registry.alias],
        registry.champion(model),
    )
    number, unsaved = max((record.number for record in every), default=0) + 1, []
    if records and records[-1].state == "pending":
        records[-1] = replace(records[-1], state="done" if champion == records[-1].candidate else "abandoned")
        unsaved.append(records[-1])
    expected = champion if not records else records[-1].candidate if records[-1].moved else records[-1].champion
    if expected != champion:
        fate = "its version was deleted" if expected and registry.version(expected) is None else "it was removed"
        reason = f"The alias {'was moved' if champion else 'is gone: ' + fate} outside churnflow."
        records.append(Record("outside", registry.alias, expected, champion, reason, who="unknown", number=number))
        unsaved.append(records[-1])
        number += 1
    return Snapshot(champion, records, unsaved, number)


def write(registry: Registry, record: Record, details: Mapping[str, Any] | None = None) -> Record:
    """Store a record and make the move that it describes, if the models are still those that were judged.

    Otherwise it is stored as an inconclusive decision, and that is returned.
    """
    client, name = registry.client, registry.name
    # Fetching files can take longer than the lock lasts.
    if record.moved and (changed := _changed_version(registry, record)):
        record = _not_applied(record, f"the files of version {changed} are not those that were judged")
    with locked(client, name) as still_held:

        def save(entry: Record) -> None:
            still_held()
            client.set_registered_model_tag(name, f"{_HISTORY}{entry.number:06d}", entry.dump())

        now = read(registry)
        for entry in now.unsaved:
            report_outside([entry])
            save(entry)
        record = replace(record, number=now.next_number)
        if now.champion != record.champion:
            why = f"it was decided against version {record.champion}, but {now.champion} is champion now"
            record = replace(_not_applied(record, why), sketch=[], champion=now.champion, champion_hash=None)
        if details is not None and record.candidate is not None:
            text = json.dumps(json_ready({**details, **asdict(record), "metrics": details.get("metrics")}))
            client.set_model_version_tag(name, record.candidate, f"{DETAILS}{record.number:06d}", text)
        if record.moved and record.candidate is not None:
            save(replace(record, state="pending"))
            still_held()
            registry.point(record.candidate)
        save(record)
    return record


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
