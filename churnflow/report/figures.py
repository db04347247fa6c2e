"""Line and scatter plots. They never touch pyplot, so a caller's own figures and backend are left alone."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import Comparison

_ROLES = {"champion": "#5f6b7a", "candidate": "#1f6fd0"}
_METHODS = "#1f6fd0", "#e08a00", "#14907a", "#b0479b", "#7a5cd6", "#8a6d3b", "#3fb0d8", "#7f9a1e", "#c2413b"
_POINTS = 400
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "churnflow",
    "text.parse_math": False,
    "font.size": 10,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "axes.edgecolor": "#9aa4b1",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlesize": 11,
}


@contextmanager
def _canvas(
    columns: int, size: tuple[float, float], file: io.BytesIO, kind: str = "svg", **margins: float
) -> Iterator[Any]:
    # Only now, since most commands draw nothing.
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=size)
        spacing = {"left": 0.07, "right": 0.985, "bottom": 0.15, "top": 0.9, "wspace": 0.27} | margins
        yield figure.subplots(1, columns, squeeze=False, gridspec_kw=spacing)[0]
        figure.savefig(file, format=kind, dpi=120)


def _percent(decimals: int | None = None) -> Any:
    from matplotlib.ticker import PercentFormatter

    return PercentFormatter(1, decimals)


def _thin(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points at even steps along the line, so that a million rows draw as fast as a hundred."""
    travelled = np.nan_to_num(np.abs(np.diff(x, prepend=x[0])) + np.abs(np.diff(y, prepend=y[0]))).cumsum()
    kept = np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], _POINTS)).clip(max=len(x) - 1))
    return x[kept], y[kept]


def score_curves(comparison: Comparison) -> bytes | None:
    """ROC and PR curves where there is a positive class, and calibration."""
    if not comparison.calibration:
        return None
    columns = 3 if comparison.curves else 1
    with _canvas(
        columns,
        (10.5 if comparison.curves else 4.6, 3.4),
        file := io.BytesIO(),
        left=0.06 if comparison.curves else 0.14,
    ) as axes:
        for role, curve in comparison.curves.items():
            roc = _thin(np.append(0, curve.false_positive_rate), np.append(0, curve.recall))
            axes[0].plot(*roc, color=_ROLES[role], label=f"{role}, area {curve.roc_auc:.3f}")
            axes[1].plot(
                *_thin(curve.recall, curve.precision),
                color=_ROLES[role],
                label=f"{role}, area {curve.pr_auc:.3f}",
            )
        if comparison.curves:
            axes[0].set(title="ROC", xlabel="False positive rate", ylabel="Recall")
            axes[1].set(title="Precision and recall", xlabel="Recall", ylabel="Precision", ylim=(0, 1.03))
        axes[-1].plot([0, 1], [0, 1], color="#c5ccd6", linestyle="--")
        for role, table in comparison.calibration.items():
            axes[-1].plot(table.score, table.observed, "o-", markersize=3, color=_ROLES[role], label=role)
        axes[-1].set(title="Calibration", xlabel="Stated probability", ylabel="How often true")
        for plot, corner in zip(axes[::-1], ("upper left", "lower left", "lower right"), strict=False):
            plot.legend(loc=corner)
    return file.getvalue()


def threshold_sweep(comparison: Comparison) -> bytes | None:
    sweep, metrics = comparison.threshold_sweep, comparison.metrics
    if sweep is None:
        return None
    marks = {
        "threshold_matching_recall": ("champion's recall", "--"),
        "threshold_least_bad_churn": ("least bad churn", ":"),
    }
    with _canvas(2, (10.5, 3.2), file := io.BytesIO(), wspace=0.2, top=0.87) as axes:
        for plot, names in zip(axes, (("recall", "precision"), ("churn", "bad_churn")), strict=True):
            for name, color in zip(names, ("#1f6fd0", "#c2413b" if "churn" in names else "#e08a00"), strict=True):
                plot.plot(
                    *_thin(sweep.threshold.to_numpy(), sweep[name].to_numpy()),
                    color=color,
                    label=name.replace("_", " "),
                )
            for name, (label, line) in marks.items():
                plot.axvline(metrics[name], color="#333", linestyle=line, linewidth=1, label=label)
            plot.set(xlabel="The candidate's threshold")
            plot.yaxis.set_major_formatter(_percent(0))
            plot.legend(
                ncols=4,
                loc="lower left",
                bbox_to_anchor=(-0.1, 1),
                columnspacing=1,
                handlelength=1.5,
                fontsize=9,
            )
    return file.getvalue()


def trade_off(points: pd.DataFrame, champion: float, objective: str, title: str, kind: str) -> bytes:
    """`points` has a row per candidate: method, objective, churn, bad_churn and, for the winner, picked."""
    baseline = points[points.method == "baseline"]
    # A student far worse than the baseline on both counts would squeeze the rest into a corner.
    points = points[
        (points.churn <= 2 * baseline.churn.iloc[0])
        | (points.objective >= baseline.objective.iloc[0])
        | points.get("picked", False)
    ]
    with _canvas(
        2, (10.5, 4.2), file := io.BytesIO(), kind, left=0.085, right=0.82, wspace=0.08, bottom=0.12, top=0.92
    ) as axes:
        for plot, column in zip(axes, ("churn", "bad_churn"), strict=True):
            others = points[points.method != "baseline"].groupby("method", sort=False)
            for number, (method, rows) in enumerate(others):
                rows, curve = rows.sort_values("churn"), method in ("guard", "blend", "distillation")
                color = _METHODS[number % len(_METHODS)]
                plot.plot(
                    rows[column],
                    rows.objective,
                    "o-" if curve else "o",
                    markersize=4,
                    linewidth=1,
                    color=color,
                    label=method,
                )
            plot.axhline(baseline.objective.iloc[0], color="#9aa4b1", linewidth=1, linestyle="--")
            plot.plot(baseline[column], baseline.objective, "s", color="#111", label="baseline")
            plot.plot(0, champion, "D", color=_ROLES["champion"], label="champion")
            if "picked" in points:
                picked = points[points.picked]
                plot.plot(
                    picked[column],
                    picked.objective,
                    "o",
                    markersize=14,
                    fillstyle="none",
                    color="#c2413b",
                    markeredgewidth=2,
                    label="the pick",
                )
            plot.set(xlabel=column.replace("_", " ").capitalize())
            plot.xaxis.set_major_formatter(_percent())
        axes[1].sharey(axes[0])
        axes[1].tick_params(labelleft=False)
        axes[0].set(ylabel=objective.replace("_", " ").capitalize(), title=title)
        axes[0].yaxis.set_major_formatter(_percent())
        axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return file.getvalue()
