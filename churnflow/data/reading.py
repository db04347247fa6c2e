"""Files in, a table of their cells out, with an array beside it for images and `.npz` files."""

import glob
import io
import posixpath
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from churnflow.data.images import ENDINGS, Decoder, image_names, read_images
from churnflow.data.locations import Location, reading
from churnflow.data.parquet import ParquetTable, partition_table
from churnflow.errors import InputError, listing
from churnflow.settings import Settings

ARRAY_TARGET = "y"
_RAGGED = "its rows do not all have the same number of fields. Look for a cut-off line, a footer or a stray quote."
_HEADER_CHARACTERS = 2_000_000
_KINDS = {
    ".parquet": "Parquet", ".pq": "Parquet", ".csv": "text", ".tsv": "text", ".xlsx": "workbook", ".npz": "arrays",
    ".jsonl": "JSON Lines", ".ndjson": "JSON Lines", ".json": "JSON Lines", **dict.fromkeys(ENDINGS, "images"),
}  # fmt: skip


class Dialect(Settings):
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    decimal: str = "."
    separator: str | None = None
    image_size: int | None = None
    normalize: str | None = None


class Contents(NamedTuple):
    """`untyped` is set for a file that does not say what its cells are, so that all of them are text.

    `unread` are the columns that were not needed.
    """

    table: pd.DataFrame
    array: np.ndarray | None = None
    untyped: bool = False
    unread: tuple[str, ...] = ()


def open_parquet(location: Location) -> ParquetTable | None:
    """None if the location holds something else."""
    with reading(location.name):
        if any(file.startswith(f"{location.base}/_delta_log/") for file in location.hidden):
            return ParquetTable.of_delta(location)
        kind, files = _data_files(location)
        return ParquetTable.of(location, files) if kind == "Parquet" else None


def read(location: Location, dialect: Dialect, columns: Collection[str] | None = None) -> Contents:
    """A format that stores its columns apart gives only the `columns`, if those are named."""
    if parquet := open_parquet(location):
        return Contents((parquet := parquet.only(columns)).read(), unread=parquet.unread)
    kind, files = _data_files(location)
    if kind == "images":
        return _read_images(location, dialect)
    parts = []
    for file in files:
        with reading(posixpath.basename(file)), tempfile.TemporaryDirectory() as scratch:
            parts.append(_read_file(location.on_disk(file, scratch), kind, dialect))
    return parts[0] if location.is_one_file else _joined(parts, location, files)


def _kind(file: str) -> str | None:
    endings = (ending.lower() for ending in reversed(PurePosixPath(file).suffixes[-2:]))
    return next((_KINDS[ending] for ending in endings if ending in _KINDS), None)


def _data_files(location: Location) -> tuple[str, list[str]]:
    """What the location holds, and the files of that kind. A README beside them is no data."""
    if location.is_one_file:
        kind = _kind(location.files[0])
        return "text" if kind in (None, "images") else str(kind), list(location.files)
    if any("/.hoodie/" in file or file.endswith(".metadata.json") for file in (*location.files, *location.hidden)):
        raise InputError(
            f"{location.name} is an Iceberg or Hudi table, whose files include rows that were replaced or deleted. "
            "Export it as Parquet or Delta."
        )
    kinds = Counter(filter(None, map(_kind, location.files)))
    if not kinds:
        # Hive and Athena give their Parquet files no ending.
        if files := [file for file in location.files if not PurePosixPath(file).suffix]:
            return "Parquet", files
        raise InputError(f"{location.name} has no tables or images. An image folder has one subfolder per class.")
    in_subfolders = [
        file for file in location.files if _kind(file) == "images" and "/" in file[len(location.base) + 1 :]
    ]
    kinds.pop("images", None)
    if len(in_subfolders) >= kinds.total():
        return "images", in_subfolders
    if len(kinds) > 1:
        raise InputError(f"{location.name} has files of several kinds: {listing(kinds)}. Pick one with a glob.")
    return next(iter(kinds)), [file for file in location.files if _kind(file) in kinds]


def _read_file(path: Path, kind: str, dialect: Dialect) -> Contents:
    try:
        if kind == "arrays":
            return _read_arrays(path)
        if kind == "JSON Lines":
            exact = {"dtype": False, "precise_float": True}
            encoding = "utf-8-sig" if dialect.encoding == "utf-8" else dialect.encoding
            return Contents(pd.read_json(path, lines=True, encoding=encoding, **exact))
        if kind == "workbook":
            cells = pd.read_excel(path, header=None, dtype=object, na_filter=False)
            # A workbook's numbers have no decimal mark of their own.
            cells = cells.map(lambda cell: str(cell).replace(".", dialect.decimal) if type(cell) is float else cell)
            return Contents(_below_title(cells), untyped=True)
        return Contents(_read_delimited(path, dialect), untyped=True)
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {dialect.encoding} text. Name its encoding, as in --encoding cp1252."
        ) from error
    except zipfile.BadZipFile as error:
        raise ValueError(str(error)) from error


