"""Results in the terminal."""

from collections.abc import Iterable, Sequence
from typing import IO, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from churnflow.report.wording import headline, key_figures, show, weighting_warning
from churnflow.workflows.result import Result

_COLORS = {
    "promote": "green",
    "pass": "green",
    "reject": "red",
    "fail": "red",
    "inconclusive": "yellow",
    "unsettled": "yellow",
}


def _plain(text: str) -> str:
    """Names come from users' data, and must not carry terminal control codes."""
    return "".join(char if char.isprintable() else " " for char in text)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Iterable[int] = (0,)) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, show_header=any(header))
    for position, title in enumerate(header):
        table.add_column(title, justify="left" if position in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_plain(cell), style=_COLORS.get(cell, "")) for cell in row))
    return table


def display(result: Result, file: IO[str]) -> None:
    console = Console(file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 120)
    blocks: list[Any] = []
    if result.comparison is not None:
        positive = result.comparison.positive
        shown = "" if positive is None else f"\nPositive class: {_plain(positive)}"
        blocks += [headline(result.comparison) + shown, weighting_warning(result.comparison), _models(result)]
        blocks.append(_table(["", "Value", "95% interval"], key_figures(result.comparison.metrics)))
    if "serving" in result.details:
        blocks.append(_serving(result.details["serving"]))
    if "rows" in result.details:
        blocks.append(_study(result.details["rows"]))
    if "history" in result.details:
        blocks.append(_history(result.details["history"]))
    if (decision := result.decision) is not None:
        rows = [
            (found.rule + " (advisory)" * (not found.blocking), found.result, found.reason)
            for found in decision.findings
        ]
        blocks.append(_table(["", "", ""], rows, left=(0, 1, 2)))
        tries = f" This is candidate {decision.attempt} on these rows, judged at the {decision.level:.2%} level." * (
            decision.attempt > 1
        )
        blocks.append(
            Text.assemble(
                (f"Verdict: {decision.verdict}. ", f"bold {_COLORS[decision.verdict]}"),
                _plain(decision.summary) + tries,
            )
        )
    for block in blocks:
        if block is not None:
            console.print("", block, sep="\n") if isinstance(block, str) else console.print("", block, sep="")
    for line in [""] * bool(blocks) + result.notes + [f"Report: {result.report}"] * bool(result.report):
        console.print(_plain(line), soft_wrap=True)


def _models(result: Result) -> Table | None:
    metrics = result.metrics or {}
    if "champion_accuracy" not in metrics:
        return None
    candidate = "challenger" if "winner" in result.details else "candidate"
    versions = {"champion": result.champion_version, candidate: result.candidate_version}
    figures = {
        "champion": ("champion_accuracy", None, None),
        "baseline": ("baseline_accuracy", "baseline_churn", "baseline_bad_churn"),
        candidate: ("candidate_accuracy", "churn", "bad_churn"),
    }
    rows = [
        (
            f"{role} (version {versions[role]})" if versions.get(role) else role,
            *(show("rate", metrics[name]) if name else "" for name in names),
        )
        for role, names in figures.items()
        if names[0] in metrics
    ]
    return _table([f"On {metrics['rows']:,} rows", "Accuracy", "Churn", "Bad churn"], rows)


def _serving(entries: list[dict[str, Any]]) -> Table:
    rows = [
        (
            entry["role"],
            show("rate", entry["bad_churn"]),
            str(entry["models"]),
            f"{entry['megabytes']:.2f} MB",
            f"{entry['milliseconds']:.1f} ms",
        )
        for entry in entries
    ]
    return _table(["On the selection rows", "Bad churn", "Models", "Size", "One row"], rows)


def _study(entries: list[dict[str, Any]]) -> Table:
    names = {
        "candidate_accuracy": "Accuracy",
        "churn": "Churn",
        "bad_churn": "Bad churn",
        "churn_ratio": "Churn ratio",
    }
    rows = [
        (
            entry["name"],
            *(f"{entry['metrics'][name]:.3f} ± {entry['std'][name]:.3f}".replace(" ± nan", "") for name in names),
        )
        for entry in entries
    ]
    champion = ("champion", f"{entries[0]['metrics']['champion_accuracy']:.3f}")
    return _table([f"Mean ± deviation of {entries[0]['splits']} splits", *names.values()], [champion, *rows])


def _history(entries: list[dict[str, Any]]) -> Table:
    def change(entry: dict[str, Any]) -> str:
        old, new = (entry[role] or "none" for role in ("champion", "candidate"))
        return f"{old} → {new}" if entry["moved"] else f"{old} stays, against {new}"

    def event(entry: dict[str, Any]) -> str:
        return (
            "interrupted"
            if entry["state"] == "abandoned"
            else entry["verdict"]
            if entry["action"] == "decision"
            else entry["action"]
        )

    rows = [
        (entry["when"][:19].replace("T", " "), entry["who"], event(entry), change(entry), entry["reason"])
        for entry in entries
    ]
    return _table(["When (UTC)", "Who", "What", "Champion", "Why"], rows, left=range(5))
