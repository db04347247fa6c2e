"""`stabilize`: remove the needless flips from a registered version, and judge the result."""

from pathlib import Path
from tempfile import TemporaryDirectory

from churnflow.errors import InputError
from churnflow.promotion.readiness import require_signature, require_usable
from churnflow.promotion.registry import Registry
from churnflow.search.stages import Final
from churnflow.tracking import start_run
from churnflow.workflows import stabilizing
from churnflow.workflows.challenger import judge_challenger, log_baseline, register
from churnflow.workflows.champion import current_champion, load_version
from churnflow.workflows.preparation import prepare
from churnflow.workflows.request import Request
from churnflow.workflows.results import RetrainResult
from churnflow.workflows.summary import summarise


def stabilize(registry: Registry, candidate: str | int, request: Request, *, promote: bool) -> RetrainResult:
    champion, given = current_champion(registry), registry.resolve(candidate)
    if given == champion.version:
        raise InputError(f"Version {given} is already {registry.name}@{registry.alias}.")
    new = load_version(registry, given, "candidate")
    require_usable(registry)
    prepared = prepare(champion.loaded, request, threshold=champion.threshold, candidate=new)
    require_signature(prepared.interface)
    selection = stabilizing.stabilize(prepared, request)

    with TemporaryDirectory() as scratch:
        challenger = stabilizing.export_stabilized(prepared, selection, request, Path(scratch, "model"))
        summary = summarise(prepared, selection, request, challenger, [f"The baseline is version {given}."])
        with start_run(registry.client, f"stabilize {registry.name}") as run:
            is_unchanged = selection.students.baseline.name == stabilizing.AS_IT_IS
            plain = Final(node=selection.students.baseline.node)
            baseline = registry.uri(given) if is_unchanged else log_baseline(run, prepared, plain, challenger)
            version = register(run, champion, challenger, baseline)
            return judge_challenger(run, champion, prepared, request, challenger, version, summary, promote=promote)
