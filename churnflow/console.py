"""Progress and notes. They go to standard error, so that standard output holds results alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(message: str) -> None:
    console.print(message)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done. A log file gets lines in place of a bar."""
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total)
        printed = 0

        def update(done: float) -> None:
            nonlocal printed
            bar.update(task, completed=done)
            if not console.is_terminal and (quarters := int(4 * done / total)) > printed:
                printed = quarters
                note(f"{title}: {done / total:.0%}")

        yield update
