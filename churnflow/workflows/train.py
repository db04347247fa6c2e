"""`train`: a first champion."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from churnflow.console import note, progress
from churnflow.data.columns import kind_of
from churnflow.data.dataset import Source, classes_of
from churnflow.data.profiles import profiles_of
from churnflow.data.splitting import Shares, SplitRecipe, split
from churnflow.errors import ChurnflowError, InputError, listing
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.models.card import Card
from churnflow.models.export import annotate
from churnflow.models.interface import first_interface
from churnflow.models.loading import load
from churnflow.models.model import open_model
from churnflow.promotion import ledger
from churnflow.promotion.records import Record
from churnflow.promotion.registry import Registry
from churnflow.runtime.encoders import TableEncoder, TextEncoder
from churnflow.search.cohorts import Place
from churnflow.search.config import Config
from churnflow.search.devices import fall_back, gpu_problem
from churnflow.search.runners import train_plain
from churnflow.search.task import Task
from churnflow.settings import Document
from churnflow.students.choosing import choose
from churnflow.tracking import connect, start_run, store_errors
from churnflow.workflows import advice, rows
from churnflow.workflows.result import Result


@store_errors()
def train(
    model: str,
    data: Source,
    target: Any = None,
    *,
    student: str | None = None,
    config: Config | Document | None = None,
    seed: int = 0,
    alias: str = "champion",
    **options: Any,
) -> Result:
    """Train on the training rows, stop early on the selection rows, and register the model as champion."""
    stated, settings = Options.of("train", options), Config.load(config)
    registry = Registry(connect(), model, alias)
    _require_no_champion(registry)
    table = stated.read(data, target).require_labels()
    checked = rows.check_labels(table, stated)
    classes, names = classes_of(table.labels), rows.usable_features(table, settings)
    labels = rows.class_numbers(table, classes)
    rows.require_two_classes(table, labels)
    recipe = SplitRecipe(
        features=names,
        id=stated.id,
        group=stated.group,
        time=stated.time,
        shares=settings.split or Shares(),
    )
    parts = split(table, recipe)
    rows.require_two_classes(table, labels[parts.training])
    training, selection = (rows.part(table, part, labels, settings) for part in (parts.training, parts.selection))
    task = Task(classes, names, training, selection, rows.seed_for(seed, 0), privacy=stated.privacy)
    learner = choose(rows.student_settings(settings, student), training.features, names, len(classes))
    material = task.material(learner, task.class_weights(learner, settings))
    if (
        isinstance(material.encoder, TableEncoder)
        and names
        and (unread := [name for name in names if kind_of(table.column(name)) == "text"])
    ):
        note(f"The student {learner.name!r} does not read free text, such as {listing(sorted(unread))}.")
    note(f"Split {recipe}: {parts}.")
    with start_run(registry.client, f"train {model}") as run, TemporaryDirectory() as scratch:
        with progress(f"Training {learner.name}", 1) as update:
            device = _device(settings) if learner.uses_gpu else "cpu"
            node = train_plain(
                material,
                Place(device, lambda done, state: update(done), None, lambda key: material, os.cpu_count() or 1),
            )
        folder, gate = Path(scratch, "model"), table.take(parts.gate)
        learner.save(
            node, first_interface(table.features, names, classes, isinstance(node.encoder, TextEncoder)), folder
        )
        card = Card(classes=classes, split=recipe, inputs=names, student=learner.recipe)
        annotate(folder, card, parts.lineage, profiles_of(training.features, names))
        saved = load(folder, "new model")
        answers = open_model(saved, gate, stated.reading("champion")).score(gate)
        measured = judge(gate, {"champion": answers, "candidate": answers}, checked).metrics
        metrics = {name: value for name, value in measured.items() if name.startswith("champion_") or name == "rows"}
        run.log(metrics, {f"student.{key}": value for key, value in learner.recipe.items()})
        version = registry.register(folder, run, {})
        entry = Record(
            "first",
            alias,
            None,
            version,
            "The first champion, by `train`.",
            data_hash=table.digest,
            candidate_hash=saved.content,
            run_id=run.id,
        )
        if not (stored := ledger.write(registry, entry)).moved:
            raise ChurnflowError(stored.reason)
    told = f"Version {version} is {model}@{alias}, with {metrics['champion_accuracy']:.2%} accuracy on the gate rows."
    again = {"data": "FILE", "target": table.target, **advice.stated_options(stated)}
    following = f"When there is more data: {advice.command('retrain', registry, **again)}"
    return Result(metrics, run_id=run.id, champion_version=int(version), notes=[told, following])


def _require_no_champion(registry: Registry) -> None:
    state = ledger.read(registry) if registry.find() else None
    if state and state.champion:
        raise InputError(
            f"Version {state.champion} is already {registry.name}@{registry.alias}. Use `churnflow retrain`."
        )
    if state and any(registry.version(version) for version in state.earlier_champions):
        raise InputError(f"{registry.name}@{registry.alias} has lost its alias. Restore it with `churnflow rollback`.")


def _device(config: Config) -> str:
    import torch

    if config.gpus_per_trial == 0 or not (config.gpus_per_trial or torch.cuda.device_count()):
        return "cpu"
    if problem := gpu_problem():
        fall_back(problem, config.gpus_per_trial)
    return "cpu" if problem else "cuda"
