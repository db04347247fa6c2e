"""What commands write and log, and the places that they cannot write to."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from churnflow import InputError, retrain, sample, study, train
from churnflow.models.loading import load
from churnflow.workflows.compare import compare
from tests.helpers import QUICK, ROOT, command, customers, numbers, reviews, strict_json

pytestmark = [pytest.mark.usefixtures("ray_running"), pytest.mark.slow]
LOG = numbers(300).assign(old=lambda rows: 1 * (rows.r > 0), new=lambda rows: 1 * (rows.r > 0.3))
STORED = {"champion_column": "old", "candidate_column": "new"}


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_a_sample_keeps_long_ids(ending, store):
    ids = [str(89 * 10**18 + row) for row in range(300)]
    LOG.assign(id=ids, code="250.10").to_csv("log.csv", index=False)
    sample("log.csv", "disagreement", 50, f"out.{ending}", **STORED)
    read = {
        "csv": pd.read_csv,
        "jsonl": lambda file, **kind: pd.read_json(file, lines=True, precise_float=True, **kind),
    }
    drawn = (
        read[ending](f"out.{ending}", dtype={"id": str, "code": str})
        if ending in read
        else pd.read_parquet("out.parquet")
    )
    np.testing.assert_allclose(drawn.p, LOG.p[[ids.index(found) for found in drawn.id]], rtol=1e-15)
    assert ending != "csv" or set(drawn.code) == {"250.10"}


def test_a_sample_keeps_long_ids_with_gaps(store):
    import pyarrow as pa
    import pyarrow.parquet as pq

    ids = [None if row % 9 == 0 else 2**62 + row for row in range(300)]
    pq.write_table(pa.Table.from_pandas(LOG).append_column("id", pa.array(ids)), "log.parquet")
    sample("log.parquet", "disagreement", 300, "out.csv", **STORED)
    assert set(pd.read_csv("out.csv", dtype=str).id.dropna()) == {str(found) for found in ids if found}


def test_a_report_overwrites_no_input_and_is_checked_first(store):
    LOG.to_csv("rows.txt", index=False)
    LOG.to_csv("other.csv", index=False)
    Path("link.md").symlink_to("rows.txt")
    for name in ("rows.txt", "./rows.txt", "link.md", "other.csv", "mlflow.db"):
        with pytest.raises(InputError, match="would overwrite"):
            compare("rows.txt", "y", summary=name, **STORED)
    for name in ("nowhere/report.html", ".", "/proc/report.html", "x" * 300):
        with pytest.raises(InputError, match="Cannot write"):
            retrain("nobody", "rows.txt", "y", report=name)
    with pytest.raises(InputError, match="the same file"):
        compare("rows.txt", "y", summary="out.md", report="out.md", **STORED)
    assert len(pd.read_csv("rows.txt")) == 300
    assert not Path("out.md").exists()


def test_labels_beside_a_table_overwrite_no_feature(store):
    table = numbers(1000)
    x = table[["p", "q", "r"]].set_axis(["y", "label_2", "label"], axis=1)
    train("m", (x, table.y), config=QUICK)
    model = mlflow.pyfunc.load_model("models:/m/1")
    assert model.metadata.get_input_schema().input_names() == ["y", "label_2", "label"]
    assert np.mean(model.predict(x) == table.y) > 0.85


@pytest.mark.parametrize("stored", [{"time": "day"}, {"group": "day"}])
def test_naming_an_id_keeps_the_stored_time_or_group(stored, store, caplog):
    table = customers(3000).assign(day=np.arange(3000) // 5)
    train("m", table[:500], "left", config=QUICK, **stored)
    caplog.clear()
    retrain("m", table, "left", config=QUICK, id="customer")
    assert "of 'day':" in caplog.text
    retrain("m", table, "left", config=QUICK, id="customer", **dict.fromkeys(stored, "none"))
    assert "by a hash of 'customer':" in caplog.text


def test_a_study_is_weighted_and_ignores_no_option(store):
    table = numbers(2000)
    # Nearly all of the weight is on rows whose label is a toss-up.
    table["weight"] = np.where(np.abs(table.p * table.q + table.r) < 0.1, 1000, 1)
    config = QUICK | {"study": {"splits": 2}}
    plain = study(table.drop(columns="weight"), "y", config=config)["rows"][0]["metrics"]
    weighted = study(table, "y", config=config, weight_column="weight")["rows"][0]["metrics"]
    assert weighted["candidate_accuracy"] < plain["candidate_accuracy"] - 0.15
    with pytest.raises(TypeError, match="champion_threshold"):
        study(table, "y", champion_threshold=0.2)


def test_the_positive_class_is_always_shown(store):
    LOG.assign(y=np.where(LOG.y, "fraud", "legit"), old=1 / (1 + np.exp(-LOG.r)), new=1 / (1 + np.exp(-LOG.p))).to_csv(
        "rows.csv"
    )
    arguments = (
        "compare",
        "--data",
        "rows.csv",
        "--target",
        "y",
        "--champion-column",
        "old",
        "--candidate-column",
        "new",
    )
    refused, named = command(*arguments), command(*arguments, "--positive", "fraud", "--json", "--summary", "pr.md")
    assert (refused.returncode, "higher for 'fraud'" in refused.stderr) == (2, True)
    found = strict_json(named.stdout)
    assert (found["positive"], found["metrics"]["accuracy_change"] < 0) == ("fraud", True)
    assert all("Positive class: fraud" in text for text in (named.stderr, Path("pr.md").read_text()))


def everything_under(folder):
    """All the bytes of the files, with those inside archives."""
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    archives = [zipfile.ZipFile(file) for file in files if zipfile.is_zipfile(file)]
    inside = [archive.read(name) for archive in archives for name in archive.namelist()]
    return b"".join([*(file.read_bytes() for file in files), *inside])


def test_flipped_rows_hold_only_what_the_models_take_and_what_was_named(store):
    table = LOG.assign(email="someone@example.org", region=np.where(LOG.p > 0, "east", "west"))
    weak, strong = (LogisticRegression().fit(LOG[["q", "r"]][:rows], LOG.y[:rows]) for rows in (10, 300))
    own = ["row", "flip", "champion", "candidate", "label"]
    for given, shown in (({"champion": weak, "candidate": strong}, ["q", "r"]), (STORED, ["old", "new"])):
        run_id = compare(table, "y", slice="region", **given).run_id
        assert list(mlflow.load_table("flipped_rows.json", run_ids=[run_id])) == [*own, "region", *shown]
    assert b"example.org" not in everything_under("artifacts")


def test_with_no_rows_rare_values_reach_neither_models_nor_slices(store):
    table = customers(4000).drop(columns="customer")
    table["email"] = [f"user{row // 5}@example.org" if row % 4 else "nobody" for row in range(4000)]
    train("m", table[:600], "left", config=QUICK, log_rows=False)
    policy = {"rules": [{"metric": "churn", "at_most": 1, "per": "email", "reads": "estimate"}]}
    result = retrain("m", table, "left", config=QUICK, method="guard", slice="email", policy=policy, log_rows=False)
    assert "nobody" in set(result.comparison.by_slice.value)
    assert "nobody" in load("models:/m/1", "model").raw.model.encoder.columns[-1].categories

    texts = reviews(600).assign(text=lambda rows: rows.text + " example" + (rows.index // 5).astype(str))
    train("text", texts, "label", config={"student": {"length": 9, "units": 4, "epochs": 1}}, log_rows=False)
    logged = everything_under("artifacts") + Path("mlflow.db").read_bytes()
    assert b"film" in logged
    assert b"example.org" not in logged
    assert b'"example1' not in logged


def test_binary_list_and_struct_columns_are_no_obstacle(store):
    table = customers(2000)
    table = table.assign(
        blob=[bytes([255, row % 7]) for row in range(2000)],
        tags=[None if row % 3 == 0 else [[1], [2, row]] for row in range(2000)],
        place=[{"x": row, "names": ["a"] * (row % 3)} for row in range(2000)],
    )
    table[:300].to_parquet("early.parquet")
    table.to_parquet("rows.parquet")
    train("m", "early.parquet", "left", config=QUICK)
    assert retrain("m", "rows.parquet", "left", config=QUICK, slice="blob").metrics["accuracy_change"] > 0
    both = {"champion": "models:/m/1", "candidate": "models:/m/2"}
    for ending in ("csv", "parquet", "jsonl"):
        assert sample("rows.parquet", "disagreement", 20, f"out.{ending}", **both)["size"] == 20
    for options in ({"target": "tags"}, {"target": "left", "slice": "place"}):
        with pytest.raises(InputError, match="lists or records"):
            compare("rows.parquet", **both, **options)


can_mount = shutil.which("unshare") and not subprocess.run(["unshare", "--mount", "true"]).returncode


@pytest.mark.skipif(not can_mount, reason="it needs a mount namespace, since permissions do not bind root")
@pytest.mark.parametrize("store_is_elsewhere", [False, True])
def test_a_read_only_folder_gets_one_clear_error(store_is_elsewhere, empty_store, tmp_path):
    (folder := tmp_path / "read only").mkdir()
    LOG.to_csv(folder / "rows.csv", index=False)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    if store_is_elsewhere:
        # Its artifacts then go to the current folder.
        environment["MLFLOW_TRACKING_URI"] = f"sqlite:///{shutil.copy(empty_store, tmp_path)}"
        environment["MLFLOW_EXPERIMENT_NAME"] = "new"
    script = 'mount --bind -o ro "$0" "$0" && cd "$0" && exec "$@"'
    words = "-m churnflow compare --data rows.csv --target y --champion-column old --candidate-column new"
    arguments = ["unshare", "--mount", "sh", "-c", script, folder, sys.executable, *words.split()]
    run = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=60)
    assert (run.returncode, len(run.stderr.splitlines())) == (1 if store_is_elsewhere else 2, 1), run.stderr


def test_git_ignores_the_stores_lock():
    assert ".mlflow.db.lock" in (ROOT / ".gitignore").read_text().split()
