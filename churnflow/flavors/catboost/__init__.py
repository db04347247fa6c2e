"""CatBoost."""

from churnflow.flavors.catboost.adapter import CatBoost

__all__ = ["CatBoost"]
