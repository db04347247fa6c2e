"""`mlflow run`, and the command line as a whole."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from churnflow.commands import COMMANDS
from churnflow.project import mlproject
from tests.helpers import QUICK, ROOT, alias_of, command, customers


def mlflow_run(entry_point, checkout=ROOT, **parameters):
    arguments = [f"-P{name}={value}" for name, value in parameters.items()]
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    start = [sys.executable, "-m", "mlflow", "run", checkout, "--env-manager", "local", "-e", entry_point]
    return subprocess.run([*start, *arguments], env=environment, capture_output=True, text=True)


def test_the_mlproject_file_has_every_command_and_option():
    assert (ROOT / "MLproject").read_text() == mlproject()
    points = yaml.safe_load(mlproject())["entry_points"]
    assert set(points) == {*COMMANDS, "main"}
    assert points["main"] == points["retrain"]


def test_the_conda_file_lists_the_projects_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name in ("xgboost", "optuna") for line in project["optional-dependencies"][name]]
    assert yaml.safe_load((ROOT / "conda.yaml").read_text())["dependencies"][-1] == {
        "pip": project["dependencies"] + extras
    }


@pytest.mark.slow
def test_the_named_checkout_runs_though_the_environment_has_another(store, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(ROOT / "churnflow", other / "churnflow")
    for name in ("MLproject", "conda.yaml"):
        shutil.copy(ROOT / name, other)
    group = '[project.entry-points."churnflow.methods"]\n'
    added = group + 'novel = "churnflow.methods.novel:Novel"\n'
    (other / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text().replace(group, added))
    (other / "churnflow/methods/novel.py").write_text(
        "from churnflow.methods import Distillation\nclass Novel(Distillation):\n    name = 'novel'"
    )
    customers(600).to_parquet("rows.parquet")
    config = "{student: {hidden: [4], epochs: 1}, study: {splits: 1}}"
    run = mlflow_run("study", other, data="rows.parquet", target="left", method="novel", config=config)
    assert "novel teacher_weight=0.2" in run.stdout, run.stderr


@pytest.mark.slow
def test_the_main_job_from_another_folder_with_relative_paths(store):
    table = customers(5000)
    table[:300].to_parquet("early rows.parquet")
    table.to_csv("all rows.csv", index=False)
    Path("it's quick.yaml").write_text(yaml.safe_dump(QUICK))
    common = {"model": "my shop", "target": "left", "config": "it's quick.yaml"}
    assert mlflow_run("train", data="early rows.parquet", id="customer", **common).returncode == 0
    run = mlflow_run(
        "main", data="all rows.csv", method="distillation, anchor", promote="true", report="out.html", **common
    )
    assert "Verdict: promote" in run.stdout, run.stderr
    assert (alias_of(store, "my shop"), Path("out.html").exists()) == (2, True)
    parent = store.get_run(store.get_model_version("my shop", "2").run_id)
    assert (parent.info.status, parent.data.tags["verdict"], parent.data.tags["mlflow.project.entryPoint"]) == (
        "FINISHED",
        "promote",
        "main",
    )

    judge_the_old_one = {"model": "my shop", "data": "all rows.csv", "target": "left", "candidate": 1}
    assert mlflow_run("promote", **judge_the_old_one).returncode == 0
    assert mlflow_run("promote", strict="true", **judge_the_old_one).returncode == 1
    typo = mlflow_run("history", model="my shop", alais="x")
    assert (typo.returncode, "No such option" in typo.stderr) == (1, True)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_loads_no_heavy_library(name):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "churnflow", name, "--help"], capture_output=True, text=True
    )
    assert "--json" in run.stdout
    assert not any(f" {library}\n" in run.stderr for library in ("numpy", "mlflow", "torch"))


def test_bad_input_is_one_line_and_exit_2(store):
    run = command("retrain", "--model", "nobody", "--data", "rows.csv", "--target", "y", "--json")
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (2, "", 1)
