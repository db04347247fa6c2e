"""Running jobs as Ray Tune trials. Results and restart points travel through Tune's storage path."""

import gc
import io
import logging
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import cloudpickle
import ray
from ray import tune
from threadpoolctl import threadpool_limits

from churnflow.environment import environment
from churnflow.errors import Failure, InputError
from churnflow.runtime.scorers import DEVICE
from churnflow.search.cluster import use_real_home
from churnflow.search.cohorts import WorkerContext
from churnflow.search.config import Config
from churnflow.search.devices import fall_back, gpu_problem, is_built_for_the_gpus_here

_FILE = "state.pkl"
_PROGRESS_SECONDS = 1.0
_RESTARTS = 3


class Job(Protocol):
    @property
    def size(self) -> int:
        """How much it counts for in the progress bar."""

    def run(self, worker: WorkerContext) -> Any: ...


@dataclass(frozen=True)
class Capacity:
    """`slots` trials can run at once, each with these resources and this much memory."""

    slots: int
    cpus: float
    gpus: float
    memory: float


def is_one_cpu_machine() -> bool:
    return sum(node["Alive"] for node in ray.nodes()) == 1 and not ray.cluster_resources().get("GPU")


def capacity(config: Config, uses_gpu: bool) -> Capacity:
    total = ray.cluster_resources()
    cpus, gpus = total.get("CPU", 0), total.get("GPU", 0)
    wanted = config.gpus_per_trial if config.gpus_per_trial is not None else float(gpus > 0)
    if wanted and not gpus:
        raise InputError(f"gpus_per_trial is {wanted:g}, but Ray finds no GPU.")
    hosts = {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}
    if len(hosts) > 1 and not config.storage_path:
        raise InputError(
            "A cluster of several machines needs the setting `storage_path`: a folder or bucket that all reach."
        )
    if not cpus:
        raise InputError("The Ray cluster has no CPUs to train on.")
    node = ray.get_runtime_context().get_node_id()
    wanted = wanted if uses_gpu and wanted and _gpu_works(wanted, config.gpus_per_trial, node) else 0
    slots = int(min(gpus / wanted, cpus) if wanted else cpus)
    return Capacity(slots, 1, wanted, total.get("memory", 0) / slots)


@cache
def _gpu_works(gpus: float, asked: float | None, node: str) -> bool:
    """Tried in a worker, since the driver may be on a host without one. `node` differs for each start of Ray."""
    # A worker takes seconds to start, and each trial tries its own GPU anyway.
    if len(ray.nodes()) == 1 and not asked and is_built_for_the_gpus_here():
        return True
    if problem := ray.get(ray.remote(gpu_problem).options(num_gpus=gpus).remote()):
        fall_back(problem, asked)
    return not problem


def _trial(
    config: dict[str, Any], jobs: list[Any], shared: dict[str, Any], checkpoint_seconds: float, paths: list[str]
) -> None:
    # A factory, or a champion's own code, is found where the driver found it.
    sys.path += [path for path in paths if path not in sys.path]
    # As in the command: loading torch is much quicker without frequent collections.
    gc.set_threshold(200_000)
    use_real_home()
    reported = saved = time.monotonic()

    def send(done: float, state: Any, finished: bool = False) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _FILE).write_bytes(cloudpickle.dumps((finished, state)))
            tune.report({"fraction_done": done}, checkpoint=tune.Checkpoint.from_directory(folder))

    def report(done: float, state: Callable[[], Any] | None) -> None:
        nonlocal reported, saved
        if state and time.monotonic() - saved >= checkpoint_seconds:
            send(done, state())
            saved = time.monotonic()
        elif time.monotonic() - reported >= _PROGRESS_SECONDS:
            tune.report({"fraction_done": done})
            reported = time.monotonic()

    finished, state = _read(tune.get_checkpoint())
    if not finished:
        on_gpu = tune.get_context().get_trial_resources().required_resources.get("GPU", 0) > 0
        try:
            job = jobs[config["job"]]
            # On a cluster of unlike hosts, this GPU may not be like the one that was tried.
            device = "cuda" if on_gpu and not gpu_problem() else "cpu"
            worker = WorkerContext(device=device, report=report, resume=state, fetch=lambda name: ray.get(shared[name]))
            DEVICE.set(worker.device)
            with threadpool_limits(1):
                state = job.run(worker)
        except Exception as error:  # Tune would retry it; only a lost worker deserves that.
            state = Failure.of(error)
    send(1.0, state, finished=True)


