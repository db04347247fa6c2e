"""`history`: who was champion when, and why."""

from dataclasses import asdict

from churnflow.promotion import ledger
from churnflow.promotion.registry import Registry
from churnflow.workflows.results import HistoryResult


def history(registry: Registry) -> HistoryResult:
    model, alias = registry.name, registry.alias
    state = ledger.read(registry)
    versions = {version for record in state.records for version in (record.champion, record.candidate) if version}
    deleted = sorted((version for version in versions if registry.version(version) is None), key=int)
    entries = [
        {name: value for name, value in asdict(record).items() if name != "sketch"} | {"moved": record.moved}
        for record in state.records
    ]
    for entry in entries:
        entry |= {role: entry[role] and int(entry[role]) for role in ("champion", "candidate")}
    notes = [f"Version {version} was deleted outside churnflow." for version in deleted]
    if not state.history.is_whole:
        notes.append("Some of these decisions' runs are gone or closed to you, so only essentials are shown for them.")
    notes.append(
        f"Version {state.champion} is {model}@{alias}." if state.champion else f"No version is {model}@{alias}."
    )
    champion = int(state.champion) if state.champion else None
    return HistoryResult(champion_version=champion, history=entries, deleted=list(map(int, deleted)), notes=notes)
