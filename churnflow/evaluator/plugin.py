"""From what MLflow hands an evaluator to a comparison, and back."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.models.evaluation import EvaluationArtifact, EvaluationResult

from churnflow.console import note
from churnflow.data.dataset import load
from churnflow.errors import InputError
from churnflow.evaluator.judging import judge, log_files
from churnflow.evaluator.options import Options
from churnflow.evaluator.predicting import predict
from churnflow.report.page import Context
from churnflow.tracking import Run

_STORED = "candidate's prediction"
# With `evaluators=None` every evaluator gets the same settings, so those of MLflow's own must pass.
_MLFLOW_SETTINGS = (
    "log_",
    "explainability_",
    "max_classes_for",
    "col_mapping",
    "average",
    "sample_weights",
    "label_list",
)


class Logged(EvaluationArtifact):
    """A table or a text."""

    def _save(self, output_artifact_path: str) -> None:
        is_table = isinstance(self.content, pd.DataFrame)
        Path(output_artifact_path).write_text(
            self.content.to_json(orient="split", index=False) if is_table else self.content, "utf-8"
        )

    def _load_content_from_file(self, local_artifact_path: str) -> Any:
        if local_artifact_path.endswith(".json"):
            return pd.read_json(local_artifact_path, orient="split", dtype=False)
        return Path(local_artifact_path).read_text("utf-8")


def _features(dataset: Any) -> Any:
    """An array whose columns the user has named is a table. MLflow names the others feature_1 and so on."""
    features, names = dataset.features_data, dataset.feature_names
    if isinstance(features, pd.DataFrame) or all(
        re.fullmatch(f"feature_0*{number}", str(name)) for number, name in enumerate(names, start=1)
    ):
        return features
    return pd.DataFrame(features, columns=names).infer_objects()


def evaluate(dataset: Any, model: Any, config: dict[str, Any], run_id: str, model_id: str | None) -> EvaluationResult:
    models = {
        "champion": config.pop("champion", None),
        "baseline": config.pop("baseline", None),
        "candidate": model,
    }
    columns = {role: config.pop(f"{role}_column", None) for role in ("champion", "baseline")}
    prefix = config.pop("metric_prefix", "")
    if "pos_label" in config:
        config.setdefault("positive", config.pop("pos_label"))
    if model is not None and dataset.predictions_name:
        config.setdefault("output_column", dataset.predictions_name)
    if config.get("sample_weights") is not None:
        raise InputError("The churn evaluator takes its weights from a column: name it as `weight_column`.")
    options = Options(
        **{key: value for key, value in config.items() if key == "log_rows" or not key.startswith(_MLFLOW_SETTINGS)}
    )
    features = _features(dataset)
    if model is None and dataset.predictions_data is not None:
        features, columns["candidate"] = features.assign(**{_STORED: dataset.predictions_data}), _STORED
    labels = np.asarray(dataset.labels_data) if dataset.has_targets else None
    if labels is not None and isinstance(features, pd.DataFrame) and dataset.targets_name not in (None, *features):
        data = load(features.assign(**{dataset.targets_name: labels}), dataset.targets_name)
    else:
        data = load(features, labels)
    predicted = predict(options.mark(data), models, columns, options)
    for line in predicted.notes:
        note(line)
    comparison = judge(predicted.rows, predicted.answers, options)
    run = Run(MlflowClient(), run_id)
    metrics = {prefix + name: value for name, value in comparison.metrics.items()}
    # MLflow logs a plugin's metrics only when it has a model's id.
    if model_id is None:
        run.log(metrics)
    shown = [name for name in predicted.columns if name != _STORED]
    files = log_files(run, comparison, predicted.rows, shown, options, Context(notes=predicted.notes), prefix)
    artifacts = {Path(file).stem: Logged(f"{run.info.artifact_uri}/{file}", content) for file, content in files.items()}
    return EvaluationResult(metrics, artifacts)
