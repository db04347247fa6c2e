"""The history of the production alias, and the only code that moves it.

A move is written as pending, made, and then marked done. Whoever finds a pending move reads the alias
to learn whether it happened, so a kill at any point leaves a history that agrees with the alias.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from churnflow.console import note
from churnflow.promotion.lock import locked
from churnflow.promotion.records import Record, overlap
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

    def attempt(self, candidate: str, sketch: list[str]) -> int:
        """This candidate's place among those tried against the champion on these rows."""
        rivals = [
            record.candidate
            for record in self.records
            if record.champion == self.champion and overlap(record.sketch, sketch)
        ]
        return list(dict.fromkeys([*rivals, candidate])).index(candidate) + 1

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
    """Store a record and make the move that it describes, unless the champion is no longer `record.champion`.

    One that comes too late is stored as an inconclusive decision, and that is returned.
    """
    client, name = registry.client, registry.name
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
            reason = (
                f"Not applied: it was decided against version {record.champion}, but {now.champion} is champion now."
            )
            record = replace(
                record, action="decision", verdict="inconclusive", reason=reason, sketch=[], champion=now.champion
            )
        if details is not None and record.candidate is not None:
            text = json.dumps(json_ready({**details, **asdict(record), "metrics": details.get("metrics")}))
            client.set_model_version_tag(name, record.candidate, f"{DETAILS}{record.number:06d}", text)
        if record.moved and record.candidate is not None:
            save(replace(record, state="pending"))
            still_held()
            registry.point(record.candidate)
        save(record)
    return record


def report_outside(records: Sequence[Record]) -> None:
    for record in records:
        if record.action == "outside":
            note(
                f"Warning: {record.reason} It was on version {record.champion}, and is now on "
                f"{record.candidate or 'none'}."
            )