def _joined(parts: Sequence[Contents], location: Location, files: Sequence[str]) -> Contents:
    """One after another, with the values in their folders' names."""
    first, keys = parts[0], partition_table(location, files).to_pandas()
    for part, file in zip(parts, files, strict=True):
        shapes = [None if one.array is None else one.array.shape[1:] for one in (first, part)]
        # JSON Lines leaves out a field that is empty, but a text file with other columns may have lost its header.
        if shapes[0] != shapes[1] or (first.untyped and set(part.table) != set(first.table)):
            raise InputError(f"{file} does not have the same columns as {files[0]}.")
    table, rows = pd.concat([part.table for part in parts], ignore_index=True), [len(part.table) for part in parts]
    table = table.assign(**{name: keys[name].repeat(rows).array for name in keys if name not in table})
    array = None if first.array is None else np.concatenate([np.asarray(part.array) for part in parts])
    return Contents(table, array, first.untyped)


def _read_delimited(path: Path, dialect: Dialect) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "rows.csv")
        # pandas undoes any compression and encoding, and makes the line ends alike.
        with pd.io.common.get_handle(path, "rb", compression="infer", is_text=False) as source:
            text = io.TextIOWrapper(source.handle, encoding=dialect.encoding)
            with plain.open("w", encoding="utf-8", newline="") as copy:
                copy.writelines("\n" if line.isspace() else line for line in text)
        table = _parse(plain, dialect)
    if len(table.columns) == 1 and re.search(r"[,;\t|]", str(table.columns[0])):
        raise ValueError(_RAGGED)
    # DuckDB names a blank header cell after its position.
    blank = [re.fullmatch(f"column0*{position}", name) for position, name in enumerate(table)]
    if len(blank) > 1 and all(blank[1:]):
        return _below_title(table.astype(object).fillna(""))
    return table


def _parse(path: Path, dialect: Dialect) -> pd.DataFrame:
    import duckdb

    options = {
        "header": True,
        "comment": "",
        "quote": '"',
        "sample_size": -1,
        "all_varchar": True,
        **({"delim": dialect.separator} if dialect.separator else {}),
    }
    # As a query, since `duckdb.read_csv` goes through the file three times.
    query = f"FROM read_csv($path, {', '.join(f'{name} = ${name}' for name in options)})"
    try:
        with duckdb.connect() as database:
            table = database.sql(query, params=options | {"path": glob.escape(str(path))}).to_arrow_table()
    except duckdb.Error as error:
        raise ValueError(_RAGGED if "sniffing" in str(error) else " ".join(str(error).splitlines()[:3])) from error
    table = table.to_pandas()
    _refuse_repeats(table, path)
    # A separator at the end of each line makes a last column with no name and no cells.
    while len(table.columns) > 1 and re.fullmatch(r"column\d+", table.columns[-1]) and table.iloc[:, -1].isna().all():
        table = table.iloc[:, :-1]
    return table.dropna(how="all").reset_index(drop=True)


def _refuse_repeats(table: pd.DataFrame, path: Path) -> None:
    """DuckDB numbers a repeated header, which would let a second copy of the target pass for a feature."""
    names = {name.casefold() for name in table}
    numbered = [found for name in table if (found := re.fullmatch(r"(.+)_\d+", name)) and found[1].casefold() in names]
    if numbered:
        with path.open(encoding="utf-8") as file:
            top = file.read(_HEADER_CHARACTERS).replace('""', '"')
        if repeated := [found[1] for found in numbered if found[0] not in top]:
            raise ValueError(f"more than one column is called {listing(repeated)}.")


def _below_title(cells: pd.DataFrame) -> pd.DataFrame:
    """The table in a sheet of cells. A spreadsheet pads its title, which then has one filled cell."""
    filled = (cells != "").sum(axis=1).to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "rows.csv")
        cells.iloc[(filled > 1).argmax() :].to_csv(plain, sep="\t", header=False, index=False)
        return _parse(plain, Dialect(separator="\t"))


def _read_arrays(path: Path) -> Contents:
    with np.load(path, allow_pickle=False) as arrays:
        if "x" not in arrays:
            raise InputError(f"{path.name} must hold arrays named 'x' and 'y', but has {arrays.files}.")
        return from_arrays(**arrays)


def from_arrays(x: np.ndarray, **columns: np.ndarray) -> Contents:
    for name, column in columns.items():
        if name == ARRAY_TARGET and (len(column) != len(x) or np.size(column) != len(x)):
            raise InputError(f"There are {len(x):,} rows of x, but y has the shape {np.shape(column)}.")
    fitting = {name: np.ravel(column) for name, column in columns.items() if np.size(column) == len(x)}
    table = pd.DataFrame(fitting, index=range(len(x)))
    return Contents(table.assign(x=x)) if x.ndim == 1 else Contents(table, x)


def _read_images(location: Location, dialect: Dialect) -> Contents:
    if not (folder := Path(location.origin.uri)).is_dir():
        raise InputError(f"Images are read from a whole folder on this machine, so copy {location.origin.uri} to one.")
    names = image_names(folder)
    table = pd.DataFrame({ARRAY_TARGET: [name.parts[0] for name in names], "file": list(map(str, names))})
    return Contents(table, read_images(folder, names, Decoder.of(dialect.image_size, dialect.normalize)))
