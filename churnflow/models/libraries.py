"""What is inside a pyfunc, and from which library, without importing any."""

import os
from typing import Any


def spare_gpu_memory() -> None:
    """Otherwise TensorFlow takes nearly all of it on starting, and leaves none for the trials."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def inside(model: Any) -> Any:
    """What a search, a threshold or a freeze wraps. None for any other model."""
    kind = type(model).__name__
    if kind in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
        return getattr(model, "estimator_", model.estimator)
    return model.estimator if kind == "FrozenEstimator" else getattr(model, "best_estimator_", None)


def unwrapped(model: Any) -> Any:
    """The model that reads the columns, inside those wrappers and any calibration."""
    if hasattr(model, "calibrated_classifiers_"):
        return unwrapped(model.calibrated_classifiers_[0].estimator)
    return model if (inner := inside(model)) is None else unwrapped(inner)


def booster_of(model: Any) -> Any:
    """A LightGBM or XGBoost model's bare booster, and None for any other model."""
    if library_of(model) == "lightgbm":
        return getattr(model, "booster_", model)
    if library_of(model) == "xgboost":
        return model.get_booster() if hasattr(model, "get_booster") else model
    return None


def lightgbm_ranges(booster: Any) -> list[str]:
    """For each column "[lowest:highest]", its category codes, or "none" if it never varied."""
    return booster.model_to_string(num_iteration=1).partition("\nfeature_infos=")[2].partition("\n")[0].split()


def rounds_used(booster: Any) -> int:
    """An XGBoost booster that stopped early keeps rounds past its best one."""
    return int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1


def raw_model(pyfunc: Any) -> Any:
    try:
        return pyfunc.get_raw_model()
    except (AttributeError, NotImplementedError):
        return None
