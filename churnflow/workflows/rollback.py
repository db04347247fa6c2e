"""`rollback`: give the alias back to the champion before this one."""

from churnflow.errors import InputError
from churnflow.models.loading import load
from churnflow.promotion import ledger
from churnflow.promotion.records import Record
from churnflow.promotion.registry import Registry
from churnflow.tracking import start_run
from churnflow.workflows.results import RollbackResult


def rollback(registry: Registry, to: str | int | None, reason: str | None) -> RollbackResult:
    model, alias = registry.name, registry.alias
    state = ledger.read(registry)
    ledger.report_outside(state.unsaved)
    earlier = state.earlier_champions
    if state.champion is None and earlier and registry.version(earlier[-1]) is None:
        # The champion itself was deleted, so the one before it is what is wanted.
        earlier.pop()
    if not earlier:
        raise InputError(f"The history of {model}@{alias} has no earlier champion to go back to.")
    version = earlier[-1] if to is None else str(to)
    others = f"Earlier champions, for --to: {', '.join(dict.fromkeys(reversed(earlier)))}."
    if version not in earlier:
        raise InputError(f"Version {version} is not an earlier champion. {others}")
    if registry.version(version) is None:
        raise InputError(f"Version {version}, the earlier champion, was deleted outside churnflow. {others}")
    try:
        content = load(registry.uri(version), "earlier champion").content
    except InputError as error:
        raise InputError(f"{error} {others}") from error
    if state.hash_of(version) not in (None, content):
        raise InputError(
            f"The files of version {version} have changed since it was champion. Judge it with `promote`. {others}"
        )
    entry = Record("rollback", alias, state.champion, version, reason or "Rolled back.", candidate_hash=content)
    with start_run(registry.client, f"rollback {model}") as run:
        ledger.move(registry, entry, run)
    return RollbackResult(
        champion_version=int(version),
        previous_version=int(state.champion) if state.champion else None,
        notes=[f"Version {version} is {model}@{alias} again."],
    )
