"""`retrain`: the main job."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from churnflow.console import note
from churnflow.data.dataset import Source
from churnflow.errors import InputError
from churnflow.evaluator.options import Options
from churnflow.methods import Trained
from churnflow.models.loading import load
from churnflow.promotion import ledger
from churnflow.promotion.policy import Policy
from churnflow.promotion.registry import Registry
from churnflow.promotion.rules import Rule
from churnflow.search.cluster import ray_session
from churnflow.search.cohorts import Outcome, Plan
from churnflow.search.config import Config
from churnflow.search.journal import Journal, interrupted_run
from churnflow.search.runners import OnRay
from churnflow.search.scoring import Scored
from churnflow.search.search import Search
from churnflow.search.space import spaces
from churnflow.settings import Document
from churnflow.students import Student
from churnflow.students.choosing import choose
from churnflow.tracking import connect, start_run, store_errors
from churnflow.workflows import advice, challenger, resuming, rows
from churnflow.workflows.copies import Copies
from churnflow.workflows.gate import Gate
from churnflow.workflows.preparation import Prepared, Sources, prepare
from churnflow.workflows.result import Result


@store_errors()
def retrain(
    model: str,
    data: Source,
    target: Any = None,
    *,
    holdout: Source | None = None,
    holdout_since: str | None = None,
    unlabelled: Source | None = None,
    student: str | None = None,
    method: str | Sequence[str] | None = None,
    config: Config | Document | None = None,
    policy: Policy | Document | None = None,
    max_bad_churn: float | str | None = None,
    single_model: bool = False,
    pyfunc_only: bool = False,
    seed: int = 0,
    ray_address: str | None = None,
    resume: bool = False,
    promote: bool = False,
    alias: str = "champion",
    report: str | Path | None = None,
    summary: str | Path | None = None,
    **options: Any,
) -> Result:
    """Train students against the champion, register the best as challenger, and judge it.

    The arguments are those of `churnflow retrain`, which docs/settings.md lists.
    """
    began, settings, stated = time.time(), Config.load(config), Options.of("retrain", options)
    copies = Copies.checked(report, summary, data, holdout, unlabelled, config, policy, options.get("shares"))
    budget = _share(max_bad_churn)
    rules, methods = _within(Policy.load(policy), budget), spaces(settings, method)
    registry = Registry(connect(), model, alias)
    version = registry.require_champion("Make one with `churnflow train`, or restore it with `churnflow rollback`.")
    state = ledger.read(registry)
    ledger.report_outside(state.unsaved)

    given, old = Sources(data, target, holdout, holdout_since, unlabelled), load(registry.uri(version), "champion")
    prepared = prepare(
        old, given, stated, settings, seed=seed, pyfunc_only=pyfunc_only, stored_threshold=state.threshold
    )
    learner = _student(prepared, rows.student_settings(settings, student))
    one_model = single_model or prepared.interface.flavor not in (None, "sklearn")
    search = Search(prepared.task, learner, methods, settings, prepared.selector(rules, settings, budget), one_model)
    facts = resuming.facts(search, prepared, version, alias=alias, single_model=single_model, pyfunc_only=pyfunc_only)
    earlier = interrupted_run(registry.client, model, facts) if resume else None

    with start_run(registry.client, f"retrain {model}", earlier) as run, TemporaryDirectory() as scratch:
        journal = Journal(run, model, facts)
        with ray_session(ray_address):
            scored = _search(search, journal, OnRay(settings, settings.time_budget and began + settings.time_budget))
        picked = challenger.pick(search, scored, prepared.interface.flavor, single_model)
        _log(journal, [*scored[: len(search.students)], picked.winner, *picked.others.values()])
        candidate, new_version = challenger.register(
            registry, run, prepared, search, picked, Path(scratch), pyfunc_only
        )
        context = challenger.describe(run, search, picked, prepared.notes)
        again = {"data": advice.file_name(data if holdout is None else holdout), "target": prepared.data.target}
        gate = Gate(
            registry=registry,
            champion=prepared.champion,
            champion_version=version,
            rows=prepared.gate,
            options=prepared.options,
            policy=rules,
            pyfunc_only=pyfunc_only,
            copies=copies,
            again=again
            | {"policy": advice.policy_option(policy, rules)}
            | advice.stated_options(stated.without_none()),
        )
        known = prepared.gate_answers(baseline=scored[0].trained.node)
        result = gate.meet(run, candidate, new_version, known, context, move=promote)
        journal.close()
    return replace(result, details=challenger.details(prepared, picked, context))


def _share(value: float | str | None) -> float | None:
    if value is None:
        return None
    try:
        share = float(str(value).removesuffix("%")) / (100 if str(value).endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share < 1:
        raise InputError(f"--max-bad-churn takes a share of rows, such as 1% or 0.01, got {value!r}.")
    return share


def _within(policy: Policy, budget: float | None) -> Policy:
    if budget is None:
        return policy
    rule = Rule(metric="bad_churn", at_most=budget, reads="estimate", name="Within the budget of bad churn")
    return policy.model_copy(update={"rules": (*policy.rules, rule)})


def _student(prepared: Prepared, asked: dict[str, Any]) -> Student:
    task, flavor = prepared.task, prepared.interface.flavor
    student = choose(asked, task.training.features, task.names, len(task.classes), prepared.champion)
    if flavor and flavor not in student.flavors:
        raise InputError(
            f"The champion has the {flavor} flavor, which the student {student.name!r} cannot keep. "
            "If production loads it only through pyfunc or `mlflow models serve`, pass --pyfunc-only."
        )
    return student


def _search(search: Search, journal: Journal, runner: OnRay) -> list[Scored]:
    def heard(plan: Plan, outcome: Outcome, trained: Trained | None) -> None:
        journal.keep(plan.name, outcome)
        if trained is None:
            note(f"Left out {plan.name}: {outcome.problem}")
            journal.log(plan.name, {"method": plan.method.name, **dict(plan.method)}, {}, outcome.problem)
        elif search.selector.champion.probabilities is not None or plan.expert:
            # Where the champion gives only labels, figures wait until its threshold has been found.
            _log(
                journal,
                [search.selector.count(trained, search.memo[trained.node].labels)],
                "expert" if plan.expert else None,
            )

    search.known, search.on_outcome = journal.outcomes(), heard
    journal.run.log(
        params={
            f"student.{key}": value
            for key, value in search.student.recipe.items()
            if key not in ("pickled", "config", "kept")
        }
    )
    return search.selector.score_all(search.run(runner), search.workshop())


def _log(journal: Journal, scored: Sequence[Scored], method: str | None = None) -> None:
    for item in scored:
        journal.log(
            item.trained.name,
            {"method": method or item.trained.method.name, **item.trained.params},
            item.metrics,
        )
