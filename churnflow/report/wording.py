"""Numbers and findings in words, shared by the page, the Markdown summary and the terminal."""

import math
from collections.abc import Mapping

from churnflow.comparison import Comparison

_RATIOS = ("ratio", "relative_negative_flip_rate", "auc", "_p")


def show(name: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return "n/a"
    if math.isinf(value):
        return "∞"
    if name.endswith(("rows", "wins", "losses", "models")):
        return f"{value:,.0f}"
    if name.endswith("_p") or name.startswith("threshold"):
        return f"{value:.3g}"
    if name.endswith(_RATIOS):
        return f"{value:.3f}" if name.endswith("auc") else f"{value:.2f}"
    return f"{100 * value:+.2f}" if name.endswith("_change") else f"{value:.2%}"


def interval(metrics: Mapping[str, float], name: str) -> str:
    lower, upper = (metrics.get(f"{name}_{side}", math.nan) for side in ("lower", "upper"))
    return "" if math.isnan(lower) else f"{show(name, lower)} to {show(name, upper)}"


def key_figures(metrics: Mapping[str, float]) -> list[tuple[str, str, str]]:
    """Title, value and interval."""
    titles = {
        "accuracy_change": "Accuracy, points",
        "churn": "Churn",
        "good_churn": "Good churn",
        "bad_churn": "Bad churn",
        "win_loss_ratio": "Win-loss ratio",
        "churn_ratio": "Churn ratio",
    }
    return [
        (title, show(name, metrics[name]), interval(metrics, name)) for name, title in titles.items() if name in metrics
    ]


def headline(comparison: Comparison) -> str:
    metrics = comparison.metrics
    if not metrics["churn"]:
        return f"The candidate gives the champion's answer on all {metrics['rows']:,} rows."
    text = f"The candidate changes {metrics['churn']:.2%} of {'production' if comparison.weighted else 'the'} answers"
    if not comparison.labelled:
        return f"{text}; without labels, nothing says whether for better or worse."
    change, lower, upper = (metrics[f"accuracy_change{side}"] for side in ("", "_lower", "_upper"))
    ending = "which is within noise" if lower <= 0 <= upper else "which is more than noise"
    moves = (
        f"{'rises' if change > 0 else 'falls'} by {100 * abs(change):.2f} points, {ending}"
        if change
        else "stays the same"
    )
    return f"{text}: it fixes {metrics['good_churn']:.2%} and breaks {metrics['bad_churn']:.2%}, so accuracy {moves}."


def against_baseline(comparison: Comparison) -> str | None:
    """How the candidate stands against the user's real alternative."""
    metrics = comparison.metrics
    if "baseline_accuracy" not in metrics:
        return None
    gap = 100 * (metrics["candidate_accuracy"] - metrics["baseline_accuracy"])
    standing = (
        f"{abs(gap):.2f} points {'more' if gap > 0 else 'less'} accurate than" if round(gap, 2) else "as accurate as"
    )
    return (
        f"It is {standing} the baseline, a plain retrain, and breaks {metrics['bad_churn']:.2%} of the answers where "
        f"that breaks {metrics['baseline_bad_churn']:.2%}."
    )


def weighting_warning(comparison: Comparison) -> str | None:
    """Set when counting the rows as they come would point the other way, or far off."""
    if not (comparison.weighted and comparison.labelled):
        return None
    metrics = comparison.metrics
    raw, weighted = (metrics["wins"] - metrics["losses"]) / metrics["rows"], metrics["accuracy_change"]
    if (raw * weighted > 0 and 0.5 < raw / weighted < 2) or raw == weighted:
        return None
    return (
        f"The raw counts mislead. These rows show {metrics['wins']:,} wins and {metrics['losses']:,} "
        "losses, a change of "
        f"{100 * raw:+.2f} points. Weighted to production traffic the change is {100 * weighted:+.2f} points."
    )
