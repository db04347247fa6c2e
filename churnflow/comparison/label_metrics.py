"""Every metric that is counted from labels, by its one name."""

from dataclasses import replace
from functools import partial

import numpy as np

from churnflow.comparison import estimates, intervals
from churnflow.comparison.estimates import Estimate, Event, divide
from churnflow.comparison.view import ROLES, Metric, View


def _lateral(view: View) -> Estimate:
    lateral = view.flips().values & ~view.wins().values & ~view.losses().values
    if len(view.classes) <= 2:
        return Estimate(0.0, 0.0, 0.0)
    return view.rate(Event(lateral, flips=True, champion_right=False))


def _trust(view: View) -> Estimate:
    kept = Event(view.cells.right("champion") & view.cells.right("candidate"), flips=False, champion_right=True)
    return view.share(kept, view.losses())


def _relative_flips(view: View) -> Estimate:
    """Bad churn over what two independent models of these accuracies would have."""
    right = view.cells.right("champion")
    shared = view.share(view.losses(), Event(~right & ~view.cells.right("candidate"), champion_right=False))
    accuracy = view.rate(Event(right, champion_right=True, exactly=True))
    value = divide(shared.value, accuracy.value)
    if np.isnan(value):
        return Estimate(value)
    return Estimate(value, *intervals.ratio(shared.value, shared[1:], accuracy.value, accuracy[1:], 0.0))


def _objective_change(objective: str, view: View) -> Estimate:
    (old, before, old_reach), (new, after, reach) = (view.measure(objective, role) for role in ROLES)
    gain = 0.0 if abs(new - old) < 1e-14 else new - old
    return estimates.change(view.cells, gain, after - before, max(reach, old_reach), view.level)


def _cost(role: str, view: View) -> Estimate:
    assert view.costs is not None
    matrix = view.costs.matrix(view.classes, view.positive)
    dearest = matrix.max() or 1
    share = view.rate(matrix[view.cells["labels"], view.cells[role]] / dearest)
    return Estimate(*(dearest * part for part in share))


def _per_class(measure: str, role: str, view: View) -> Estimate:
    """Precision, recall or F1: of the positive class, or else the mean over the classes that have rows."""
    cells = view.cells
    if view.positive is not None:
        actual, said = view.is_positive("labels"), view.is_positive(role)
        errors = {
            "precision": Event(said & ~actual, hosts=~actual),
            "recall": Event(actual & ~said, hosts=actual),
            "f1": Event(actual != said),
        }
        found = view.share(Event(actual & said, hosts=actual), errors[measure])
        return Estimate(*(2 * part / (1 + part) for part in found)) if measure == "f1" else found
    size = len(view.classes)
    actual, said = (np.bincount(cells[column], cells.weight, size) for column in ("labels", role))
    hits = np.bincount(cells["labels"], cells.weight * cells.right(role), size)
    total = {"precision": said, "recall": actual, "f1": (actual + said) / 2}[measure]
    scores = np.divide(hits, total, out=np.zeros(size), where=total > 0)[actual > 0]
    return Estimate(divide(scores.sum(), len(scores)))


def _direction(to_positive: bool, view: View) -> Estimate:
    was, now = view.is_positive("champion"), view.is_positive("candidate")
    return view.rate(Event((was != now) & (now == to_positive), flips=True))


def _mcnemar(which: int, view: View) -> Estimate:
    counts = (view.cells.count(event.values) for event in (view.wins(), view.losses()))
    return Estimate(intervals.mcnemar(*counts)[which])


def _of_one_model(role: str) -> dict[str, Metric]:
    labelled, positive = ("labels",), ("labels", "positive")

    def accuracy(view: View) -> Estimate:
        right = view.cells.right(role)
        return view.rate(Event(right, champion_right=True, exactly=True) if role == "champion" else right)

    return {
        "accuracy": Metric(labelled, accuracy),
        "balanced_accuracy": Metric(labelled, lambda v: Estimate(v.measure("balanced_accuracy", role)[0]), False),
        **{name: Metric(labelled, partial(_per_class, name, role)) for name in ("precision", "recall", "f1")},
        "automation_rate": Metric(("positive",), lambda v: v.rate(~v.is_positive(role))),
        "miss_rate": Metric(positive, lambda v: v.rate(v.is_positive("labels") & ~v.is_positive(role))),
        "cost": Metric(("labels", "costs"), partial(_cost, role)),
    }


def _bad_churn_saving(view: View) -> Estimate:
    own, plain = view.losses(), view.losses("baseline")
    spared, added = replace(plain, values=plain.values & ~own.values), replace(own, values=own.values & ~plain.values)
    return estimates.difference(view.cells, spared, added, view.level)


_LABELS, _BOTH = ("labels",), ("labels", "baseline")
LABEL_METRICS: dict[str, Metric] = {
    "rows": Metric((), lambda v: Estimate(int(v.cells.rows.sum())), False),
    "effective_rows": Metric((), lambda v: Estimate(divide(v.cells.total**2, v.cells.squares.sum())), False),
    "churn": Metric((), lambda v: v.rate(v.flips())),
    "good_churn": Metric(_LABELS, lambda v: v.rate(v.wins())),
    "bad_churn": Metric(_LABELS, lambda v: v.rate(v.losses())),
    "lateral_churn": Metric(_LABELS, _lateral),
    "wins": Metric(_LABELS, lambda v: Estimate(v.cells.count(v.wins().values)), False),
    "losses": Metric(_LABELS, lambda v: Estimate(v.cells.count(v.losses().values)), False),
    "win_loss_ratio": Metric(_LABELS, lambda v: estimates.ratio(v.cells, v.wins(), v.losses(), v.level)),
    "accuracy_change": Metric(_LABELS, lambda v: estimates.difference(v.cells, v.wins(), v.losses(), v.level)),
    "balanced_accuracy_change": Metric(_LABELS, partial(_objective_change, "balanced_accuracy")),
    "f1_change": Metric(_LABELS, partial(_objective_change, "f1")),
    "cost_saving": Metric(("labels", "costs"), partial(_objective_change, "cost")),
    "mcnemar_p": Metric(("labels", "plain"), partial(_mcnemar, 0), False),
    "mcnemar_mid_p": Metric(("labels", "plain"), partial(_mcnemar, 1), False),
    "trust_compatibility": Metric(_LABELS, _trust),
    "relative_negative_flip_rate": Metric(_LABELS, _relative_flips),
    "negative_to_positive": Metric(("positive",), partial(_direction, True)),
    "positive_to_negative": Metric(("positive",), partial(_direction, False)),
    "churn_ratio": Metric(("baseline",), lambda v: estimates.ratio(v.cells, v.flips(), v.flips("baseline"), v.level)),
    "baseline_churn": Metric(("baseline",), lambda v: v.rate(v.flips("baseline"))),
    "baseline_accuracy": Metric(_BOTH, lambda v: v.rate(v.cells.right("baseline"))),
    "baseline_bad_churn": Metric(_BOTH, lambda v: v.rate(v.losses("baseline"))),
    "bad_churn_saving": Metric(_BOTH, _bad_churn_saving),
    **{f"{role}_{name}": metric for role in ROLES for name, metric in _of_one_model(role).items()},
    **{
        f"baseline_{name}": replace(metric, needs=(*metric.needs, "baseline"))
        for name, metric in _of_one_model("baseline").items()
        if name in ("balanced_accuracy", "f1", "cost")
    },
}
