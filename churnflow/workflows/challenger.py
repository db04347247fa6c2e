"""From the end of a search to a registered challenger."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from churnflow.data.profiles import profiles_of
from churnflow.models.card import Card
from churnflow.models.export import annotate, save_served
from churnflow.models.interface import Interface
from churnflow.models.loading import load
from churnflow.models.model import Model, open_model
from churnflow.models.outputs import Reading
from churnflow.promotion.registry import CHALLENGER, Registry
from churnflow.report import figures
from churnflow.report.page import Context
from churnflow.runtime.archive import store
from churnflow.runtime.forms import Form
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.values import take
from churnflow.search.scoring import Scored
from churnflow.search.search import Search
from churnflow.tracking import Run
from churnflow.workflows.gate import BASELINE_TAG
from churnflow.workflows.preparation import Prepared


@dataclass(frozen=True)
class Pick:
    """`others` are worth showing beside the winner, by role."""

    scored: Sequence[Scored]
    winner: Scored
    others: dict[str, Scored]
    notes: list[str]


def pick(search: Search, scored: Sequence[Scored], flavor: str | None, single_model: bool) -> Pick:
    workshop, selector = search.workshop(), search.selector
    single, unbound = (
        selector.choose(scored, workshop, single_model=True),
        selector.choose(scored, workshop),
    )
    choice = single if search.single_model else unbound
    winner = choice.winner
    notes = [f"Picked {winner.trained.name}, of {len(scored)} candidates.", *filter(None, [choice.shortfall])]
    others = {"best single model": single.winner} if single.winner is not winner else {}
    if unbound.winner is not winner and not unbound.shortfall:
        others["best of several models"] = best = unbound.winner
        how = "Without --single-model" if single_model else f"With --pyfunc-only, which drops the {flavor} flavor"
        notes.append(
            f"{how}, {best.trained.name} would have {best.bad_churn:.2%} bad churn on the selection rows against "
            f"{winner.bad_churn:.2%}, at {best.accuracy:.2%} accuracy against {winner.accuracy:.2%}."
        )
    return Pick(scored, winner, others, notes)


def register(
    registry: Registry,
    run: Run,
    prepared: Prepared,
    search: Search,
    picked: Pick,
    scratch: Path,
    pyfunc_only: bool,
) -> tuple[Model, str]:
    """The model that is judged is the one loaded back from the files that get registered."""
    task, interface, old = search.task, prepared.interface, prepared.champion.loaded
    trained, folder = picked.winner.trained, scratch / "model"
    if isinstance(trained.node, Single):
        search.student.save(trained.node, interface, folder)
    else:
        save_served(trained.node, interface, folder)
    kinds = {field.partition(":")[0] for field in interface.form.fields}
    card = Card(
        classes=task.classes,
        output="logits" if kinds & {"logit", "margin"} else "probabilities" if kinds == {"probability"} else None,
        threshold=task.threshold if prepared.champion.declared else None,
        split=prepared.recipe,
        inputs=task.names,
        student=search.student.recipe,
        generation=old.card.generation + 1 if old.card else 1,
        pyfunc_only=pyfunc_only,
    )
    parts, columns = prepared.split, profiles_of(task.training.features, map(prepared.data.label_of, task.names))
    annotate(folder, card, parts.lineage + parts.inherited if trained.from_champion else parts.lineage, columns)
    candidate = open_model(load(folder, "candidate"), prepared.gate, Reading())

    save_served(picked.scored[0].trained.node, Interface(Form(), None, code=interface.code), scratch / "baseline")
    annotate(scratch / "baseline", card.model_copy(update={"output": None}), parts.lineage, columns)
    run.client.log_artifacts(run.id, str(scratch / "baseline"), "baseline")
    # A resumed run may have got this far before.
    earlier = [
        str(found.version)
        for found in run.client.search_model_versions(f"run_id = '{run.id}'")
        if found.name == registry.name and registry.content(str(found.version)) == candidate.loaded.content
    ]
    tags = {BASELINE_TAG: f"runs:/{run.id}/baseline", "churnflow.method": trained.name}
    version = earlier[0] if earlier else registry.register(folder, run, tags)
    registry.client.set_registered_model_alias(registry.name, CHALLENGER, version)
    return candidate, version


def describe(run: Run, search: Search, picked: Pick, notes: list[str]) -> Context:
    """Log the search's table and plot, and gather what the report shows of it."""
    task, selector = search.task, search.selector
    points = pd.DataFrame(
        {
            "name": item.trained.name,
            "method": item.trained.method.name,
            **item.metrics,
            "picked": item is picked.winner,
        }
        for item in picked.scored
    )
    plot = figures.trade_off(
        points,
        selector.count.of_champion[0],
        selector.policy.objective,
        "On the selection rows",
        "png",
    )
    run.log_tables({"candidates.json": points})
    run.log_bytes(plot, "accuracy_vs_churn.png")
    assert task.champion is not None
    champion = selector.count(picked.winner.trained, selector.champion.labels)
    entries = [("champion", "", champion, task.champion)]
    entries += [
        (role, item.trained.name, item, item.trained.node)
        for role, item in {"winner": picked.winner, **picked.others}.items()
    ]
    serving = pd.DataFrame(
        {
            "role": role,
            "name": name,
            "accuracy": item.accuracy,
            "bad_churn": item.bad_churn,
            **serving_cost(node, task.selection.features),
        }
        for role, name, item, node in entries
    )
    return Context(notes=[*notes, *picked.notes], trade_off=plot, serving=serving)


def details(prepared: Prepared, picked: Pick, context: Context) -> dict[str, Any]:
    assert context.serving is not None
    winner = picked.winner.trained
    return {
        "winner": {"name": winner.name, "method": winner.method.name, "params": winner.params},
        "left_out": prepared.split.left_out,
        "split": prepared.split.sizes,
        "serving": context.serving.to_dict("records"),
    }


def serving_cost(node: Node, features: Any) -> dict[str, float]:
    row, seconds = take(features, slice(1)), []
    for _ in range(3):
        began = time.perf_counter()
        node.answer(row)
        seconds.append(time.perf_counter() - began)
    return {
        "models": len(node.members),
        "megabytes": len(store(node)) / 1e6,
        "milliseconds": 1000 * min(seconds),
    }
