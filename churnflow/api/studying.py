"""The functions that touch no registry: `study` and `sample`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from churnflow.data.dataset import Source
from churnflow.evaluator.options import Options
from churnflow.flavors.base import Output
from churnflow.search.config import Config
from churnflow.search.space import MethodLike
from churnflow.settings import Document
from churnflow.students.choosing import StudentLike
from churnflow.tracking import store_errors
from churnflow.workflows.request import Request
from churnflow.workflows.results import (
    SampleResult,
    StudyResult,
)
from churnflow.workflows.sample import sample as run_sample
from churnflow.workflows.study import study as run_study


@store_errors()
def study(
    data: Source,
    target: Any = None,
    *,
    student: StudentLike | None = None,
    method: MethodLike | Sequence[MethodLike] | None = None,
    config: Config | Document | None = None,
    seed: int = 0,
    ray_address: str | None = None,
    id: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weight_column: str | None = None,
    strata_column: str | None = None,
    shares: Document | None = None,
    accept: str | Sequence[str] = (),
    encoding: str = "utf-8",
    decimal: str = ".",
    separator: str | None = None,
    image_size: int | None = None,
    normalize: str | None = None,
) -> StudyResult:
    """Compare methods over repeated splits. Each split trains its own champion and students.

    Args:
        data: The labelled rows: a file, an image folder, a pandas, Polars or Arrow table, or `(x, y)`.
        target: The column of labels, or the labels themselves.
        student: What to train: a name such as "mlp", "module:factory", a model's URI, an estimator, a network, a
            function that builds one, or a `Student`.
        method: The methods to search, as names, classes or instances. By default all that the student supports.
        config: The settings, as a `Config`, a mapping or a YAML file. Their `study` part divides the rows.
        seed: For training and sampling. The split ignores it.
        ray_address: A Ray cluster to join. By default Ray starts here, on loopback.
        id, group, time: The columns that identify a row, keep rows together, and put them in order.
        weight_column: The column of each row's weight in production.
        strata_column, shares: The column of each row's stratum, and each stratum's share of production.
        accept: Columns to take as they are, though they look broken.
        encoding, decimal, separator: How a text file is written.
        image_size: Resize a folder's images to this many pixels each way.
        normalize: Give them as channels-first floats: "imagenet", "unit", or three means and three deviations.

    Returns:
        As `rows`, each setting's means and deviations on the splits' test rows.

    Example:
        >>> import churnflow
        >>> from sklearn.datasets import make_classification
        >>> x, y = make_classification(6000, n_informative=8, random_state=0)
        >>> result = churnflow.study((x, y), method="distillation", config={"study": {"splits": 2}})
        >>> result.rows[0]["name"], result.splits
        ('baseline', 2)
    """
    return run_study(Request.of(locals()))


@store_errors()
def sample(
    data: Source,
    design: str,
    size: int,
    out: str | Path | None = None,
    *,
    target: Any = None,
    champion: Any = None,
    candidate: Any = None,
    champion_column: str | None = None,
    candidate_column: str | None = None,
    seed: int = 0,
    ray_address: str | None = None,
    id: str | None = None,
    positive: Any = None,
    classes: str | Sequence[Any] | None = None,
    output: Output | None = None,
    output_column: str | None = None,
    champion_threshold: float | None = None,
    candidate_classes: str | Sequence[Any] | None = None,
    candidate_output: Output | None = None,
    candidate_threshold: float | None = None,
    accept: str | Sequence[str] = (),
    encoding: str = "utf-8",
    decimal: str = ".",
    separator: str | None = None,
    image_size: int | None = None,
    normalize: str | None = None,
) -> SampleResult:
    """Draw the rows of a production log that are worth labelling. They carry their strata and shares.

    Args:
        data: The log: a file, or a pandas, Polars or Arrow table.
        design: "disagreement" draws mostly rows that flip. "class" draws evenly by `target`, or without one by the
            champion's answer. "cell" draws evenly over the champion's confusion cells.
        size: How many rows to draw.
        out: A new file to write them to.
        target: The column of labels, if the log has one.
        champion, candidate: The models, as URIs, folders or objects.
        champion_column, candidate_column: In their place, the columns of their stored predictions.
        seed: For training and sampling. The split ignores it.
        ray_address: A Ray cluster on which to read and score a large Parquet or Delta table.
        id: The column that identifies a row.
        positive: The positive class. With two classes, by default the later in sorted order.
        classes: The classes in the order of the scores, for models that do not name them.
        output, output_column: What a model returns, and which column is its label, where that is unclear.
        champion_threshold: The threshold that production puts on the positive class's score.
        candidate_classes, candidate_output: The candidate's, where they differ.
        candidate_threshold: The candidate's, where it differs.
        accept: Columns to take as they are, though they look broken.
        encoding, decimal, separator: How a text file is written.
        image_size: Resize a folder's images to this many pixels each way.
        normalize: Give them as channels-first floats: "imagenet", "unit", or three means and three deviations.

    Returns:
        The rows, as `table`.

    Example:
        >>> import churnflow, pandas as pd
        >>> log = pd.DataFrame({"old": [0] * 900 + [1] * 100, "new": [0] * 950 + [1] * 50})
        >>> drawn = churnflow.sample(log, "disagreement", 50, champion_column="old", candidate_column="new").table
        >>> int((drawn.old != drawn.new).sum())
        39
    """
    options = Options.among(locals())
    models, columns = (
        {"champion": champion, "candidate": candidate},
        {"champion": champion_column, "candidate": candidate_column},
    )
    return run_sample(
        data,
        target,
        options,
        design=design,
        size=size,
        out=out,
        models=models,
        columns=columns,
        seed=seed,
        ray_address=ray_address,
    )
