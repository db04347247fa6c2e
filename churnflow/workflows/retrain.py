"""`retrain`: the main job, stage by stage."""

from pathlib import Path
from tempfile import TemporaryDirectory

from churnflow.promotion.readiness import require_signature, require_usable
from churnflow.promotion.registry import Registry
from churnflow.search.cluster import ray_session
from churnflow.search.runners import OnRay
from churnflow.search.stages import build_candidates, fit_ensemble, refit, select, train_further, train_students
from churnflow.workflows.challenger import judge_challenger, log_baseline, register
from churnflow.workflows.champion import current_champion
from churnflow.workflows.exporting import export_winner
from churnflow.workflows.planning import plan
from churnflow.workflows.preparation import prepare
from churnflow.workflows.request import Request
from churnflow.workflows.results import RetrainResult
from churnflow.workflows.resuming import journalled
from churnflow.workflows.summary import summarise


def retrain(registry: Registry, request: Request, *, resume: bool, promote: bool) -> RetrainResult:
    champion = current_champion(registry)
    require_usable(registry)
    prepared = prepare(champion.loaded, request, threshold=champion.threshold)
    require_signature(prepared.interface)
    search, notes = plan(prepared, request)

    with journalled(champion, prepared, search, request, resume=resume) as journal, TemporaryDirectory() as scratch:
        runner, run = journal.runner(OnRay(request.config, request.deadline)), journal.run
        with ray_session(request.ray_address):
            students = train_students(search, runner)
            students = train_further(search, students, runner)
            ensemble = fit_ensemble(students, search.selector)
            candidates = build_candidates(students, ensemble, search.selector)
            selection = select(candidates, students, ensemble, search.selector)
            selection, winner, baseline = refit(search, selection, runner)
        journal.finish(selection)

        challenger = export_winner(
            prepared, selection, winner, baseline, search.student, request, Path(scratch, "model")
        )
        version = register(run, champion, challenger, log_baseline(run, prepared, baseline, challenger))
        summary = summarise(prepared, selection, request, challenger, notes)
        return judge_challenger(run, champion, prepared, request, challenger, version, summary, promote=promote)
