"""From arrays of labels or scores to a comparison."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import strays
from churnflow.comparison.bands import checked_alert_rate, checked_cutoffs
from churnflow.comparison.coding import Coded, code
from churnflow.comparison.comparison import Comparison
from churnflow.comparison.own import OwnMetric, by_name
from churnflow.comparison.view import ROLES
from churnflow.comparison.weighting import MergedWeights, Weighting, weigh
from churnflow.errors import InputError
from churnflow.runtime.predictions import Predictions
from churnflow.runtime.values import as_pandas


def compare(
    labels: Any,
    champion: Any,
    candidate: Any,
    baseline: Any = None,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    shares: Mapping[Any, float] | None = None,
    slices: Mapping[str, Any] | pd.DataFrame | None = None,
    groups: Any = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    champion_threshold: float | None = None,
    candidate_threshold: float | None = None,
    cutoffs: str | Sequence[float] | None = None,
    alert_rate: float | str | None = None,
    metrics: Sequence[Callable[..., float] | OwnMetric | str] = (),
    check_labels: bool = True,
) -> Comparison:
    """Compare two models' predictions on the same rows.

    Args:
        labels: The true labels, or None to measure churn alone.
        champion, candidate, baseline: Labels, scores of the positive class, or a probability per class.
        sample_weight: Each row's weight.
        strata, shares: Each row's stratum, and each stratum's share of production.
        slices: Columns by name, each with a value per row, to break the results down by.
        groups: Each row's group, where rows of a group are not independent.
        classes: The classes in the order of the probabilities. By default the labels, sorted.
        positive: The positive class. With two classes, by default the later in sorted order.
        champion_threshold, candidate_threshold: The score from which a model says positive; 0.5 by default.
            The baseline stands in for the champion, so it gets the champion's.
        cutoffs: Scores of the positive class at which production draws its bands, such as [0.1, 0.35, 0.6].
        alert_rate: The share of the rows that can be followed up, for the recall and precision among the top scores.
        metrics: Your own, such as `f(y_true, y_pred)` or `f(y_true, y_score)`.
        check_labels: Refuse what looks like a slip: a gap such as NA among the classes, one class in two letter
            cases, or labels that are numbered otherwise than the predictions.

    Example:
        >>> import churnflow
        >>> comparison = churnflow.compare([0, 1, 1, 0], champion=[0, 1, 0, 1], candidate=[1, 1, 1, 0])
        >>> comparison.metrics["good_churn"], comparison.metrics["bad_churn"]
        (0.5, 0.25)
    """
    thresholds = {"champion": champion_threshold, "candidate": candidate_threshold, "baseline": champion_threshold}
    for role, threshold in thresholds.items():
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The {role}'s threshold must be from 0 to 1, got {threshold}.")
    predictions = {"champion": champion, "candidate": candidate} | ({} if baseline is None else {"baseline": baseline})
    coded = code(
        labels,
        predictions,
        classes=None if classes is None else list(classes),
        positive=positive,
        thresholds=thresholds,
        check_labels=check_labels,
        counts=sample_weight.counts if isinstance(sample_weight, MergedWeights) else None,
    )
    weighting = weigh(len(coded.answers["champion"].labels), sample_weight, strata, shares, groups)
    if positive is None and len(coded.classes) == 2:
        _check_scores(coded, predictions, weighting, named=classes is not None)
    slices = as_pandas(slices)
    if slices is not None and not isinstance(slices, Mapping | pd.DataFrame):
        slices = {getattr(slices, "name", None) or "slice": slices}
    cutoffs, alert_rate = checked_cutoffs(cutoffs), checked_alert_rate(alert_rate)
    if cutoffs or alert_rate:
        require_scores(coded, "--cutoffs" if cutoffs else "--alert-rate", of_positive=True)
    comparison = Comparison(
        coded,
        weighting,
        None if slices is None else dict(slices.items()),
        cutoffs=cutoffs,
        alert_rate=alert_rate,
        champion_threshold=champion_threshold,
    )
    return comparison.extended(metrics=by_name(metrics))


def require_scores(coded: Coded, what: str, *, of_positive: bool) -> None:
    """`what` is the option or the objective that needs them."""
    for role in ROLES:
        if coded.answers[role].probabilities is None:
            raise InputError(f"{what} needs scores, but the {role} gives only labels.")
    if of_positive and coded.positive is None:
        raise InputError(f"{what} needs the score of one class. Name it with --positive or `positive`.")


def _check_scores(coded: Coded, predictions: Mapping[str, Any], weighting: Weighting, *, named: bool) -> None:
    """Nobody has said which class a column of scores is of, so the first such column must bear the default out."""
    for role, values in predictions.items():
        scores = coded.answers[role].probabilities
        if scores is None or isinstance(values, Predictions) or (named and np.shape(values)[1:] == (2,)):
            continue
        actual = coded.answers["champion"].labels if coded.labels is None else coded.labels
        strays.check_direction(scores[:, 1], actual == 1, weighting.weights, coded.names)
        return
