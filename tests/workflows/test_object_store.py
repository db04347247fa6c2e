"""Data, artifacts and Tune's storage in a real MinIO on loopback."""

import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import deltalake
import mlflow
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import churnflow
from churnflow.data.dataset import load
from churnflow.workflows import streams
from churnflow.workflows.compare import compare
from tests.helpers import QUICK, ROOT, customers, free_port, wait_for

pytestmark = [pytest.mark.skipif(not shutil.which("minio"), reason="MinIO is not installed"), pytest.mark.slow]
KEY, SECRET = "tester", secrets.token_hex()
TABLE = customers(6000).assign(month=[1, 2, 3] * 2000)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """With an endpoint, keys and a region, no client looks for a cloud's metadata service."""
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    own = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = ["minio", "server", "--quiet", "--certs-dir", folder / "certs", "--address", address, folder / "data"]
    server = subprocess.Popen(command, env=os.environ | own)
    variables = {
        **dict.fromkeys(("AWS_ENDPOINT_URL", "MLFLOW_S3_ENDPOINT_URL"), f"http://{address}"),
        **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
        **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "AWS_ALLOW_HTTP"), "true"),
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            wait_for(f"http://{address}/minio/health/cluster")
            store = fs.FileSystem.from_uri("s3://lake?allow_bucket_creation=true")[0]
            store.create_dir("lake")
            pq.write_to_dataset(pa.table(TABLE), "lake/the log", partition_cols=["month"], filesystem=store)
            yield store
    finally:
        server.kill()
        server.wait()


def test_a_retrain_that_keeps_nothing_on_this_machine(bucket, store, capfd):
    mlflow.set_experiment(experiment_id=store.create_experiment("remote", "s3://lake/artifacts"))
    churnflow.train("shop", TABLE[:300].drop(columns="month"), "left", id="customer", config=QUICK)
    uri, config = f"s3://{KEY}:{SECRET}@lake/the log", QUICK | {"storage_path": "s3://lake/tune"}
    result = churnflow.retrain("shop", uri, "left", config=config)
    assert churnflow.promote("shop", uri, "left").promoted
    assert [entry["whole"] for entry in churnflow.history("shop").history] == [True] * 3
    assert any("checkpoint" in file.path for file in bucket.get_file_info(fs.FileSelector("lake/tune", recursive=True)))

    (source,) = store.get_run(result.run_id).inputs.dataset_inputs
    assert (source.dataset.source_type, json.loads(source.dataset.source)) == ("s3", {"uri": "s3://lake/the log"})
    logged = Path(mlflow.artifacts.download_artifacts(run_id=result.run_id, dst_path="run"))
    written = b"".join(file.read_bytes() for file in [*logged.rglob("*"), Path("mlflow.db")] if file.is_file())
    assert SECRET not in f"{written} {result.notes} {capfd.readouterr()}"


def test_globs_text_files_delta_tables_and_streams(bucket, store, monkeypatch):
    with bucket.open_output_stream("lake/rows.csv.gz") as file:
        file.write(TABLE.to_csv(index=False).encode())
    deltalake.write_deltalake("s3://lake/delta", TABLE)
    deltalake.DeltaTable("s3://lake/delta").delete("month = 3")
    sizes = [
        len(load(uri, "left")) for uri in ("s3a://lake/rows.csv.gz", "s3://lake/the log/month=[12]", "s3://lake/delta")
    ]
    assert sizes == [6000, 4000, 4000]
    monkeypatch.setattr(streams, "MOST_ROWS", 1000)
    columns = {"champion_column": "month", "candidate_column": "visits"}
    assert (
        compare("s3://lake/delta", **columns).metrics["churn"] == (TABLE.month != TABLE.visits)[TABLE.month < 3].mean()
    )


def test_a_wrong_key_or_place_gets_a_clear_error(bucket):
    with pytest.raises(churnflow.InputError, match="Cannot read s3://lake/the log") as error:
        load(f"s3://{KEY}:not{SECRET}@lake/the log")
    assert SECRET not in str(error.value)
    with pytest.raises(churnflow.InputError, match="There is no file 's3://lake/other'"):
        load("s3://lake/other")


def test_mlflow_run_passes_a_uri_on(bucket, store):
    parameters = {"data": "s3://lake/the log/month=*", "champion_column": "month", "candidate_column": "month"}
    run = mlflow.run(str(ROOT), "compare", parameters=parameters, env_manager="local")
    assert store.get_run(run.run_id).data.metrics["rows"] == 6000
