"""Drawing the rows of a production log that are worth labelling, and the file that carries them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import mix
from churnflow.data.folds import uniform
from churnflow.errors import InputError
from churnflow.runtime.values import key_of

FORMAT = 1
# The format's number is part of a column's name, where a spreadsheet cannot lose it.
STRATUM = f"churnflow_stratum_v{FORMAT}"
SHARE = "churnflow_share"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def allocate(available: np.ndarray, wanted: np.ndarray, size: int) -> np.ndarray:
    """Rows per stratum in proportion to `wanted`. What a small stratum cannot supply goes to the rest."""
    counts = np.minimum(available, 1)
    while (left := min(size, available.sum()) - counts.sum()) > 0:
        open_ = np.where(counts < available, wanted, 0)
        extra = np.diff(np.round(left * open_.cumsum() / open_.sum()), prepend=0).astype(int)
        counts = np.minimum(available, counts + extra)
    return counts


def priorities(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A random one for each row number, whoever asks. The rows with the lowest are a fair sample.

    They are exponential, so that those over the rows' weights give a weighted one.
    """
    return -np.log1p(-uniform(mix(mix(numbers.astype(np.uint64)) + np.uint64(seed))))


def draw(
    strata: np.ndarray, numbers: np.ndarray, counts: np.ndarray, wanted: dict[str, float], size: int, seed: int
) -> pd.DataFrame:
    """A shuffled sample of the rows, by their `numbers`: each one's stratum, and that stratum's share of the log.

    Each row stands for `counts` rows of the log.
    """
    members, priority = pd.Series(strata).groupby(strata, sort=True).indices, priorities(numbers, seed)
    if size < len(members):
        raise InputError(f"The size must be at least {len(members)}, the number of strata, got {size}.")
    available = np.array([int(counts[rows].sum()) for rows in members.values()])
    sizes = allocate(available, np.array([wanted.get(name, 1.0) for name in members]), size)
    drawn = [rows[np.argsort(priority[rows])[:count]] for rows, count in zip(members.values(), sizes, strict=True)]
    rows = np.random.default_rng(seed).permutation(np.concatenate(drawn))
    shares = dict(zip(members, available / available.sum(), strict=True))
    return pd.DataFrame({STRATUM: strata[rows], SHARE: [shares[name] for name in strata[rows]]}, index=numbers[rows])


def carried_design(data: Dataset) -> dict[str, float] | None:
    """The shares that a sample file carries, or None for any other file."""
    marks = [name for name in data.table if name.casefold().startswith("churnflow_stratum_v")]
    if not marks:
        return None
    if not data.has([STRATUM]):
        raise InputError(f"{data.name} was sampled by a newer churnflow. Upgrade it.")
    shares = pd.to_numeric(data.column(SHARE), errors="coerce").groupby(data.column(STRATUM).to_numpy())
    if (shares.nunique(dropna=False) > 1).any() or abs(shares.first().sum() - 1) > 1e-6:
        raise InputError(
            f"The shares in {data.name} add up to {shares.first().sum():.6g}, or differ within a stratum. "
            f"Keep some rows of every stratum, and leave the column {SHARE!r} as it was drawn."
        )
    return shares.first().to_dict()


def write(table: pd.DataFrame, path: Path) -> None:
    """Parquet and JSON Lines keep every cell. In CSV and TSV, text that a spreadsheet would run is quoted."""
    endings = set(path.suffixes)
    try:
        if ".parquet" in endings:
            table.to_parquet(path, index=False)
        elif ".jsonl" in endings:
            # pandas' own writer rounds floats.
            records = table.astype(object).where(table.notna(), None).to_dict("records")
            with pd.io.common.get_handle(path, "w", encoding="utf-8", compression="infer") as file:
                file.handle.writelines(json.dumps(record, default=_for_json) + "\n" for record in records)
        elif endings & {".csv", ".tsv"}:
            safe = table.astype(object).apply(lambda column: pd.Series(map(_inert, column), column.index, object))
            safe = safe.rename(columns=_inert)
            safe.to_csv(path, sep="\t" if ".tsv" in endings else ",", index=False)
        else:
            raise InputError(f"The output file must end in .parquet, .csv, .tsv or .jsonl, got {path.name!r}.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}") from error


def _for_json(cell: object) -> object:
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    return cell.isoformat() if hasattr(cell, "isoformat") else key_of(cell)


def _inert(cell: object) -> object:
    runs = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) and any(char in cell for char in "=(|!")
    return f"'{cell}" if runs else cell


def unquote(table: pd.DataFrame) -> pd.DataFrame:
    """Undo what `write` did for spreadsheets, so that models see the cells of the log."""

    def plain(cell: object) -> object:
        return cell[1:] if isinstance(cell, str) and _inert(cell[1:]) == cell != cell[1:] else cell

    text = {name: table[name].map(plain) for name in table if table[name].dtype.kind == "O"}
    return table.assign(**text).rename(columns=plain)
