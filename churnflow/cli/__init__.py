"""The `churnflow` command. The work loads only once a command runs, which keeps `--help` quick."""

from churnflow.cli.commands import app


def main() -> None:
    app(prog_name="churnflow")
