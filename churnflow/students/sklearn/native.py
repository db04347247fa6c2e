"""An estimator student in the champion's own MLflow flavor and file format."""

import importlib
from pathlib import Path
from typing import Any

from churnflow.models.export import pins, quiet_mlflow
from churnflow.models.interface import Interface
from churnflow.runtime.nodes import Single
from churnflow.runtime.scorers import Estimator
from churnflow.students.sklearn.own_recipe import EstimatorRecipe


def save_estimator(recipe: EstimatorRecipe, node: Single, interface: Interface, folder: Path) -> None:
    assert isinstance(node.scorer, Estimator)
    model, libraries = node.scorer.estimator, node.scorer.libraries
    options: dict[str, Any] = {}
    if recipe.booster == "lightgbm":
        model = model.booster_
    elif recipe.booster:
        model = model.get_booster().copy()
        if recipe.booster in ("multi:softmax", "binary:logitraw"):
            model.set_param({"objective": recipe.booster})
    elif recipe.thresholded:
        from sklearn.model_selection import FixedThresholdClassifier

        threshold = interface.form.label_threshold or node.threshold or 0.5
        model = FixedThresholdClassifier(model, threshold=threshold, response_method="predict_proba")
        model.estimator_ = model.estimator
    if recipe.flavor == "sklearn":
        options["pyfunc_predict_fn"] = interface.predict_method
    if recipe.flavor != "xgboost" and not recipe.booster:
        options["serialization_format"] = interface.flavors[recipe.flavor].get("serialization_format", "cloudpickle")
    if options.get("serialization_format") == "skops":
        import skops.io

        # These are the types of the champion's own recipe, which its owner already trusted.
        options["skops_trusted_types"] = skops.io.get_untrusted_types(data=skops.io.dumps(model))
        libraries = (*libraries, "skops")
    with quiet_mlflow():
        importlib.import_module(f"mlflow.{recipe.flavor}").save_model(
            model,
            str(folder),
            signature=interface.signature,
            code_paths=list(interface.code) or None,
            pip_requirements=pins(libraries, interface.requirements),
            **options,
        )
