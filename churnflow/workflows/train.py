"""`train`: a first champion."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from churnflow.comparison import compare
from churnflow.console import note, progress
from churnflow.data.dataset import Source, classes_of
from churnflow.data.splitting import Shares, SplitRecipe, split
from churnflow.errors import ChurnflowError, InputError, listing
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
from churnflow.search.runners import train_plain
from churnflow.search.task import Task
from churnflow.settings import Document
from churnflow.students.choosing import choose
from churnflow.tracking import connect, start_run, store_errors
from churnflow.workflows import rows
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
    stated, settings = Options(**options), Config.load(config)
    registry = Registry(connect(), model, alias)
    _require_no_champion(registry)
    table = stated.read(data, target).require_labels()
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
    task = Task(classes, names, training, selection, rows.seed_for(seed, 0))
    learner = choose(rows.student_settings(settings, student), training.features, names, len(classes))
    material = task.material(learner, task.class_weights(learner, settings))
    if (
        isinstance(material.encoder, TableEncoder)
        and names
        and (unread := set(names) - {column.name for column in material.encoder.columns})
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
        annotate(folder, Card(classes=classes, split=recipe, inputs=names, student=learner.recipe), parts.lineage)
        answers = open_model(load(folder, "new model"), gate, stated.reading("champion")).answer(gate.features)
        measured = compare(gate.labels, answers, answers, positive=stated.positive, **stated.design(gate)).metrics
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
            run_id=run.id,
        )
        if not (stored := ledger.write(registry, entry)).moved:
            raise ChurnflowError(stored.reason)
    told = f"Version {version} is {model}@{alias}, with {metrics['champion_accuracy']:.2%} accuracy on the gate rows."
    following = f"When there is more data: churnflow retrain --model {model} --data FILE --target {table.target}"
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

    if config.gpus_per_trial and not torch.cuda.is_available():
        raise InputError(f"gpus_per_trial is {config.gpus_per_trial:g}, but there is no GPU.")
    return "cuda" if config.gpus_per_trial != 0 and torch.cuda.is_available() else "cpu"
