"""The result of comparing a candidate with the champion."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import curves, transfer
from churnflow.comparison.coding import Coded
from churnflow.comparison.estimates import Estimate
from churnflow.comparison.metrics import METRICS, ROLES, SCORE_METRICS, View
from churnflow.comparison.objectives import Costs
from churnflow.comparison.slices import code_slice
from churnflow.comparison.tally import tally
from churnflow.comparison.weighting import Weighting
from churnflow.errors import InputError

_PART_METRICS = (
    "rows",
    "churn",
    "good_churn",
    "bad_churn",
    "champion_accuracy",
    "candidate_accuracy",
    "accuracy_change",
)
_SHOWN = *_PART_METRICS[1:], "win_loss_ratio", "churn_ratio"


class Comparison:
    """`metrics` has the overall figures. The tables are worked out when first asked for."""

    def __init__(self, coded: Coded, weighting: Weighting, slices: Mapping[str, Any] | None = None) -> None:
        self.coded = coded
        self.weighting = weighting
        self.classes = coded.names
        self.overall = View(tally(coded, weighting), coded.classes, coded.positive)
        rows = len(coded.answers["champion"].labels)
        self._slices = {str(name): code_slice(name, values, rows) for name, values in (slices or {}).items()}

    def __repr__(self) -> str:
        shown = [name for name in ("churn", "bad_churn", "accuracy_change", "churn_ratio") if name in self.metrics]
        parts = [f"{name}={self.metrics[name]:.4f}" for name in shown]
        parts += [] if self.positive is None else [f"positive={self.positive!r}"]
        return f"Comparison({', '.join(parts)})"

    def _repr_html_(self) -> str:
        names = [name for name in _SHOWN if name in self.metrics]
        sides = {"value": "", "95% interval from": "_lower", "to": "_upper"}
        table = pd.DataFrame(
            {title: [self.metrics.get(name + side) for name in names] for title, side in sides.items()}
        )
        return table.set_axis(names).to_html(float_format="{:.4f}".format, na_rep="")

    @property
    def labelled(self) -> bool:
        return self.coded.labels is not None

    @property
    def weighted(self) -> bool:
        return self.weighting.weights is not None

    @property
    def positive(self) -> str | None:
        return None if self.coded.positive is None else self.classes[self.coded.positive]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return _flatten(self.overall, METRICS) | self._score_metrics

    def estimate(
        self, name: str, view: View | None = None, *, level: float = 0.95, costs: Costs | None = None
    ) -> Estimate:
        """One metric, of all rows or of one of `class_views` or `slice_views`. NaN where it does not apply."""
        if name in SCORE_METRICS:
            return Estimate(self._score_metrics.get(name, np.nan) if view is None else np.nan)
        view = replace(view or self.overall, level=level, costs=costs)
        return METRICS[name].compute(view) if all(map(view.has, METRICS[name].needs)) else Estimate(np.nan)

    @cached_property
    def class_views(self) -> dict[str, View]:
        """By true class, or by the champion's answer when there are no labels."""
        parts = self.overall.cells.split("labels" if self.labelled else "champion", len(self.classes))
        return {
            name: replace(self.overall, cells=part)
            for name, part in zip(self.classes, parts, strict=True)
            if part.total
        }

    @cached_property
    def slice_views(self) -> dict[tuple[str, str], View]:
        """By slice column and value."""
        views: dict[tuple[str, str], View] = {}
        for column, (codes, names) in self._slices.items():
            parts = tally(self.coded, self.weighting, codes).split("slice", len(names))
            views |= {
                (column, name): replace(self.overall, cells=part)
                for name, part in zip(names, parts, strict=True)
                if part.total
            }
        return views

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """Worst first. Within a class, accuracy is its recall."""
        return self._parts({(name,): view for name, view in self.class_views.items()}, ["class"])

    @cached_property
    def by_slice(self) -> pd.DataFrame:
        """Worst first."""
        return self._parts(self.slice_views, ["slice", "value"])

    def _parts(self, views: Mapping[Any, View], keys: list[str]) -> pd.DataFrame:
        metrics = {name: METRICS[name] for name in _PART_METRICS}
        rows = [
            dict(zip(keys, key, strict=True))
            | {"share": view.cells.total / self.overall.cells.total}
            | _flatten(view, metrics)
            for key, view in views.items()
        ]
        if not rows:
            return pd.DataFrame(columns=keys)
        order = {"accuracy_change": True, "bad_churn": False} if self.labelled else {"churn": False}
        return pd.DataFrame(rows).sort_values(list(order), ascending=list(order.values()), ignore_index=True)

    def confusion(self, role: str) -> pd.DataFrame:
        """Shares of traffic by true class (rows) and the answer of "champion" or "candidate" (columns)."""
        cells = self._labelled("A confusion matrix").cells
        return transfer.cross(cells["labels"], cells[role], cells.weight / cells.total, self.classes)

    def error_transfer(self, *, weighted: bool = True) -> pd.DataFrame:
        """Where each of the champion's outcomes (rows) goes: shares of traffic, or raw row counts."""
        return transfer.error_transfer(self._labelled("Error transfer").cells, self.coded.positive, weighted)

    def commonest_flips(self, limit: int = 10) -> pd.DataFrame:
        return transfer.commonest_flips(self.overall.cells, self.classes, limit)

    def _labelled(self, what: str) -> View:
        if not self.labelled:
            raise InputError(f"{what} needs labels.")
        return self.overall

    @cached_property
    def combinations(self) -> pd.DataFrame | None:
        """Each model alone, and ways to serve both. None without labels or a positive class."""
        if not self.labelled or self.coded.positive is None:
            return None
        old, new = (self._says(role) for role in ROLES)
        flags = {
            "champion": old,
            "candidate": new,
            "either says positive": old | new,
            "both say positive": old & new,
        }
        scores = [found for role in ROLES if (found := self._positive_scores(role)) is not None]
        if len(scores) == 2:
            cut = np.mean([_operating_point(score, said) for score, said in zip(scores, (old, new), strict=True)])
            flags["mean score"] = (scores[0] + scores[1]) / 2 >= cut
        return transfer.outcomes(self._actual, flags, self._weights)

    @cached_property
    def curves(self) -> dict[str, curves.Curve]:
        """ROC and PR curves of the positive class, for the models that have scores."""
        scores = {role: self._positive_scores(role) for role in ROLES if self.labelled}
        return {role: curves.Curve.of(s, self._actual, self._weights) for role, s in scores.items() if s is not None}

    @cached_property
    def calibration(self) -> dict[str, pd.DataFrame]:
        """Of the positive class's score, or else of the score of each answer."""
        tables = {}
        for role in ROLES if self.labelled else ():
            answers = self.coded.answers[role]
            if (scores := self._positive_scores(role)) is not None:
                tables[role] = curves.calibration(scores, self._actual, self._weights)
            elif answers.probabilities is not None:
                stated = answers.probabilities[np.arange(len(answers.labels)), answers.labels]
                tables[role] = curves.calibration(stated, answers.labels == self.coded.labels, self._weights)
        return tables

    @cached_property
    def threshold_sweep(self) -> pd.DataFrame | None:
        if "candidate" not in self.curves:
            return None
        return curves.threshold_sweep(self.curves["candidate"], self._actual, self._says("champion"), self._weights)

    @cached_property
    def _score_metrics(self) -> dict[str, float]:
        found = {}
        for role, table in self.calibration.items():
            scores = self.coded.answers[role].soft
            present = np.unique(self.overall.cells["labels"])
            each = (curves.Curve.of(scores[:, k], self.coded.labels == k, self._weights) for k in present)
            areas = [(curve.roc_auc, curve.pr_auc) for curve in ([self.curves[role]] if role in self.curves else each)]
            found[f"{role}_roc_auc"], found[f"{role}_pr_auc"] = np.mean(areas, axis=0).tolist()
            found[f"{role}_calibration_error"] = float(table.share @ (table.score - table.observed).abs())
        if self.threshold_sweep is not None:
            found |= curves.notable_thresholds(
                self.threshold_sweep, self._actual, self._says("champion"), self._weights
            )
        return found

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = self.weighting.weights
        return np.ones(len(self.coded.answers["champion"].labels)) if weights is None else weights

    @cached_property
    def _actual(self) -> np.ndarray:
        return np.asarray(self.coded.labels) == self.coded.positive

    def _says(self, role: str) -> np.ndarray:
        return self.coded.answers[role].labels == self.coded.positive

    def _positive_scores(self, role: str) -> np.ndarray | None:
        scores = self.coded.answers[role].probabilities
        return None if scores is None or self.coded.positive is None else scores[:, self.coded.positive]


def _flatten(view: View, metrics: Mapping[str, Any]) -> dict[str, float]:
    found = {}
    for name, metric in metrics.items():
        if all(map(view.has, metric.needs)):
            value, lower, upper = metric.compute(view)
            found[name] = value if isinstance(value, int) else float(value)
            if metric.has_interval and (np.isnan(value) or not np.isnan(lower)):
                found |= {f"{name}_lower": float(lower), f"{name}_upper": float(upper)}
    return found


def _operating_point(scores: np.ndarray, flagged: np.ndarray) -> float:
    """The threshold nearest to one half that gives these flags."""
    return float(min(max(0.5, scores.max(where=~flagged, initial=0)), scores.min(where=flagged, initial=1)))
