"""What is inside a pyfunc, and from which library, without importing any."""

from typing import Any


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def booster_of(model: Any) -> Any:
    """A LightGBM or XGBoost model's bare booster, and None for any other model."""
    if library_of(model) == "lightgbm":
        return getattr(model, "booster_", model)
    if library_of(model) == "xgboost":
        return model.get_booster() if hasattr(model, "get_booster") else model
    return None


def rounds_used(booster: Any) -> int:
    """An XGBoost booster that stopped early keeps rounds past its best one."""
    return int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1


def raw_model(pyfunc: Any) -> Any:
    try:
        return pyfunc.get_raw_model()
    except (AttributeError, NotImplementedError):
        return None
