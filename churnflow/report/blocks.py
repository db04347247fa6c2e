"""A result as paragraphs and tables, which the terminal and a notebook each draw in their own way."""

import html
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from churnflow.comparison import Comparison
from churnflow.report.wording import against_baseline, headline, key_figures, show, weighting_warning

COLORS = {
    "promote": "green", "reject": "red", "inconclusive": "yellow",
    "pass": "green", "fail": "red", "unsettled": "yellow",
}  # fmt: skip


class Table(NamedTuple):
    """`left` holds the positions of the columns of text. The others are numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Collection[int] = (0,)


class Verdict(NamedTuple):
    verdict: str
    reason: str


Block: TypeAlias = str | Table | Verdict


def of_comparison(comparison: Comparison, candidate: str, versions: Mapping[str, int | None]) -> list[Block]:
    """`candidate` is what to call that model, and `versions` are by what the models are called."""
    metrics, blocks = comparison.metrics, list[Block]([headline(comparison)])
    blocks += filter(None, [against_baseline(comparison)])
    blocks += [] if comparison.positive is None else [f"Positive class: {comparison.positive}"]
    blocks += filter(None, [weighting_warning(comparison)])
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
    blocks += [Table([f"On {metrics['rows']:,} rows", "Accuracy", "Churn", "Bad churn"], rows)] if rows else []
    return [*blocks, Table(["", "Value", "95% interval"], key_figures(metrics))]


def of_decision(decision: Any) -> list[Block]:
    rows = [
        (finding.rule if finding.blocking else f"{finding.rule} (advisory)", finding.result, finding.reason)
        for finding in decision.findings
    ]
    tries = f" This is candidate {decision.attempt} on these rows, judged at the {decision.level:.2%} level."
    reason = decision.summary + (tries if decision.attempt > 1 else "")
    return [Table(["", "", ""], rows, left=(0, 1, 2)), Verdict(decision.verdict, reason)]


def of_serving(entries: Iterable[Mapping[str, Any]]) -> Table:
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
    return Table(["On the selection rows", "Bad churn", "Models", "Size", "One row"], rows)


def as_html(blocks: Iterable[Block]) -> str:
    def row(tag: str, cells: Sequence[str], left: Collection[int]) -> str:
        sides = ("left" if position in left else "right" for position in range(len(cells)))
        each = (
            f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(each)}</tr>"

    def draw(block: Block) -> str:
        if isinstance(block, Table):
            header = f"<thead>{row('th', block.header, block.left)}</thead>" if any(block.header) else ""
            return (
                f"<table>{header}<tbody>{''.join(row('td', cells, block.left) for cells in block.rows)}</tbody></table>"
            )
        if isinstance(block, Verdict):
            return f"<p><b>Verdict: {block.verdict}.</b> {html.escape(block.reason)}</p>"
        return f"<p>{html.escape(block)}</p>"

    # The class keeps Jupyter from reading text between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(draw, blocks))}</div>'
