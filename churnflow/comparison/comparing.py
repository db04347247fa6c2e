"""From arrays of labels or scores to a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from churnflow.comparison.coding import code
from churnflow.comparison.comparison import Comparison
from churnflow.comparison.weighting import weigh
from churnflow.errors import InputError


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
    """
    thresholds = {"champion": champion_threshold, "candidate": candidate_threshold, "baseline": None}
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
    )
    weighting = weigh(len(coded.answers["champion"].labels), sample_weight, strata, shares, groups)
    if slices is not None and not isinstance(slices, Mapping | pd.DataFrame):
        slices = {getattr(slices, "name", None) or "slice": slices}
    return Comparison(coded, weighting, None if slices is None else dict(slices.items()))
