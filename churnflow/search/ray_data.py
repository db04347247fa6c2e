"""Running one function over the pieces of a table on Ray Data, which repeats the work of a node that is lost."""

import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np

from churnflow.errors import Failure
from churnflow.search.cluster import ray_session, use_real_home

# A worker opens the models once, and keeps them for the job's further pieces.
_opened: dict[str, Any] = {}


def map_on_ray(address: str, function: Callable[[Any], Any], pieces: Sequence[Any]) -> Iterator[Any]:
    """The results, in any order."""
    job, paths, content = uuid.uuid4().hex, list(map(os.path.abspath, sys.path)), cloudpickle.dumps(function)

    def work(batch: dict[str, np.ndarray]) -> dict[str, list[bytes]]:
        return {"result": [pickle.dumps(_run(job, paths, content, piece)) for piece in batch["piece"]]}

    with ray_session(address), _quiet():
        import pyarrow as pa
        import ray.data

        blocks = [pa.table({"piece": [cloudpickle.dumps(piece)]}) for piece in pieces]
        results = ray.data.from_arrow(blocks).map_batches(work, batch_size=None, num_cpus=1)
        for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
            for result in map(pickle.loads, batch["result"]):
                if isinstance(result, Failure):
                    raise result.as_error("On the cluster")
                yield result


def _run(job: str, paths: list[str], content: bytes, piece: bytes) -> Any:
    # A model's own code is found where the driver found it.
    sys.path += [path for path in paths if path not in sys.path]
    use_real_home()
    try:
        if job not in _opened:
            _opened.clear()
            _opened[job] = pickle.loads(content)
        return _opened[job](pickle.loads(piece))
    except Exception as error:  # Ray would bury the message in its own.
        return Failure.of(error)


@contextmanager
def _quiet() -> Iterator[None]:
    """Ray Data's own bars and logs would go to standard output, where --json writes."""
    from ray.data import DataContext

    before, logger = DataContext.get_current(), logging.getLogger("ray.data")
    level, context = logger.level, before.copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    logger.setLevel(logging.ERROR)
    DataContext._set_current(context)
    try:
        yield
    finally:
        DataContext._set_current(before)
        logger.setLevel(level)
