"""From what MLflow hands an evaluator to a comparison, and back."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.models.evaluation import EvaluationArtifact, EvaluationResult

from churnflow.comparison import Comparison
from churnflow.console import note
from churnflow.data.dataset import load
from churnflow.errors import InputError
from churnflow.evaluator.extra_metrics import own_functions
from churnflow.evaluator.golden import read_golden, with_golden
from churnflow.evaluator.judging import judge, log_files
from churnflow.evaluator.options import Options
from churnflow.evaluator.predicting import Predicted, load_models, predict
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


def _meanings(dataset: Any, table: pd.DataFrame, mapping: dict[str, Any]) -> dict[str, Any]:
    """For the parameters of extra metrics: a column, or the word "predictions" or "targets"."""
    found = dict[str, Any](table.items()) | {"predictions": "predictions", "targets": "targets"}
    found |= {dataset.predictions_name: "predictions", dataset.targets_name: "targets"}
    return found | {name: found.get(column) for name, column in mapping.items() if isinstance(column, str)}


def _gives_scores(predicted: Predicted, comparison: Comparison) -> bool:
    """Whether what MLflow calls the candidate's predictions are scores."""
    if (model := predicted.models.get("candidate")) is not None:
        return "label" not in model.output_format.fields
    return comparison.overall.has("candidate's scores")


def evaluate(
    dataset: Any, model: Any, config: dict[str, Any], run_id: str, model_id: str | None, extra_metrics: Sequence[Any]
) -> EvaluationResult:
    models = {
        "champion": config.pop("champion", None),
        "baseline": config.pop("baseline", None),
        "candidate": model,
    }
    columns = {role: config.pop(f"{role}_column", None) for role in ("champion", "baseline")}
    prefix, golden = config.pop("metric_prefix", ""), config.pop("golden", None)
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
    predicted = predict(options.mark(data), load_models(models, columns), columns, options)
    for line in predicted.notes:
        note(line)
    comparison = judge(predicted.rows, predicted.answers, options.at_threshold_of(predicted.models.get("champion")))
    if cases := read_golden(golden, data, options):
        if model is None:
            predicted = replace(predicted, stored=predicted.stored | {"candidate": dataset.predictions_name})
        comparison = with_golden(comparison, cases, predicted.on_other_rows(cases, options), options)
    meanings = _meanings(dataset, predicted.rows.table, config.get("col_mapping") or {})
    functions = own_functions(extra_metrics, comparison, meanings, takes_scores=_gives_scores(predicted, comparison))
    comparison = comparison.extended(metrics=functions)
    # MLflow's own evaluator gives the candidate's value under the metric's bare name.
    found = {name: comparison.metrics[f"candidate_{name}"] for name in functions} | comparison.metrics
    run, metrics = Run(MlflowClient(), run_id), {prefix + name: value for name, value in found.items()}
    # MLflow logs a plugin's metrics only when it has a model's id.
    if model_id is None:
        run.log(metrics)
    shown = [name for name in predicted.columns if name != _STORED]
    files = log_files(run, comparison, predicted.rows, shown, options, Context(notes=predicted.notes), prefix)
    artifacts = {Path(file).stem: Logged(f"{run.info.artifact_uri}/{file}", content) for file, content in files.items()}
    return EvaluationResult(metrics, artifacts)
