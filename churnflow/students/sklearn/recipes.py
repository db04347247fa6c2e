"""Students with scikit-learn's interface: its own estimators and pipelines, LightGBM and XGBoost."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
from pydantic import field_validator

from churnflow.errors import InputError, optional_import
from churnflow.models.libraries import library_of
from churnflow.runtime.encoders import Encoder, Inputs
from churnflow.runtime.nodes import Node
from churnflow.runtime.scorers import Estimator, Scorer
from churnflow.runtime.values import Features, positions
from churnflow.students import factory
from churnflow.students.base import Cohort, Pupil, Student

# What a class-weighted estimator must be set to while churnflow applies those weights itself.
_UNWEIGHTED = {"class_weight": None, "scale_pos_weight": 1.0, "is_unbalance": False}
_BAGGED_SHARE = 0.85


def last_step(estimator: Any) -> Any:
    return last_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


class EstimatorStudent(Student):
    """`params` are set on the estimator that `build` makes."""

    params: dict[str, Any] = {}

    @field_validator("params")
    @classmethod
    def _typed(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Values from YAML are text until something says what they are."""

        def typed(value: Any) -> Any:
            with suppress(TypeError, ValueError):
                return json.loads(value.lower() if value in ("True", "False") else value)
            return [typed(item) for item in value] if isinstance(value, list) else value

        return {name: typed(value) for name, value in params.items()}

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        raise NotImplementedError

    def estimator(self, shape: tuple[int, ...], classes: int) -> Any:
        try:
            return self.build(shape, classes).set_params(**self.params)
        except ValueError as error:
            raise InputError(f"In the student's params: {error}") from error

    def names(self, classes: Sequence[Any]) -> np.ndarray:
        """The values that the estimator is fitted on."""
        return np.arange(len(classes))

    def fit_options(self, estimator: Any, pupil: Pupil, cohort: Cohort) -> dict[str, Any]:
        return {}

    def class_weights(self, labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray | None:
        params = last_step(self.estimator((1,), len(classes))).get_params(deep=False)
        given, weights = params.get("class_weight"), np.ones(len(classes))
        if isinstance(given, str) or params.get("is_unbalance"):
            weights = len(labels) / len(classes) / np.bincount(labels, minlength=len(classes)).clip(min=1)
        elif given:
            weights = np.append(list(given.values()), 1.0)[positions(self.names(classes), given)]
        if len(classes) == 2:
            weights[1] *= params.get("scale_pos_weight") or 1
        return None if (weights == 1).all() else weights

    def train(self, cohort: Cohort) -> Sequence[Scorer | None]:
        with warnings.catch_warnings(action="ignore"):
            return [self._train_one(pupil, cohort) for pupil in cohort.pupils]

    def _train_one(self, pupil: Pupil, cohort: Cohort) -> Estimator:
        from churnflow.students.sklearn.fitting import fit

        estimator, lesson = self.estimator(cohort.x.shape[1:], len(cohort.classes)), pupil.lesson
        last, names = last_step(estimator), self.names(cohort.classes)
        params = last.get_params(deep=False)
        during = {name: value for name, value in _UNWEIGHTED.items() if params.get(name) not in (None, value)}
        # The trial's own thread limit applies, not the count that suited the champion's machine.
        during |= {"n_jobs": cohort.threads} if "n_jobs" in params else {}
        seeds = [
            name
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and (pupil.varied or value is None)
        ]
        estimator.set_params(**dict.fromkeys(seeds, pupil.seed % 2**31))
        if pupil.varied:
            in_bag = np.random.default_rng(pupil.seed).random(len(cohort.labels)) < _BAGGED_SHARE
            lesson = replace(lesson, weights=lesson.weights * in_bag)
        last.set_params(**during)
        fit(
            estimator,
            cohort.x,
            cohort.labels,
            lesson,
            names,
            pupil.seed,
            **self.fit_options(last, pupil, cohort),
        )
        last.set_params(**{name: params[name] for name in during})
        parts = [estimator, *estimator.get_params().values()]
        libraries = {
            "sklearn",
            "cloudpickle",
            *(library_of(part) for part in parts if hasattr(part, "fit")),
        }
        return Estimator(
            cloudpickle.dumps(estimator),
            tuple(sorted(libraries)),
            tuple(positions(names, estimator.classes_).tolist()),
        )


class BoostedTrees(EstimatorStudent):
    """scikit-learn's histogram gradient boosting, stopped early on the selection rows."""

    name = "boosted_trees"

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(
            max_iter=max(1000 // classes, 30),
            max_features=0.5,
            l2_regularization=1.0,
            early_stopping=False,
            n_iter_no_change=20,
        )

    def fit_options(self, estimator: Any, pupil: Pupil, cohort: Cohort) -> dict[str, Any]:
        from churnflow.students.sklearn.fitting import hard_rows

        if pupil.check is None:
            return {}
        rows, classes, weights = hard_rows(pupil.check)
        estimator.set_params(early_stopping=True)
        return {"X_val": cohort.check_x[rows], "y_val": classes, "sample_weight_val": weights}


class LightGbm(EstimatorStudent):
    name = "lightgbm"

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        return optional_import("lightgbm", "lightgbm").LGBMClassifier(verbose=-1)


class XgBoost(EstimatorStudent):
    name = "xgboost"

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        return optional_import("xgboost", "xgboost").XGBClassifier(enable_categorical=True)


class EstimatorFactory(EstimatorStudent):
    """A pipeline is given the columns as they are; a bare estimator gets them encoded."""

    name = "estimator_factory"

    factory: str

    def build(self, shape: tuple[int, ...], classes: int) -> Any:
        return factory.build(self.factory, shape, classes)

    def encoder(self, features: Features, names: Sequence[str], champion: Node | None) -> Encoder:
        if hasattr(self.build((1,), 2), "steps"):
            return Inputs(tuple(names), (None,) * len(names))
        return super().encoder(features, names, champion)