def _read(checkpoint: Any) -> tuple[bool, Any]:
    if checkpoint is None:
        return False, None
    with checkpoint.as_directory() as folder:
        return pickle.loads(Path(folder, _FILE).read_bytes())


class _Collector(tune.Callback):
    def __init__(
        self, jobs: Sequence[Job], on_result: Callable[[Any, Any], None], on_progress: Callable[[float], None]
    ) -> None:
        self.jobs, self.on_result, self.on_progress = jobs, on_result, on_progress
        self.done, self.delivered = [0.0] * len(jobs), set[int]()
        self.error: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune saves its callbacks with the experiment, and this one holds the driver's state.
        return tune.Callback, ()

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        self.done[trial.config["job"]] = result["fraction_done"]
        self.on_progress(sum(done * job.size for done, job in zip(self.done, self.jobs, strict=True)))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        finished, result = _read(trial.checkpoint)
        if finished and not self.error:
            self.delivered.add(trial.config["job"])
            try:
                self.on_result(self.jobs[trial.config["job"]], result)
            except Exception as error:
                # Tune would take it for the trial's own failure, and retry that.
                self.error = error


class _OnError(tune.Stopper):
    def __init__(self, collector: Any) -> None:
        self.collector = collector

    def __call__(self, trial_id: str, result: Any) -> bool:
        return False

    def stop_all(self) -> bool:
        return getattr(self.collector, "error", None) is not None


def run_jobs(
    jobs: Sequence[Job],
    shared: dict[str, Any],
    resources: Sequence[Capacity],
    config: Config,
    on_result: Callable[[Any, Any], None],
    on_progress: Callable[[float], None],
) -> None:
    """`shared` holds references to the object store, and `resources` each job's resources.

    `on_result` gets each job and its result, or a `Failure`.
    """
    slots = sum(need.slots for need in set(resources))
    bundles = [tune.PlacementGroupFactory([{"CPU": need.cpus, "GPU": need.gpus}]) for need in resources]
    collector = _Collector(jobs, on_result, on_progress)
    trainable = tune.with_parameters(
        _trial,
        jobs=list(jobs),
        shared=shared,
        checkpoint_seconds=config.checkpoint_seconds,
        paths=list(map(os.path.abspath, sys.path)),
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(min(slots, len(jobs)))}
    with (
        tempfile.TemporaryDirectory(prefix="churnflow-tune-") as scratch,
        redirect_stdout(io.StringIO()),
        environment(dict(pending)),
    ):
        storage = config.storage_path or scratch
        tuner = tune.Tuner(
            tune.with_resources(trainable, lambda trial: bundles[trial["job"]]),
            param_space={"job": tune.grid_search(list(range(len(jobs))))},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=slots),
            run_config=tune.RunConfig(
                name=Path(scratch).name,
                storage_path=storage if "://" in storage else str(Path(storage).expanduser().resolve()),
                callbacks=[collector],
                stop=_OnError(collector),
                checkpoint_config=tune.CheckpointConfig(num_to_keep=2),
                failure_config=tune.FailureConfig(max_failures=_RESTARTS),
                verbose=0,
            ),
        )
        results = tuner.fit()
    if collector.error:
        raise collector.error
    for result in results:
        if (number := (result.config or {}).get("job")) is not None and number not in collector.delivered:
            collector.delivered.add(number)
            on_result(jobs[number], Failure(" ".join(str(result.error).split())[-300:]))
    for number in set(range(len(jobs))) - collector.delivered:
        on_result(jobs[number], Failure("its worker was lost again and again"))
