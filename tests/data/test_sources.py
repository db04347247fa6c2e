"""Folders, globs and Delta tables, as the tools that write them leave them."""

import deltalake
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from churnflow import InputError, limits
from churnflow.data.dataset import load
from churnflow.data.locations import without_secrets
from tests.helpers import customers

TABLE = customers(600).assign(month=[2, 10] * 300, shop=["007", "a b/c", None] * 200)


def same_rows(found, expected=TABLE):
    ordered = [one[list(expected)].sort_values("customer", ignore_index=True) for one in (found.table, expected)]
    pd.testing.assert_frame_equal(*ordered, check_dtype=False)


@pytest.fixture
def folder(tmp_path):
    """As Spark writes one, with what a failed job leaves behind."""
    TABLE.to_parquet(folder := tmp_path / "log", partition_cols=["month", "shop"], index=False)
    (folder / "_temporary").mkdir()
    TABLE.to_parquet(folder / "_temporary" / "part-0.parquet")
    for name, text in {"_SUCCESS": "", ".part-0.parquet.crc": "1", "README.md": "Logs", "empty.parquet": ""}.items():
        (folder / name).write_text(text)
    return folder


def test_a_partitioned_folder(folder):
    same_rows(found := load(folder, "left"))
    assert found.table.month.is_monotonic_increasing


def test_a_glob_picks_partitions_and_keeps_their_columns(folder):
    same_rows(load(f"{folder}/month=1*", "left"), TABLE[TABLE.month == 10])
    same_rows(load(f"{folder}/**/*.parquet", "left"))
    with pytest.raises(InputError, match="no rows in"):
        load(f"{folder}/year=*", "left")


def test_a_name_that_looks_like_a_glob(tmp_path):
    TABLE.to_parquet(file := tmp_path / "rows [1].parquet")
    same_rows(load(file, "left"))


def test_later_files_with_further_columns_and_wider_numbers(tmp_path):
    pq.write_table(pa.table({"n": pa.array([1], pa.int32()), "gap": [None]}), tmp_path / "000000_0")
    pq.write_table(pa.table({"n": [2.5], "gap": ["x"], "id": [2**60 + 1]}), tmp_path / "000001_0")
    table = load(tmp_path).table
    assert (table.n.tolist(), table.gap[1], table.id[1]) == ([1, 2.5], "x", 2**60 + 1)


def test_a_folder_of_text_files(tmp_path):
    for month, part in TABLE.groupby("month"):
        (tmp_path / f"month={month}").mkdir()
        part.drop(columns="month").to_csv(tmp_path / f"month={month}" / "part.csv.gz", index=False)
    same_rows(load(tmp_path, "left"))
    TABLE.to_csv(tmp_path / "other.csv", header=False)
    with pytest.raises(InputError, match="does not have the same columns"):
        load(tmp_path)
    TABLE.to_parquet(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="several kinds"):
        load(tmp_path)


def test_a_delta_table_gives_only_its_current_rows(tmp_path):
    deltalake.write_deltalake(tmp_path, customers(50, seed=1).assign(month=1, shop="x"), partition_by=["month"])
    deltalake.write_deltalake(tmp_path, TABLE, mode="overwrite", partition_by=["month"])
    deltalake.DeltaTable(tmp_path).delete("visits < 5")
    same_rows(load(tmp_path, "left"), TABLE[TABLE.visits >= 5])


@pytest.mark.parametrize("log", ["metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
def test_other_table_formats_are_not_taken_for_their_files(folder, log):
    (folder / log).parent.mkdir()
    (folder / log).write_text("{}")
    with pytest.raises(InputError, match="Iceberg or Hudi"):
        load(folder)


def test_only_the_needed_columns_are_read(folder):
    found = load(folder, "left", columns=["A", "month"])
    assert (list(found.table), "plan" in found.unread) == (["a", "left", "month"], True)
    with pytest.raises(InputError, match="Did you mean 'visits'"):
        load(folder, "left", columns=["visit"]).column("visit")


def test_rows_that_cannot_fit_are_refused_unread(folder, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 10_000)
    with pytest.raises(InputError, match="600 rows of log need at least"):
        load(folder)


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("s3://KEY:se/cr+et@bucket/a@b/rows?region=x", "s3://bucket/a@b/rows"),
        ("abfs://logs@shop.dfs.core.windows.net/rows?sig=secret", "abfs://logs@shop.dfs.core.windows.net/rows"),
        ("s3://bucket/at=10:00/a@b", "s3://bucket/at=10:00/a@b"),
        ("logs/a?.csv", "logs/a?.csv"),
    ],
)
def test_a_uri_is_shown_without_its_secrets(uri, shown):
    assert without_secrets(uri) == shown
