"""The form of a model's output: how to read it, and how to answer in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .answers import Answers, decide, log, softmax


@dataclass(frozen=True)
class Form:
    """What `predict` returns.

    `fields` gives each column's meaning: "label", "index" (the label's position), "top_score" (the
    label's probability), "probability:K" or "logit:K" (of class K), or "margin" (the log odds of
    the second of two classes). `names` are the column names of a table, and `types` NumPy types.

    `label_threshold` is set where production puts a threshold of its own on the scores. The model is tuned to
    that one, while the labels that `predict` gives go on following this one, as the champion's did.
    """

    fields: tuple[str, ...] = ("label",)
    container: str = "vector"  # or "matrix", "series", "list", "table", "records"
    names: tuple[Any, ...] = ()
    types: tuple[str, ...] = ()
    label_threshold: float | None = None

    def read(self, output: Any, classes: Sequence[Any], threshold: float | None) -> Answers:
        table = tabulate(output)
        columns = {field: table.iloc[:, position] for position, field in enumerate(self.fields)}
        probabilities = _probabilities(columns)
        if "label" in columns:
            if columns["label"].hasnans:
                raise ValueError("The model gave no label for some rows.")
            codes, values = pd.factorize(columns["label"])
            answers = Answers(tuple(values.tolist()), codes)
            if probabilities is None:
                return answers
            return Answers(tuple(classes), answers.over(classes).labels, probabilities)
        if "index" in columns:
            return Answers(tuple(classes), columns["index"].to_numpy(dtype=np.intp), probabilities)
        assert probabilities is not None
        return decide(classes, probabilities, threshold)

    def write(self, answers: Answers, index: pd.Index | None = None) -> Any:
        if self.label_threshold is not None:
            answers = decide(answers.classes, answers.soft, self.label_threshold)
        columns = [_column(field, answers) for field in self.fields]
        if self.types:
            columns = [column.astype(kind) for column, kind in zip(columns, self.types, strict=True)]
        if self.container in ("table", "records"):
            table = pd.DataFrame(dict(zip(self.names, columns, strict=True)), index=index)
            return table if self.container == "table" else table.to_dict("records")
        if self.container == "series":
            return pd.Series(columns[0], index=index, name=self.names[0])
        array = np.stack(columns, axis=1) if self.container == "matrix" or len(columns) > 1 else columns[0]
        return array.tolist() if self.container == "list" else array


def tabulate(output: Any) -> pd.DataFrame:
    """Any output as a table with a row per answer."""
    plain = isinstance(output, pd.DataFrame | pd.Series | list | dict)
    return pd.DataFrame(output if plain else np.asarray(output))


def _probabilities(columns: dict[str, pd.Series]) -> np.ndarray | None:
    scores = [field for field in columns if field.startswith(("probability", "logit", "margin"))]
    if not scores:
        return None
    values = np.stack([columns[field].to_numpy(dtype=np.float64) for field in sorted(scores, key=_class)], 1)
    if np.isnan(values).any():
        raise ValueError("The model gave NaN scores for some rows.")
    if scores == ["margin"]:
        return softmax(np.hstack([np.zeros_like(values), values]))
    if scores[0].startswith("logit"):
        return softmax(values)
    return np.hstack([1 - values, values]) if len(scores) == 1 else values


def _class(field: str) -> int:
    return int(field.partition(":")[2] or 0)


def _column(field: str, answers: Answers) -> np.ndarray:
    if field == "label":
        return pd.Index(answers.classes).to_numpy()[answers.labels]
    if field == "index":
        return answers.labels
    if field == "top_score":
        return answers.soft[np.arange(len(answers.labels)), answers.labels]
    if field == "margin":
        return log(answers.soft[:, 1]) - log(answers.soft[:, 0])
    column = answers.soft[:, _class(field)]
    return log(column) if field.startswith("logit") else column
