"""Finding the estimators inside scikit-learn's wrappers and pipelines, without importing any of them."""

from typing import Any


def is_a(model: Any, *class_names: str) -> bool:
    return any(kind.__name__ in class_names for kind in type(model).__mro__)


def is_frozen(model: Any) -> bool:
    return is_a(model, "FrozenEstimator")


def is_thresholded(model: Any) -> bool:
    return is_a(model, "FixedThresholdClassifier", "TunedThresholdClassifierCV")


def is_calibrated(model: Any) -> bool:
    return is_a(model, "CalibratedClassifierCV")


def is_pipeline(model: Any) -> bool:
    return is_a(model, "Pipeline")


def inside(model: Any) -> Any:
    """What a search, a threshold, a calibration or a freeze wraps, trained if that is. None for any other model."""
    if is_frozen(model):
        return model.estimator
    if is_thresholded(model):
        return getattr(model, "estimator_", model.estimator)
    if is_calibrated(model):
        trained = getattr(model, "calibrated_classifiers_", None)
        return trained[0].estimator if trained else model.estimator
    return getattr(model, "best_estimator_", None)


def unwrapped(model: Any) -> Any:
    return model if (inner := inside(model)) is None else unwrapped(inner)


def predicting_steps(pipeline: Any) -> list[Any]:
    """imbalanced-learn's samplers run only during the fit."""
    return [step for _, step in pipeline.steps if step not in (None, "passthrough") and not _is_sampler(step)]


def _is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def first_step(model: Any) -> Any:
    """The estimator that reads the columns."""
    model = unwrapped(model)
    return first_step(steps[0]) if is_pipeline(model) and (steps := predicting_steps(model)) else model


def last_step(model: Any) -> Any:
    """The classifier itself."""
    model = unwrapped(model)
    return last_step(model.steps[-1][1]) if is_pipeline(model) else model
