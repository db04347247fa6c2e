"""`promote`: judging a registered version, and moving the production alias to it."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from churnflow.data.dataset import Source
from churnflow.flavors.base import Output
from churnflow.promotion.policy import Policy
from churnflow.promotion.registry import Registry
from churnflow.settings import Document
from churnflow.tracking import connect, store_errors
from churnflow.workflows.promote import promote as run_promote
from churnflow.workflows.request import Request
from churnflow.workflows.results import (
    PromoteResult,
)


@store_errors()
def promote(
    model: str,
    data: Source,
    target: Any = None,
    *,
    candidate: str | int | None = None,
    policy: Policy | Document | None = None,
    dry_run: bool = False,
    first: bool = False,
    force: str | None = None,
    pyfunc_only: bool = False,
    ray_address: str | None = None,
    alias: str = "champion",
    positive: Any = None,
    classes: str | Sequence[Any] | None = None,
    output: Output | None = None,
    output_column: str | None = None,
    champion_threshold: float | None = None,
    candidate_classes: str | Sequence[Any] | None = None,
    candidate_output: Output | None = None,
    candidate_threshold: float | None = None,
    unseen: bool = False,
    id: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weight_column: str | None = None,
    strata_column: str | None = None,
    shares: Document | None = None,
    slice: str | Sequence[str] = (),
    cutoffs: str | Sequence[float] | None = None,
    alert_rate: float | str | None = None,
    golden: Source | None = None,
    log_rows: bool = True,
    report: str | PathLike[str] | None = None,
    summary: str | PathLike[str] | None = None,
    accept: str | Sequence[str] = (),
    encoding: str = "utf-8",
    decimal: str = ".",
    separator: str | None = None,
    image_size: int | None = None,
    normalize: str | None = None,
) -> PromoteResult:
    """Judge a registered version against the champion, and make it champion if it passes.

    Args:
        model: The registered model's name.
        data: Labelled rows to judge on, in any form that `retrain` takes. Those that a model is known to have seen are
            left out.
        target: The column of labels, or the labels themselves.
        candidate: A version or an alias. By default the challenger.
        policy: The rules for promotion, as a `Policy`, a mapping or a YAML file.
        dry_run: Judge, and leave the registry as it is.
        first: Make the candidate the first champion.
        force: Promote whatever the verdict, and record this reason.
        pyfunc_only: Production uses only pyfunc, so the champion's native flavor need not be kept.
        ray_address: A Ray cluster on which to read and score a large Parquet or Delta table.
        alias: The production alias.
        positive: The positive class. With two classes, by default the later in sorted order.
        classes: The classes in the order of the scores, for models that do not name them.
        output, output_column: What a model returns, and which column is its label, where that is unclear.
        champion_threshold: The threshold that production puts on the positive class's score.
        candidate_classes, candidate_output: The candidate's, where they differ.
        candidate_threshold: The candidate's, where it differs.
        unseen: Your word that rows which only resemble a model's old ones are new.
        id, group, time: The columns that identify a row, keep rows together, and put them in order.
        weight_column: The column of each row's weight in production.
        strata_column, shares: The column of each row's stratum, and each stratum's share of production.
        slice: Columns to break the comparison down by.
        cutoffs: The scores at which production draws its bands. The decisions there are then what is judged.
        alert_rate: The share of the rows that can be followed up, for the recall and precision among the top scores.
        golden: Labelled rows whose right answers must stay right, whether or not a model trained on them.
        log_rows: False logs no row data, and keeps rare values out of models and slices.
        report, summary: Files to write the HTML report and the Markdown summary to.
        accept: Columns to take as they are, though they look broken.
        encoding, decimal, separator: How a text file is written.
        image_size: Resize a folder's images to this many pixels each way.
        normalize: Give them as channels-first floats: "imagenet", "unit", or three means and three deviations.

    Returns:
        The `verdict`, the `comparison` and `decision` behind it, and whether the candidate was `promoted`.

    Example:
        >>> import churnflow, mlflow
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> x, y = make_classification(9000, n_informative=8, random_state=0)
        >>> first = churnflow.train("fraud", (x[:200], y[:200]))
        >>> new = KNeighborsClassifier(15).fit(x[:3000], y[:3000])
        >>> info = mlflow.sklearn.log_model(
        ...     new, name="model", registered_model_name="fraud", serialization_format="pickle", pip_requirements=[]
        ... )
        >>> churnflow.promote("fraud", (x[3000:], y[3000:]), candidate=2).promoted
        True
    """
    request = Request.of(locals())
    return run_promote(
        Registry(connect(), model, alias), request, candidate=candidate, dry_run=dry_run, first=first, force=force
    )
