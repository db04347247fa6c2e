"""A scikit-learn, LightGBM or XGBoost champion's own recipe, as a student."""

import base64
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd

from churnflow.models.libraries import booster_of, library_of
from churnflow.runtime.encoders import Encoder, Inputs
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.outside import Outside
from churnflow.runtime.scorers import Estimator, Scorer
from churnflow.runtime.values import Features
from churnflow.students.base import Cohort, Pupil
from churnflow.students.sklearn.recipes import EstimatorStudent

# Trials import this file, and have no use for MLflow.
if TYPE_CHECKING:
    from churnflow.models.interface import Interface

_MOST_GROWTH = 3


class EstimatorRecipe(EstimatorStudent):
    """A champion's own estimator, untrained, on the champion's own inputs.

    Attributes:
        by_index: It is fitted on class numbers, whose names the user declared.
        thresholded: The champion was wrapped in one of scikit-learn's threshold classifiers.
        booster: The champion was a bare booster, with this objective.
    """

    name = "estimator"
    supports = frozenset({"warm_start", "merging"})

    pickled: str
    inputs: Inputs
    flavor: str
    by_index: bool = False
    thresholded: bool = False
    booster: str | None = None

    @property
    def flavors(self) -> frozenset[str]:
        return super().flavors | {self.flavor}

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        return pickle.loads(base64.b64decode(self.pickled))

    def names(self, classes: Sequence[Any]) -> np.ndarray:
        return super().names(classes) if self.by_index else pd.Index(classes).to_numpy()

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        added = [name for name in names if name not in self.inputs.columns] if self.inputs.columns else []
        types = [
            "category" if features[name].dtype.kind == "O" and self.flavor != "sklearn" else None for name in added
        ]
        return replace(
            self.inputs,
            columns=(*self.inputs.columns, *added),
            types=(*self.inputs.types, *types),
            categories=champion.reader.inputs.categories if isinstance(champion, Outside) else (),
        )

    def start(self, champion: Node, encoder: Encoder, classes: Sequence[Any]) -> Any:
        """The champion's booster, while there is room to add as many trees again as the recipe has."""
        if not isinstance(champion, Outside) or len(champion.classes) != len(classes):
            return None
        assert isinstance(encoder, Inputs)
        raw, own = champion.pyfunc.get_raw_model(), self.estimator((1,), 2)
        booster = booster_of(raw)
        if booster is None or library_of(raw) != library_of(own) or encoder.columns != champion.reader.inputs.columns:
            return None
        grown = booster.current_iteration() if library_of(raw) == "lightgbm" else booster.num_boosted_rounds()
        return booster if grown <= (_MOST_GROWTH - 1) * (own.n_estimators or 100) else None

    def fit_options(self, estimator: Any, pupil: Pupil, cohort: Cohort) -> dict[str, Any]:
        if pupil.start is None:
            return {}
        estimator.set_params(n_estimators=max(1, (estimator.n_estimators or 100) // 2))
        return {"init_model" if library_of(estimator) == "lightgbm" else "xgb_model": pupil.start}

    def between(self, start: Any, scorer: Scorer, share: float) -> Scorer | None:
        from churnflow.students.sklearn.merging import merge_into

        assert isinstance(scorer, Estimator)
        merged = pickle.loads(scorer.pickled)
        return replace(scorer, pickled=cloudpickle.dumps(merged)) if merge_into(merged, start, share) else None

    def save(self, node: Single, interface: "Interface", folder: Path) -> None:
        if interface.flavor != self.flavor or not isinstance(node.scorer, Estimator):
            return super().save(node, interface, folder)
        from churnflow.students.sklearn.native import save_estimator

        return save_estimator(self, node, interface, folder)
