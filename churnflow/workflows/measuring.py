"""All that is measured for a verdict, with or without a registry."""

from collections.abc import Mapping

from churnflow.comparison import Comparison
from churnflow.data.dataset import Dataset
from churnflow.evaluator.golden import with_golden
from churnflow.evaluator.judging import judge
from churnflow.evaluator.options import Options
from churnflow.models.cost import cost_ratios
from churnflow.models.model import Model
from churnflow.promotion.policy import Policy
from churnflow.runtime.predictions import Predictions


def measure(
    champion: Model,
    candidate: Model,
    rows: Dataset,
    answers: Mapping[str, Predictions],
    *,
    options: Options,
    policy: Policy,
    golden: Dataset | None,
) -> Comparison:
    """`answers` are those on the rows, by role. Golden cases and serving costs come from the models themselves."""
    comparison = judge(rows, answers, options.at_threshold_of(champion), policy)
    if golden is not None:
        on_golden = {"champion": champion.score(golden), "candidate": candidate.score(golden)}
        comparison = with_golden(comparison, golden, on_golden, options)
    return comparison.extended(
        facts=cost_ratios(champion, candidate, rows.examples) if policy.needs_serving_cost else None
    )
