"""The `churn` evaluator for `mlflow.models.evaluate`.

MLflow imports this on anyone's first evaluation, so the rest of churnflow loads only when it is chosen.
"""

from functools import cached_property
from typing import Any

from mlflow.data.code_dataset_source import CodeDatasetSource
from mlflow.data.pandas_dataset import PandasDataset
from mlflow.models.evaluation import EvaluationResult, ModelEvaluator

MODEL_TYPES = "classifier", "churn"


def _own(config: Any) -> dict[str, Any]:
    config = config or {}
    return dict(config["churn"] if isinstance(config.get("churn"), dict) else config)


class ChurnEvaluator(ModelEvaluator):
    """The model type "churn" needs no targets."""

    name = "churn"

    @classmethod
    def can_evaluate(cls, *, model_type: str, evaluator_config: Any, **kwargs: Any) -> bool:
        asked = bool({"champion", "champion_column"} & set(_own(evaluator_config)))
        return model_type == "churn" or (model_type in MODEL_TYPES and asked)

    def evaluate(
        self, *, dataset: Any, run_id: str, evaluator_config: Any, model: Any = None, **kwargs: Any
    ) -> EvaluationResult:
        from churnflow.evaluator.plugin import evaluate

        return evaluate(dataset, model, _own(evaluator_config), run_id, kwargs.get("model_id"))


class _SampledSchema(PandasDataset):
    @cached_property
    def schema(self) -> Any:
        return PandasDataset(self.df.head(100), self.source, digest=self.digest).schema


def evaluation_data(
    table: Any, *, targets: str | None = None, predictions: str | None = None, name: str | None = None
) -> PandasDataset:
    """A DataFrame for `mlflow.models.evaluate`, sparing it the inference of a schema from every row."""
    return _SampledSchema(table, CodeDatasetSource({}), targets=targets, predictions=predictions, name=name)
