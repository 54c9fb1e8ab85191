"""A progress bar for a person at a terminal, and nothing for a pipe or a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def progress_bar(label: str, total: int | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    count = "{task.completed:,.0f}" + ("" if total is None else " of {task.total:,}")
    with Progress(label, BarColumn(), count, TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task(label, total=total))
