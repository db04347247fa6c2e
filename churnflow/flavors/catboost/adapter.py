"""CatBoost's classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from churnflow.flavors.boosters import BoosterAdapter
from churnflow.flavors.catboost import trees
from churnflow.flavors.estimators import FitJob, Untrained, stopping_settings
from churnflow.flavors.interface import Interface
from churnflow.flavors.learnt import Learnt
from churnflow.runtime.values import positions

_CLASS_WEIGHTS = "class_weights", "auto_class_weights", "scale_pos_weight"
_EARLY_STOPPING = "od_type", "od_wait", "od_pval", "early_stopping_rounds", "use_best_model", "best_model_min_trees"
_SPECIAL_COLUMNS = "cat_features", "text_features", "embedding_features"
_ROUNDS = "n_estimators", "num_boost_round", "num_trees", "iterations"
# These belong to one run or one machine, and not to the recipe.
_NOT_RECIPE = (
    "verbose",
    "silent",
    "logging_level",
    "train_dir",
    "save_snapshot",
    "snapshot_file",
    "task_type",
    "devices",
)
# CatBoost refuses these in a fit that starts from given logits.
_NOT_WARM = "boost_from_average", "posterior_sampling"


class CatBoost(BoosterAdapter):
    packages = ("catboost",)
    flavors = ("catboost",)
    passes_params = False
    text_type = "string"
    rounds_params = _ROUNDS
    default_rounds = 1000

    def is_trained(self) -> bool:
        return self.model.is_fitted()

    def rounds(self) -> int:
        return self.model.tree_count_

    def predicts_likeliest(self) -> bool:
        """Its file may hold a threshold."""
        return super().predicts_likeliest() and (
            len(self.classes()) > 2 or self.model.get_probability_threshold() == 0.5
        )

    def column_names(self) -> Sequence[str]:
        return () if self.unnamed_columns() else self.model.feature_names_

    def unnamed_columns(self) -> int | None:
        names = self.model.feature_names_
        return len(names) if names == list(map(str, range(len(names)))) else None

    def learnt(self, names: Sequence[str]) -> dict[str, Learnt]:
        """It keeps only hashes of its categories."""
        if len(names) != len(self.model.feature_names_):
            return {}
        numbers = {names[at]: Learnt("numbers", varied=bool(cuts)) for at, cuts in self.model.get_borders().items()}
        return numbers | {names[at]: Learnt("text") for at in self.model.get_text_feature_indices()}

    def classes(self) -> tuple[Any, ...]:
        return super().classes() if self.is_trained() else ()

    def untrained(self, params: Mapping[str, Any]) -> Untrained:
        from catboost import CatBoostClassifier

        if not self.is_trained():
            return super().untrained(params)
        model, stopping = self.model, {}
        settings = {name: value for name, value in model.get_params().items() if name not in _EARLY_STOPPING}
        if model.tree_count_ < (every := model.get_all_params())["iterations"]:
            # It stopped early. The default learning rate would change with the number of rounds.
            settings = {name: value for name, value in settings.items() if name not in (*_ROUNDS, "eta")}
            settings |= {"iterations": model.tree_count_, "learning_rate": every["learning_rate"]}
            stopping = stopping_settings(every.get("od_wait"), every["iterations"])
        # These may have been arguments of `fit`. As tuples, they survive scikit-learn's `clone`.
        for kind in ("cat", "text", "embedding"):
            found = getattr(model, f"get_{kind}_feature_indices")()
            settings.pop(f"{kind}_features", None)
            names = found if self.unnamed_columns() else [model.feature_names_[at] for at in found]
            settings |= {f"{kind}_features": tuple(names)} if found else {}
        leaves = trees.first_leaf_weights(model)
        weighted = not settings.keys() & _CLASS_WEIGHTS and not np.allclose(leaves, leaves.round(), atol=0.01, rtol=0)
        return Untrained(CatBoostClassifier(**settings), stopping, weighted=weighted)

    def fit_only_setting(self) -> str | None:
        is_lost = self.model.get_cat_feature_indices() and "cat_features" not in self.model.get_params()
        return "cat_features" if is_lost else None

    def class_weights(self, labels: np.ndarray, names: np.ndarray) -> np.ndarray | None:
        params = self.model.get_params()
        if (kind := params.get("auto_class_weights")) in ("Balanced", "SqrtBalanced"):
            counts = np.bincount(labels, minlength=len(names)).clip(min=1)
            return (counts.max() / counts) ** (1 if kind == "Balanced" else 0.5)
        if (given := params.get("class_weights")) is None:
            return super().class_weights(labels, names)
        if not isinstance(given, Mapping):
            given = dict(zip(params.get("class_names", names), given, strict=False))
        return np.append(list(given.values()), 1.0)[positions(names, given)]

    def can_grow(self, start: Any) -> bool:
        if not super().can_grow(start) or not trees.has_plain_columns(start):
            return False
        if (is_symmetric := trees.is_symmetric(self.model.get_params())) != trees.is_symmetric(start.get_all_params()):
            return False
        # Only symmetric trees can keep two models' statistics of the same categorical column.
        return is_symmetric or not start.get_cat_feature_indices()

    def fit(self, job: FitJob) -> Any:
        """A fitted model refuses `set_params`, so this builds one with the settings for training."""
        from catboost import Pool

        dropped = (*_NOT_RECIPE, *(_CLASS_WEIGHTS if job.has_class_weights else ()), "class_names", "classes_count")
        settings = {name: value for name, value in self.model.get_params().items() if name not in dropped}
        seeds = [settings.pop(name) for name in ("random_seed", "random_state") if name in settings]
        settings |= {"random_seed": job.seed if job.reseed or not seeds else seeds[0], "thread_count": job.threads}
        if settings.get("loss_function") == "Logloss" and len(job.names) > 2:
            settings["loss_function"] = "MultiClass"
        if isinstance(job.x, pd.DataFrame) and (added := _text_columns(job.x, settings)):
            settings["cat_features"] = (*settings.get("cat_features", ()), *added)
        settings |= self._rounds_for(job) if job.start is None else {}
        if stopping := job.early_stopping:
            settings |= {"iterations": stopping["max_rounds"], "early_stopping_rounds": stopping["patience"]}
            x, labels, weights = job.eval_set()
            special = {name: settings[name] for name in _SPECIAL_COLUMNS if name in settings}
            job = replace(job, keywords={"eval_set": Pool(x, labels, weight=weights, **special)})
        settings |= {"logging_level": "Silent", "allow_writing_files": False}
        if job.start is not None and (grown := self._grown(settings, job)) is not None:
            return grown
        self.fit_as_set(model := type(self.model)(**settings), job)
        return model

    def _grown(self, settings: Mapping[str, Any], job: FitJob) -> Any:
        """The start's trees, and new ones that go on from its logits. None if CatBoost cannot join the two.

        `init_model` does the same, but then averages the old and the new CTR tables, which changes what both predict.
        """
        from catboost import CatBoostError

        settings = {name: value for name, value in settings.items() if name not in _NOT_WARM}
        if not settings.keys() & {"learning_rate", "eta"}:
            # The default would rise, since there are fewer rounds.
            settings["learning_rate"] = job.start.get_all_params().get("learning_rate")
        model = type(self.model)(**settings | self._rounds_for(job) | {"model_shrink_rate": 0})

        def fit(x: Any, labels: np.ndarray, **keywords: Any) -> None:
            model.fit(x, labels, baseline=trees.logits(job.start, x, job.threads), **keywords)

        try:
            self.fit_as_set(SimpleNamespace(fit=fit), job)
        except CatBoostError:  # A fault of the recipe or the rows will show again in the fresh fit.
            return None
        return trees.add(job.start, model, (1.0, 1.0))

    def merged(self, champion: Any, champion_share: float) -> Any:
        if CatBoost.rank(champion) is None:
            return None
        return trees.add(champion, self.model, (champion_share, 1 - champion_share))

    def _shrunk(self, max_rounds: int, x: Any) -> Any:
        return trees.within(self.model, max_rounds, x)

    @classmethod
    def save_native(cls, model: Any, interface: Interface, folder: Path) -> None:
        import mlflow.catboost

        file_format = interface.flavor_settings.get("save_format", "cbm")
        mlflow.catboost.save_model(model, format=file_format, **cls.save_arguments(model, interface, folder))


def _text_columns(x: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    """Those that the settings do not name, and that CatBoost would refuse as numbers."""
    named = {column for kind in _SPECIAL_COLUMNS for column in settings.get(kind, ())}
    return [name for at, (name, kind) in enumerate(x.dtypes.items()) if kind.kind == "O" and not {at, name} & named]
