"""From what MLflow hands an evaluator to a comparison, and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.models.evaluation import EvaluationArtifact, EvaluationResult

from churnflow.data.dataset import load
from churnflow.errors import InputError
from churnflow.evaluator.judging import judge, log_files, predict
from churnflow.evaluator.options import Options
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
    if config.get("sample_weights") is not None:
        raise InputError("The churn evaluator takes its weights from a column: name it as `weight_column`.")
    options = Options(
        **{key: value for key, value in config.items() if key == "log_rows" or not key.startswith(_MLFLOW_SETTINGS)}
    )
    features = dataset.features_data
    if model is None and dataset.predictions_data is not None:
        features, columns["candidate"] = features.assign(**{_STORED: dataset.predictions_data}), _STORED
    if dataset.has_targets and isinstance(features, pd.DataFrame):
        data = load(features.assign(**{dataset.targets_name: dataset.labels_data}), dataset.targets_name)
    else:
        data = load(features, np.asarray(dataset.labels_data) if dataset.has_targets else None)
    data = options.mark(data)
    comparison = judge(data, predict(data, models, columns, options), options)
    run = Run(MlflowClient(), run_id)
    metrics = {prefix + name: value for name, value in comparison.metrics.items()}
    # MLflow logs a plugin's metrics only when it has a model's id.
    if model_id is None:
        run.log(metrics)
    shown = replace(data, table=data.table.drop(columns=[_STORED], errors="ignore"))
    files = log_files(run, comparison, shown, options, Context(), prefix)
    artifacts = {Path(file).stem: Logged(f"{run.info.artifact_uri}/{file}", content) for file, content in files.items()}
    return EvaluationResult(metrics, artifacts)
