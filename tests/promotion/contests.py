"""Promoters that race, or die at a chosen registry write. The benchmark runs the same code for longer."""

import multiprocessing
import os
import signal
from pathlib import Path

import mlflow
from mlflow.models import infer_signature
from sklearn.linear_model import LogisticRegression

import churnflow
from churnflow.promotion import ledger, lock
from tests.helpers import numbers, register
from tests.promotion import unity_catalog  # noqa: F401 (its scheme must be known in each process)

WRITES = (
    "set_registered_model_tag", "delete_registered_model_tag", "set_model_version_tag", "set_registered_model_alias",
    "log_artifact",
)  # fmt: skip
ROWS = numbers(2000, seed=1)


def weak_and_strong(name, strong):
    """Version 1 is a weak champion, and `strong` better versions follow."""
    table = numbers(500)
    features = table[["p", "q", "r"]]
    signed = {"signature": infer_signature(features, table.y.to_numpy())}
    register(name, mlflow.sklearn, LogisticRegression().fit(features.assign(r=0), table.y), "champion", **signed)
    for _ in range(strong):
        register(name, mlflow.sklearn, LogisticRegression().fit(features, table.y), **signed)


def race(name, rounds):
    """Per round, the versions whose promoter was told that it won, and the champion afterwards."""
    context = multiprocessing.get_context("spawn")
    barrier, start, results = context.Barrier(2), context.Barrier(3), context.Queue()
    racers = [
        context.Process(target=_race, args=(name, version, start, barrier, results, rounds)) for version in (2, 3)
    ]
    for racer in racers:
        racer.start()
    try:
        for _ in range(rounds):
            start.wait(180)
            winners = [version for version, won in (results.get(timeout=120) for _ in racers) if won]
            yield winners, churnflow.history(name).champion_version
            churnflow.rollback(name)
    finally:
        for racer in racers:
            racer.kill()
            racer.join()


def _race(name, version, start, barrier, results, rounds):
    write = ledger.write

    def together(*arguments):
        # Both have judged against the same champion before either writes.
        barrier.wait(120)
        return write(*arguments)

    ledger.write = together
    for _ in range(rounds):
        start.wait(180)
        results.put((version, churnflow.promote(name, ROWS, "y", candidate=version, force="a race").promoted))


def _die(action, name, moment, folder):
    os.chdir(folder)
    passed = iter(range(1000))

    def deadly(write):
        def call(*arguments, **options):
            result = write(*arguments, **options)
            if next(passed) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    for method in WRITES:
        setattr(mlflow.MlflowClient, method, deadly(getattr(mlflow.MlflowClient, method)))
    churnflow.rollback(name) if action == "rollback" else churnflow.promote(
        name, ROWS, "y", candidate=2, force="a kill"
    )


def kills(action, name):
    """Kill the action after its first registry write, then its second, and so on. Yields what each left behind."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["churnflow.workflows.promote", "churnflow.workflows.rollback", __name__])
    for moment in range(100):
        if (churnflow.history(name).champion_version == 1) == (action == "rollback"):
            churnflow.promote(
                name, ROWS, "y", candidate=2, force="setting up"
            ) if action == "rollback" else churnflow.rollback(name)
        victim = context.Process(target=_in_store, args=(dict(os.environ), action, name, moment, Path.cwd()))
        victim.start()
        victim.join(120)
        if victim.exitcode != -signal.SIGKILL:
            assert victim.exitcode == 0
            return
        yield churnflow.history(name)


def _in_store(environment, *arguments):
    os.environ.clear()
    os.environ.update(environment)
    mlflow.set_tracking_uri(environment["MLFLOW_TRACKING_URI"])
    _die(*arguments)


def claims(name):
    return [key for key in mlflow.MlflowClient().get_registered_model(name).tags if key.startswith(lock.CLAIM)]


def is_sound(name, history):
    """The champion loads, and is where the history's last move left it."""
    moves = [entry for entry in history["history"] if entry["moved"]]
    answers = mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(ROWS[["p", "q", "r"]])
    expected = moves[-1]["candidate"] if moves else 1
    return (
        len(answers) == len(ROWS)
        and history.champion_version == expected
        and all(entry["action"] != "outside" for entry in moves)
    )
