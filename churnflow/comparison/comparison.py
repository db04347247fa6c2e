"""The result of comparing a candidate with the champion."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from churnflow.comparison import curves, own, transfer
from churnflow.comparison.bands import band_names
from churnflow.comparison.coding import Coded
from churnflow.comparison.cutoff_metrics import cutoff_views
from churnflow.comparison.estimates import Estimate
from churnflow.comparison.golden import GoldenCases
from churnflow.comparison.metrics import METRICS
from churnflow.comparison.objectives import Costs
from churnflow.comparison.rows import RowView
from churnflow.comparison.score_metrics import calibration
from churnflow.comparison.slices import code_slice
from churnflow.comparison.tally import Tally, tally
from churnflow.comparison.view import ROLES, Metric, View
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
_SHOWN = *_PART_METRICS[1:], "win_loss_ratio", "churn_ratio", "roc_auc_change", "score_shift", "band_churn"


class Comparison:
    """`metrics` has the overall figures. The tables are worked out when first asked for.

    Attributes:
        golden: How the candidate does on the golden cases, if there are any.
        own_names: Those of the user's own metrics.
    """

    def __init__(
        self,
        coded: Coded,
        weighting: Weighting,
        slices: Mapping[str, Any] | None = None,
        *,
        cutoffs: tuple[float, ...] = (),
        alert_rate: float | None = None,
        champion_threshold: float | None = None,
    ) -> None:
        self.coded = coded
        self.weighting = weighting
        self.classes = coded.names
        self.cutoffs = cutoffs
        self.golden: GoldenCases | None = None
        self.rows = RowView(coded, weighting, cutoffs, alert_rate, champion_threshold)
        self.overall = View(tally(coded, weighting), coded.classes, coded.positive, rows=self.rows)
        rows = len(coded.answers["champion"].labels)
        self._slices = {str(name): code_slice(name, values, rows) for name, values in (slices or {}).items()}
        self.own_names: tuple[str, ...] = ()
        self._own: dict[str, Metric] = {}
        self._facts: dict[str, float] = {}

    def extended(
        self,
        *,
        metrics: Mapping[str, own.OwnFunction] | None = None,
        facts: Mapping[str, float] | None = None,
        costs: Costs | None = None,
        golden: GoldenCases | None = None,
    ) -> "Comparison":
        """A copy with the user's own `metrics`, with `facts` that were measured on the models, and so on."""
        found = copy.copy(self)
        vars(found).pop("metrics", None)
        found.overall, found.golden = replace(self.overall, costs=costs or self.overall.costs), golden or self.golden
        found._facts, found._own = self._facts | dict(facts or {}), dict(self._own)
        found.own_names = tuple(dict.fromkeys([*self.own_names, *(metrics or ())]))
        for name, function in (metrics or {}).items():
            found._own |= own.metrics_of(name, function)
        if taken := sorted(found._own.keys() & METRICS.keys()):
            raise InputError(f"churnflow has a metric {taken[0]!r} of its own. Give yours another name.")
        return found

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
        return self.weighting.is_weighted

    @property
    def positive(self) -> str | None:
        return None if self.coded.positive is None else self.classes[self.coded.positive]

    @cached_property
    def metrics(self) -> dict[str, float]:
        found = _flatten(self.overall, METRICS | self._own) | self._facts
        flips = {name: METRICS[name] for name in ("churn", "good_churn", "bad_churn")}
        for cutoff, view in self.cutoff_views.items():
            found |= _flatten(view, {f"{name}_at_{cutoff}": metric for name, metric in flips.items()})
        if self.golden:
            found |= {"golden_cases": self.golden.cases, "golden_broken": len(self.golden.broken)}
        return found

    def estimate(
        self, name: str, view: View | None = None, *, level: float = 0.95, costs: Costs | None = None
    ) -> Estimate:
        """One metric, of all rows or of one of the views below. NaN where it does not apply."""
        if (metric := METRICS.get(name) or self._own.get(name)) is None:
            return Estimate(self._facts.get(name, np.nan) if view is None else np.nan)
        view = replace(view or self.overall, level=level, costs=costs or self.overall.costs)
        return metric.compute(view) if all(map(view.has, metric.needs)) else Estimate(np.nan)

    def _split(self, cells: list[Tally], names: list[str], codes: np.ndarray) -> dict[str, View]:
        """The parts that have rows."""
        return {
            name: replace(self.overall, cells=part, rows=replace(self.rows, part=(codes, number)))
            for number, (name, part) in enumerate(zip(names, cells, strict=True))
            if part.total
        }

    @cached_property
    def class_views(self) -> dict[str, View]:
        """By true class, or by the champion's answer when there are no labels."""
        parts = self.overall.cells.split("labels" if self.labelled else "champion", len(self.classes))
        codes = self.coded.answers["champion"].labels if self.coded.labels is None else self.coded.labels
        return self._split(parts, self.classes, codes)

    @cached_property
    def slice_views(self) -> dict[tuple[str, str], View]:
        """By slice column and value."""
        views: dict[tuple[str, str], View] = {}
        for column, (codes, names) in self._slices.items():
            parts = tally(self.coded, self.weighting, codes).split("slice", len(names))
            views |= {(column, name): view for name, view in self._split(parts, names, codes).items()}
        return views

    @cached_property
    def cutoff_views(self) -> dict[float, View]:
        return cutoff_views(self.overall) if self.cutoffs else {}

    @cached_property
    def class_at_cutoff_views(self) -> dict[str, View]:
        """By true class, positive or not, and cut-off."""
        return {
            f"{name} at {cutoff}": replace(view, cells=part)
            for cutoff, view in (self.cutoff_views if self.labelled else {}).items()
            for name, part in zip(view.classes, view.cells.split("labels", 2), strict=True)
            if part.total
        }

    @cached_property
    def by_cutoff(self) -> pd.DataFrame:
        """The decisions at each cut-off, from the lowest up."""
        metrics = {name: METRICS[name] for name in (*_PART_METRICS[1:], "baseline_churn", "baseline_bad_churn")}
        return pd.DataFrame({"cutoff": cutoff} | _flatten(view, metrics) for cutoff, view in self.cutoff_views.items())

    def band_moves(self, role: str = "candidate", *, weighted: bool = True) -> pd.DataFrame:
        """Where the rows of each of the champion's bands (rows) go: shares of traffic, or raw row counts."""
        if not self.cutoffs or role not in (cells := self.rows.bands):
            raise InputError(f"Moves between bands need `cutoffs`, and the {role}'s scores.")
        weights = cells.weight / cells.total if weighted else cells.rows
        table = transfer.cross(cells["champion"], cells[role], weights, band_names(self.cutoffs))
        return (table if weighted else table.astype(int)).rename_axis(index="champion", columns=role)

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
        rows = self.rows
        old, new = (rows.says(role) for role in ROLES)
        flags = {
            "champion": old,
            "candidate": new,
            "either says positive": old | new,
            "both say positive": old & new,
        }
        if rows.scores.keys() >= set(ROLES):
            cut = np.mean([rows.operating_point(role) for role in ROLES])
            flags["mean score"] = (rows.scores["champion"] + rows.scores["candidate"]) / 2 >= cut
        return transfer.outcomes(rows.actual, flags, np.full(rows.size, rows.shares))

    @cached_property
    def curves(self) -> dict[str, curves.Curve]:
        """ROC and PR curves of the positive class, for those of the champion and the candidate that have scores."""
        return {role: curve for role, curve in self.rows.curves.items() if role in ROLES}

    @cached_property
    def calibration(self) -> dict[str, pd.DataFrame]:
        """Of the positive class's score, or else of the score of each answer."""
        tables = calibration(self.rows) if self.labelled else {}
        return {role: table for role, table in tables.items() if role in ROLES}

    @cached_property
    def threshold_sweep(self) -> pd.DataFrame | None:
        if "candidate" not in self.curves:
            return None
        return curves.threshold_sweep(self.curves["candidate"], self.rows.says("champion"), self.rows.shares)


def _flatten(view: View, metrics: Mapping[str, Any]) -> dict[str, float]:
    found = {}
    for name, metric in metrics.items():
        if all(map(view.has, metric.needs)):
            value, lower, upper = metric.compute(view)
            found[name] = value if isinstance(value, int) else float(value)
            if metric.has_interval and (np.isnan(value) or not np.isnan(lower)):
                found |= {f"{name}_lower": float(lower), f"{name}_upper": float(upper)}
    return found
