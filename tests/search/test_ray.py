"""Ray as whole commands start and stop it."""

import importlib.metadata
import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from functools import partial
from pathlib import Path

import mlflow
import psutil
import pytest
import yaml
from lightgbm import LGBMClassifier
from packaging.requirements import Requirement
from packaging.version import Version

from churnflow import train
from tests.helpers import QUICK, ROOT, alias_of, command, customers, numbers, register, strict_json

TABLE = customers(3000)
RETRAIN = (
    "retrain",
    "--model",
    "shop",
    "--data",
    "rows.parquet",
    "--target",
    "left",
    "--config",
    "config.yaml",
    "--json",
)
COMPARE = (
    "compare",
    "--data=log.parquet",
    "--champion-column=y",
    "--candidate-column=y",
    "--ray-address=local",
    "--json",
)
# A network of its own, whose default route leads nowhere: Ray sees an outside world, and cannot reach one.
ISOLATED = (
    "ip link set lo up && ip link add near type veth peer name far && ip addr add 192.0.2.2/24 dev near && "
    'ip link set near up && ip link set far up && ip route add default dev near && exec "$@"'
)
can_isolate = (
    shutil.which("ip") and shutil.which("unshare") and not subprocess.run(["unshare", "--net", "true"]).returncode
)


@pytest.fixture
def champion(store):
    train("shop", TABLE[:300], "left", config=QUICK)
    TABLE.to_parquet("rows.parquet")
    Path("config.yaml").write_text(yaml.safe_dump(QUICK))
    return store


@pytest.mark.skipif(not (can_isolate and shutil.which("strace")), reason="it needs strace and a network namespace")
@pytest.mark.parametrize("job", [RETRAIN, pytest.param(COMPARE, marks=pytest.mark.slow)], ids=["tune", "data"])
def test_ray_binds_loopback_contacts_nothing_and_leaves_the_home_alone(job, champion, tmp_path):
    numbers(600_000).to_parquet("log.parquet", row_group_size=100_000)
    (home := tmp_path / "home").mkdir()
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", "calls", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_DISABLE"))}
    arguments = ["unshare", "--net", "sh", "-c", ISOLATED, "sh", *trace, sys.executable, "-m", "churnflow", *job]
    run = subprocess.run(arguments, env=environment | {"HOME": str(home)}, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert strict_json(run.stdout)["metrics"]["rows"] > 0
    calls = Path("calls").read_text()
    addresses = [
        ipaddress.ip_address(text) for text in re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)
    ]
    assert len(addresses) > 10
    outside = {address for address in addresses if not (getattr(address, "ipv4_mapped", None) or address).is_loopback}
    assert not outside, [line for line in calls.splitlines() if any(f'"{address}"' in line for address in outside)][:9]
    assert not [path for path in home.iterdir() if "ray" in path.name]


@pytest.mark.slow
def test_a_long_tmpdir_works_and_rays_folders_are_private_and_removed(champion, tmp_path):
    (scratch := tmp_path / ("scheduler scratch " * 5)).mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "RAY_TMPDIR"} | {"TMPDIR": str(scratch)}
    driver = subprocess.Popen([sys.executable, "-m", "churnflow", *RETRAIN], env=environment, stdout=subprocess.PIPE)
    folders = {}
    while driver.poll() is None:
        with suppress(psutil.Error, OSError):
            for word in (word for child in psutil.Process(driver.pid).children() for word in child.cmdline()):
                if word.startswith("--temp_dir="):
                    folders[word] = Path(word.partition("=")[2]).parent.stat().st_mode & 0o777
        time.sleep(0.1)
    assert strict_json(driver.communicate()[0])["candidate_version"] == 2
    assert list(folders.values()) == [0o700]
    assert not [word for word in folders if Path(word.partition("=")[2]).parent.exists()]


def test_only_the_ray_that_passes_these_tests_is_declared():
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = [Requirement(line).specifier for line in requirements if line.startswith("ray")]
    tested = Version(importlib.metadata.version("ray"))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed


