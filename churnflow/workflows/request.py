"""What the user asked of a search, checked and in its final form."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from churnflow.errors import InputError
from churnflow.evaluator.options import Options
from churnflow.promotion.policy import Policy
from churnflow.promotion.rules import Rule
from churnflow.search.config import Config
from churnflow.search.space import Space, spaces
from churnflow.students.choosing import StudentRequest
from churnflow.workflows.report_files import ReportFiles
from churnflow.workflows.sources import Sources


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `retrain` and its relatives.

    Attributes:
        policy: The user's, with a rule for any `max_bad_churn`.
        policy_source: The policy as it was given, for suggesting the next command.
        refit: The winner is trained again on every row.
        keep_flavor: The challenger must have the champion's native flavor.
        pyfunc_only: The user has said that production uses nothing but pyfunc.
        callers_known: The champion is a saved model, whose callers send its columns and no others.
        deadline: When the time budget runs out.
    """

    sources: Sources
    options: Options
    config: Config
    student: StudentRequest
    spaces: Sequence[Space]
    policy: Policy
    policy_source: Any
    max_bad_churn: float | None
    single_model: bool
    refit: bool
    keep_flavor: bool
    pyfunc_only: bool
    callers_known: bool = True
    seed: int
    ray_address: str | None
    deadline: float | None
    report_files: ReportFiles

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From all the arguments of a public function. Those that it does not have get their defaults."""
        get, began = arguments.get, time.time()
        config, budget, sources = Config.load(get("config")), _fraction(get("max_bad_churn")), Sources.among(arguments)
        has_weights = bool(config.training_weights) or config.class_weights is not None
        inputs = *vars(sources).values(), get("config"), get("policy"), get("shares")
        if (seed := get("seed", 0)) < 0:
            raise InputError(f"The seed cannot be negative, got {seed}.")
        return cls(
            sources=sources,
            options=Options.among(arguments),
            config=config,
            student=StudentRequest.of(get("student"), config.student, has_weights),
            spaces=spaces(config, get("method")),
            policy=_within(Policy.load(get("policy")), budget),
            policy_source=get("policy"),
            max_bad_churn=budget,
            single_model=bool(get("single_model")),
            refit=bool(get("refit")) and not sources.has_holdout,
            keep_flavor=not get("pyfunc_only"),
            pyfunc_only=bool(get("pyfunc_only")),
            seed=seed,
            ray_address=get("ray_address"),
            deadline=config.time_budget and began + config.time_budget,
            report_files=ReportFiles.checked(get("report"), get("summary"), *inputs),
        )


def _fraction(value: float | str | None) -> float | None:
    if value is None:
        return None
    try:
        fraction = float(str(value).removesuffix("%")) / (100 if str(value).endswith("%") else 1)
    except ValueError:
        fraction = -1
    if not 0 <= fraction < 1:
        raise InputError(f"--max-bad-churn takes a share of rows, such as 1% or 0.01, got {value!r}.")
    return fraction


def _within(policy: Policy, budget: float | None) -> Policy:
    if budget is None:
        return policy
    rule = Rule(metric="bad_churn", at_most=budget, reads="estimate", name="Within the budget of bad churn")
    return policy.model_copy(update={"rules": (*policy.rules, rule)})
