"""The commands as `mlflow run` calls them: every parameter has a value, and an empty one is unset.

`python -m churnflow.project` with no arguments prints the MLproject file.
"""

import os
import sys
import tomllib
from collections.abc import Iterator
from configparser import ConfigParser
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from churnflow.cli.commands import VERDICT_CODES, app
from churnflow.cli.options import OPTIONS, REQUIRED
from churnflow.commands import COMMANDS

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_LISTS = "method", "slice", "accept"


def _parameters(command: str) -> list[str]:
    return COMMANDS[command][1].split() + (["strict"] if command == "promote" else [])


def mlproject() -> str:
    lines = [
        "# Written by `python -m churnflow.project`.",
        "name: churnflow",
        "conda_env: conda.yaml",
        "entry_points:",
    ]
    for command in COMMANDS:
        lines += [f"  {command}:{' &retrain' if command == 'retrain' else ''}", "    parameters:"]
        # MLflow resolves a path against the caller's folder, which is how the command learns of that folder.
        lines.append("      folder: {type: path, default: .}")
        for name in _parameters(command):
            # As a path, MLflow would refuse a glob, and download a whole bucket.
            kind = "string" if OPTIONS[name][1] is REQUIRED else '{type: string, default: ""}'
            lines.append(f"      {name}: {kind}")
        pairs = [f"--{name} {{{name}}}" for name in ("folder", *_parameters(command))]
        lines += ["    command: >-", f"      python -m churnflow.project {command}"]
        lines += ["      " + " ".join(pairs[start : start + 3]) for start in range(0, len(pairs), 3)]
    return "\n".join([*lines, "  main: *retrain", ""])


@contextmanager
def this_checkout() -> Iterator[list[str]]:
    """Put its code and its entry points first, in trials too, whichever churnflow the environment has, if any."""
    checkout, points = Path(__file__).resolve().parents[1], ConfigParser()
    project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]
    points.read_dict(project["entry-points"])
    with TemporaryDirectory() as folder:
        (info := Path(folder, f"churnflow-{project['version']}.dist-info")).mkdir()
        (info / "METADATA").write_text(f"Name: churnflow\nVersion: {project['version']}\n")
        with (info / "entry_points.txt").open("w") as file:
            points.write(file)
        sys.path[:1] = paths = [str(checkout), folder]
        yield paths


@this_checkout()
def main(command: str, *pairs: str) -> int:
    values = {
        key.removeprefix("--").replace("-", "_"): value
        for key, value in zip(pairs[::2], pairs[1::2], strict=True)
        if value
    }
    os.chdir(values.pop("folder"))
    arguments = [command]
    for name, value in values.items():
        option = "--" + name.replace("_", "-")
        if name not in OPTIONS or OPTIONS[name][1] is not False:
            arguments += (
                [f"{option}={item.strip()}" for item in value.split(",")] if name in _LISTS else [f"{option}={value}"]
            )
        elif value.lower() not in _TRUTH:
            print(f"Error: The parameter {name} must be true or false, got {value!r}.", file=sys.stderr)
            return 2
        elif _TRUTH[value.lower()] and name != "strict":
            arguments.append(option)
    strict = _TRUTH[values.get("strict", "false").lower()]
    try:
        app([*arguments, "--strict"] if strict and command != "promote" else arguments, prog_name="churnflow")
    except SystemExit as ending:
        # MLflow reports any other code than 0 as a failed run.
        return 0 if ending.code in VERDICT_CODES.values() and not strict else int(ending.code or 0)
    return 0


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(main(*sys.argv[1:]))
    print(mlproject(), end="")
