"""Results in the terminal."""

from typing import IO

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from churnflow.report.blocks import COLORS, Block, Table, Verdict
from churnflow.workflows.results import Result


def _plain(text: str) -> str:
    """Names come from users' data, and must not carry terminal control codes."""
    return "".join(char if char.isprintable() else " " for char in text)


def _drawn(block: Block) -> Text | rich.table.Table:
    if isinstance(block, Verdict):
        return Text.assemble((f"Verdict: {block.verdict}. ", f"bold {COLORS[block.verdict]}"), _plain(block.reason))
    if not isinstance(block, Table):
        return Text(_plain(block))
    table = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, show_header=any(block.header))
    for position, title in enumerate(block.header):
        table.add_column(title, justify="left" if position in block.left else "right", overflow="fold")
    for row in block.rows:
        table.add_row(*(Text(_plain(cell), style=COLORS.get(cell, "")) for cell in row))
    return table


def display(result: Result, file: IO[str]) -> None:
    console = Console(file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 120)
    for block in (blocks := result.blocks()):
        console.print()
        console.print(_drawn(block))
    for line in ([""] if blocks else []) + result.closing_lines():
        console.print(_plain(line), soft_wrap=True)
