"""Progress on standard error, shown only when the `unknow` logger is at INFO or below."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LOG_INTERVAL_SECONDS = 20


def track_progress(description: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    """Report progress as a bar on a terminal, and otherwise as periodic lines.

    Args:
        description: The label of the task.
        total: The number of work units. Nothing is shown if it is 0.

    Returns:
        A context manager that yields a callback, which takes the number of units just completed.
    """
    if not total or not logging.getLogger("unknow").isEnabledFor(logging.INFO):
        return nullcontext(lambda _: None)
    return (
        _show_progress_bar(description, total)
        if sys.stderr.isatty()
        else _print_progress_lines(description, total)
    )


@contextmanager
def _show_progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=2,
        # Rich's 30 s default gives no estimate when one step takes longer.
        speed_estimate_period=600,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


@contextmanager
def _print_progress_lines(description: str, total: int) -> Iterator[Callable[[int], None]]:
    start_time = last_line_time = monotonic()
    completed = 0

    def advance(count: int) -> None:
        nonlocal completed, last_line_time
        completed += count
        now = monotonic()
        if 0 < completed < total and now - last_line_time >= _LOG_INTERVAL_SECONDS:
            last_line_time = now
            remaining = (now - start_time) * (total - completed) / completed
            print(
                f"{description}: {completed}/{total}, {_format_duration(remaining)} left",
                file=sys.stderr,
                flush=True,
            )

    yield advance
    print(
        f"{description}: {completed}/{total} in {_format_duration(monotonic() - start_time)}",
        file=sys.stderr,
        flush=True,
    )


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
