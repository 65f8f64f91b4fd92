"""A progress bar with the time left, on standard error. A log file gets a line now and then instead."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(title: str, total: int, done: int = 0, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of steps just made."""
    console = Console(stderr=True, markup=False, highlight=False)
    name = TextColumn("{task.description}", markup=False)
    bar = Progress(
        *(name, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "left", TimeRemainingColumn()),
        console=console,
        disable=not (shown and (console.is_terminal or console.is_jupyter)),
        speed_estimate_period=3600,
    )
    started = printed = time.monotonic()
    made = 0

    def advance(steps: int) -> None:
        nonlocal made, printed
        made += steps
        bar.advance(task, steps)
        now = time.monotonic()
        if shown and bar.disable and (now - printed >= _SECONDS_BETWEEN_LINES or made == steps or done + made == total):
            left = timedelta(seconds=round((now - started) * (total - done - made) / made))
            console.print(f"{title}: {done + made}/{total}, {left} left")
            printed = now

    with bar:
        task = bar.add_task(title, total=total, completed=done)
        # The estimate needs two samples.
        bar.advance(task, 0)
        yield advance
