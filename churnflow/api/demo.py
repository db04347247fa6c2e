"""`demo`: the whole story on scikit-learn's bundled digits."""

import itertools
from dataclasses import replace

import mlflow

from churnflow.api.retraining import retrain, train
from churnflow.console import note
from churnflow.promotion.registry import Registry
from churnflow.tracking import connect, store_errors
from churnflow.workflows.results import DemoResult

_EARLY_ROWS = 300


@store_errors()
def demo() -> DemoResult:
    """Each run registers a model of its own, so nothing that exists is changed."""
    from sklearn.datasets import load_digits

    digits, client = load_digits(as_frame=True).frame, connect()
    names = ("digits" if number == 1 else f"digits-{number}" for number in itertools.count(1))
    name = next(name for name in names if Registry(client, name).find() is None)
    with mlflow.start_run(run_name=f"demo {name}", nested=mlflow.active_run() is not None):
        note(f"1. A champion learns to read digits from the first {_EARLY_ROWS} of {len(digits):,} images.")
        note(train(name, digits.head(_EARLY_ROWS), "target").notes[0])
        note("\n2. The rest of the images arrive. Retrain, judge the winner, and promote it if it passes.")
        result = retrain(name, digits, "target", promote=True)
    look = f"To look at the runs, the plot and the report: mlflow ui --backend-store-uri {mlflow.get_tracking_uri()}"
    return replace(DemoResult(**vars(result), model=name), notes=[*result.notes, look])