def finished_students(client):
    runs = client.search_runs([client.get_experiment_by_name("test").experiment_id], "params.method LIKE '%'")
    return [run.info.run_name for run in runs if run.info.status == "FINISHED"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
@pytest.mark.slow
def test_a_stopped_driver_leaves_no_process_and_resumes_with_no_duplicates(ending, champion):
    slow = {"student": QUICK["student"] | {"epochs": 150, "early_stopping": False}, "cohort_size": 1, "folds": 1}
    Path("config.yaml").write_text(yaml.safe_dump(slow | {"methods": ["distillation"]}))
    # A shell starts background jobs, CI among them, with interrupts ignored.
    hear = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    driver = subprocess.Popen(
        [sys.executable, "-m", "churnflow", *RETRAIN], stderr=subprocess.PIPE, text=True, preexec_fn=hear
    )
    while not finished_students(champion):
        assert driver.poll() is None
        time.sleep(0.05)
    started = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(ending)
    assert "Traceback" not in driver.communicate(timeout=60)[1]
    assert len(started) > 3
    left = psutil.wait_procs(started, timeout=20)[1]
    names = [process.name() for process in left if process.status() != psutil.STATUS_ZOMBIE]
    # After a kill, Ray's two idle agents take up to a minute to notice.
    assert not [name for name in names if ending == signal.SIGINT or not name.endswith("Agent")]
    assert alias_of(champion, "shop", "challenger") is None

    TABLE[:-1].to_parquet("rows.parquet")
    refused = command(*RETRAIN, "--resume")
    assert refused.returncode == 2
    assert "the data" in refused.stderr
    TABLE.to_parquet("rows.parquet")
    resumed = command(*RETRAIN, "--resume")
    assert strict_json(resumed.stdout)["candidate_version"] == 2
    assert int(re.search(r"Training (\d+) model", resumed.stderr)[1]) < 6
    assert len(finished_students(champion)) == len(set(finished_students(champion))) == 6


def on_loopback_only(script, home):
    """The JSON that the script prints, and its standard error."""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    (home / "ray_bootstrap_config.yaml").write_text("cluster_name: local\nprovider:\n  type: local\n")
    quiet = {"HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    arguments = [*isolated, sys.executable, ROOT / "tests/search" / script]
    run = subprocess.run(arguments, env=os.environ | quiet, capture_output=True, text=True, timeout=500)
    assert run.returncode == 0, run.stderr[-3000:]
    return json.loads(next(line for line in run.stdout.splitlines() if line.startswith("{"))), run.stderr


@pytest.mark.skipif(not can_isolate, reason="it needs a network namespace")
@pytest.mark.slow
def test_a_two_node_cluster_finishes_a_search_with_one_node_killed(champion, tmp_path):
    found, messages = on_loopback_only("lose_a_node.py", tmp_path)
    assert found["killed while training"]
    assert found["with the loss"] == found["without it"]
    assert "Left out" not in messages


@pytest.mark.skipif(not can_isolate, reason="it needs a network namespace")
@pytest.mark.slow
def test_two_nodes_score_as_one_process_does_with_one_node_killed(store, tmp_path):
    table, other = numbers(300_000), numbers(3000, seed=1)
    table.to_parquet("log.parquet", row_group_size=10_000)
    train("m", table[:3000], "y", config=QUICK)
    register("m", mlflow.lightgbm, LGBMClassifier(verbose=-1).fit(other.drop(columns="y"), other.y))
    found, _ = on_loopback_only("score_on_two_nodes.py", tmp_path)
    assert found["killed"]
    for alone, on_cluster in (found["every row"], found["histogram"]):
        assert 2000 < alone["left_out"] < 3000
        assert on_cluster == pytest.approx(alone, rel=1e-6)


@pytest.mark.slow
def test_an_outside_package_adds_a_method_and_a_framework(champion, tmp_path, monkeypatch):
    package = shutil.copytree(ROOT / "tests/search/outside_package", tmp_path / "package")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        package,
    ]
    subprocess.run(install, check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    checks = (
        "from churnflow.checks import *; import churn_extras as e; check_method(e.Confident); "
        "check_student(e.Centroids())"
    )
    subprocess.run([sys.executable, "-c", checks], check=True)
    Path("config.yaml").write_text("methods: [confident, distillation]")
    run = command(*RETRAIN, "--student", "centroids")
    assert strict_json(run.stdout)["candidate_version"] == 2, run.stderr
    assert {"confident above=0.7", "confident above=0.9", "distillation teacher_weight=0.4"} < set(
        finished_students(champion)
    )
