"""`train`: a first champion."""

from pathlib import Path
from tempfile import TemporaryDirectory

from churnflow.console import note
from churnflow.data.columns import kind_of
from churnflow.data.profiles import profiles_of
from churnflow.data.splitting import split
from churnflow.errors import InputError, listing
from churnflow.evaluator.judging import judge
from churnflow.models.annotating import annotate
from churnflow.models.card import Card
from churnflow.models.interface import first_interface
from churnflow.promotion import ledger
from churnflow.promotion.readiness import require_usable
from churnflow.promotion.records import Record
from churnflow.promotion.registry import Registry
from churnflow.runtime.encoders import RawEncoder, TableEncoder, TextEncoder
from churnflow.search.planning import class_weights
from churnflow.search.runners import InProcess
from churnflow.search.stages import train_plain
from churnflow.students.naming import stored_recipe, student_params
from churnflow.students.task import Task
from churnflow.students.training_set import TrainingSet
from churnflow.tracking import start_run
from churnflow.workflows import advice, rows
from churnflow.workflows.exporting import reopened, rows_to_check
from churnflow.workflows.request import Request
from churnflow.workflows.results import TrainResult


def train(registry: Registry, request: Request) -> TrainResult:
    _require_no_champion(registry)
    first, config = rows.without_champion(request), request.config
    data, names, classes, student = first.data, first.names, first.classes, first.student
    recipe = rows.split_recipe(None, names, request.options, config)
    parts = split(data, recipe)
    rows.require_two_classes(data, first.rows.labels[parts.training])
    task = Task(
        classes=classes,
        names=names,
        training=first.rows.take(parts.training),
        selection=first.rows.take(parts.selection),
        seed=rows.seed_for(request.seed, 0),
        privacy=request.options.privacy,
    )
    training_set = TrainingSet.of(task, student, class_weights(task, student, config))
    if isinstance(training_set.encoder, TableEncoder) and (
        text := [n for n in names if kind_of(data.column(n)) == "text"]
    ):
        note(f"The student {student.name!r} does not read free text, such as {listing(sorted(text))}.")
    note(f"Split {recipe}: {parts}.")
    require_usable(registry)

    with start_run(registry.client, f"train {registry.name}") as run, TemporaryDirectory() as scratch:
        node, folder = train_plain(training_set, InProcess(config)), Path(scratch, "model")
        reads_strings = isinstance(node.encoder, TextEncoder | RawEncoder)
        student.save(node, first_interface(data.features, names, classes, reads_strings), folder)
        card = Card(classes=classes, split=recipe, inputs=names, student=stored_recipe(student))
        annotate(folder, card, parts.lineage, profiles_of(task.training.x, names), {})
        checked, gate = rows_to_check(parts.selection, data), data.take(parts.gate)
        model = reopened(folder, data, checked, task.predict(node, first.rows.take(checked).x))
        measured = judge(gate, dict.fromkeys(("champion", "candidate"), model.score(gate)), first.options).metrics
        metrics = {name: value for name, value in measured.items() if name.startswith("champion_") or name == "rows"}
        run.log_datasets(data.origins, "training")
        run.log(metrics, student_params(student))
        version = registry.register(folder, run, {})
        entry = Record(
            action="first",
            alias=registry.alias,
            champion=None,
            candidate=version,
            reason="The first champion, by `train`.",
            data_hash=data.digest,
            candidate_hash=model.loaded.content,
        )
        ledger.move(registry, entry, run)
    again = {"data": "FILE", "target": data.target, **advice.stated_options(request.options)}
    accuracy = metrics["champion_accuracy"]
    notes = [
        f"Version {version} is {registry.name}@{registry.alias}, with {accuracy:.2%} accuracy on the gate rows.",
        f"When there is more data: {advice.command('retrain', registry, **again)}",
    ]
    return TrainResult(champion_version=int(version), metrics=metrics, run_id=run.id, notes=notes)


def _require_no_champion(registry: Registry) -> None:
    state = ledger.read(registry) if registry.find() else None
    if state and state.champion:
        raise InputError(
            f"Version {state.champion} is already {registry.name}@{registry.alias}. Use `churnflow retrain`."
        )
    if state and any(registry.version(version) for version in state.earlier_champions):
        raise InputError(f"{registry.name}@{registry.alias} has lost its alias. Restore it with `churnflow rollback`.")
