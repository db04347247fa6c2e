"""Where answers go: confusion matrices, the error transfer table, and what joining the models gives."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from churnflow.comparison.estimates import divide
from churnflow.comparison.tally import Tally

CELLS = "TN", "FP", "FN", "TP"


def cross(first: np.ndarray, second: np.ndarray, weights: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    size = len(names)
    sums = np.bincount(first.astype(np.intp) * size + second, weights, size * size).reshape(size, size)
    return pd.DataFrame(sums, index=list(names), columns=list(names))


def confusion_cell(labels: np.ndarray, answers: np.ndarray, positive: int) -> np.ndarray:
    """Positions in `CELLS`."""
    return 2 * (labels == positive) + (answers == positive)


def error_transfer(cells: Tally, positive: int | None, weighted: bool) -> pd.DataFrame:
    """Rows are the champion's outcome and columns the candidate's: shares of traffic, or row counts."""
    roles = "champion", "candidate"
    names: Sequence[str]
    if positive is None:
        names, (old, new) = ("right", "wrong"), (~cells.right(role) for role in roles)
    else:
        names, (old, new) = CELLS, (confusion_cell(cells["labels"], cells[role], positive) for role in roles)
    table = cross(old, new, cells.weight / cells.total if weighted else cells.rows, names)
    return (table if weighted else table.astype(int)).rename_axis(index="champion", columns="candidate")


def commonest_flips(cells: Tally, names: Sequence[str], limit: int) -> pd.DataFrame:
    flipped = cells.where(cells["champion"] != cells["candidate"])
    shares = flipped.weight / cells.total
    columns = {
        "champion": flipped["champion"],
        "candidate": flipped["candidate"],
        "rows": flipped.rows,
        "churn": shares,
    }
    if "labels" in cells:
        columns |= {
            "good_churn": shares * flipped.right("candidate"),
            "bad_churn": shares * flipped.right("champion"),
        }
    table = pd.DataFrame(columns).groupby(["champion", "candidate"]).sum().nlargest(limit, "churn").reset_index()
    return table.assign(**{role: np.array(names)[table[role]] for role in ("champion", "candidate")})


def outcomes(actual: np.ndarray, flags: dict[str, np.ndarray], weights: np.ndarray) -> pd.DataFrame:
    """A row of rates for each way of flagging the positive class. The first is the champion's."""
    shares, champion_right = weights / weights.sum(), next(iter(flags.values())) == actual
    rows = {
        name: {
            "accuracy": shares @ (said == actual),
            "precision": divide(shares @ (said & actual), shares @ said),
            "recall": divide(shares @ (said & actual), shares @ actual),
            "automation_rate": shares @ ~said,
            "miss_rate": shares @ (actual & ~said),
            "bad_churn": shares @ (champion_right & (said != actual)),
        }
        for name, said in flags.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")
