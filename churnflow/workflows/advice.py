"""What to do after a verdict, with commands that can be pasted."""

import json
import shlex
from collections.abc import Mapping
from os import PathLike
from typing import Any

from churnflow.comparison.metrics import SERVING_METRICS
from churnflow.data.locations import without_secrets
from churnflow.evaluator.options import Options
from churnflow.promotion.decision import Decision, Finding
from churnflow.promotion.policy import Policy
from churnflow.promotion.registry import Registry

_WITH_COMMAS = "classes", "candidate_classes", "cutoffs"
_CHURN = "churn", "losses", "negative_to_positive", "positive_to_negative", "trust_compatibility", "flip_rate"


def command(name: str, registry: Registry, **options: Any) -> str:
    """Options that are None or False are left out."""
    words = ["churnflow", name]
    alias = None if registry.alias == "champion" else registry.alias
    for key, given in {"model": registry.name, "alias": alias, **options}.items():
        flag = f"--{key.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                text = json.dumps(value) if isinstance(value, Mapping) else str(value)
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def file_name(source: Any) -> str:
    return without_secrets(source) if isinstance(source, str | PathLike) else "FILE"


def stated_options(options: Options) -> dict[str, Any]:
    """As `command` takes them."""
    stated = options.model_dump(exclude_defaults=True)
    stated |= {name: ",".join(map(str, stated[name])) for name in _WITH_COMMAS if name in stated}
    stated |= {"positive": str(options.positive)} if options.positive is not None else {}
    stated |= {"shares": {str(name): share for name, share in options.shares.items()}} if options.shares else {}
    lists = {"slice": list(stated.pop("slices", ())), "accept": list(options.accept)}
    return stated | lists | {"no_rows": not stated.pop("log_rows", True), "log_rows": None}


def policy_option(given: Any, applied: Policy) -> Any:
    """The file that the user named, if it holds all the rules that applied, and otherwise those rules."""
    if isinstance(given, str | PathLike) and Policy.load(given) == applied:
        return str(given)
    return applied.model_dump(mode="json", exclude_defaults=True) or None


def after_move(registry: Registry, old: str, new: str, *, forced: bool) -> str:
    where = f"{registry.name}@{registry.alias}"
    text = f"Version {new} is now {where}{', by force' if forced else ''}."
    if getattr(registry.version(old), "current_stage", None) == "Production":
        text += f" Stages are left alone, so production must load models:/{where} to get it."
    return f"{text} To undo that: {command('rollback', registry)}"


def after_verdict(registry: Registry, decision: Decision, again: Mapping[str, Any]) -> str:
    """`again` are the options with which `promote` repeats this judging."""
    stays = f"The alias {registry.alias!r} has not moved."
    if decision.verdict == "promote":
        return f"{stays} To move it: {command('promote', registry, **again)}"
    remedies = dict.fromkeys(map(_remedy, decision.obstacles)) or ["Give the policy a rule that applies here."]
    if list(remedies) == [_MORE_ROWS]:
        return f"{stays} {_MORE_ROWS} Then: {command('promote', registry, **{**again, 'data': 'FILE'})}"
    return " ".join([stays, *remedies])


_MORE_ROWS = "Label more rows that neither model has seen."


def _remedy(finding: Finding) -> str:
    if finding.rule == "Drop-in":
        return "Mend what makes it no drop-in, or once its callers are ready, set `drop_in: false` in the policy."
    if finding.rule == "Baseline":
        return "Restore the baseline's files, or retrain. --force REASON promotes without them."
    if finding.rule == "Refit":
        return "Judge it on rows that are newer than its table, or retrain with --no-refit."
    if finding.rule == "Golden cases":
        return "Look at the broken golden cases. If their labels hold, add rows like them, and retrain with --golden."
    if finding.metric is None:
        return "Judge the candidate again, as things are now."
    if finding.value is None:
        return f"More rows of this kind will not help: give {finding.metric} what it needs, or change its rule."
    if finding.result == "unsettled":
        return _MORE_ROWS
    if finding.metric.removesuffix("_ratio").endswith(_CHURN):
        return "It changes too many answers: retrain with --max-bad-churn, or with a lower `gain_share`."
    if finding.metric in SERVING_METRICS:
        return "It costs too much to serve: retrain with --single-model, or with a lower `max_models`."
    if finding.metric.removesuffix("_ratio").endswith(("score_shift", "correlation", "stability_index")):
        return "It moves scores too far: retrain with a `tolerance`, or with a lower `gain_share`."
    if finding.per:
        part = finding.per.removesuffix("_at_cutoff")
        return f"It loses on one {part}: add rows of that one, or give them more weight in training."
    return "It is not good enough on these rows: keep the champion, or retrain with newer rows or another --student."
