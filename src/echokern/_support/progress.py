"""Progress of long work, on standard error: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[float, str], None]  # the share done, and what is happening

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(shown: bool) -> Iterator[Report]:
    """Give a function to report to, which does nothing unless `shown`."""
    yield from _shown() if shown else _hidden()


def _hidden() -> Iterator[Report]:
    """A model that shows no progress does not announce its compilations either."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("echokern")
    logger.addFilter(drop)
    try:
        yield lambda done, text: None
    finally:
        logger.removeFilter(drop)


def _shown() -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    last_printed = time.monotonic()
    if console.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=1)
            yield lambda done, text: bar.update(task, completed=done, description=text)
        return

    def report(done: float, text: str) -> None:
        nonlocal last_printed
        if time.monotonic() - last_printed > _SECONDS_BETWEEN_LINES:
            print(f"{done:.0%}: {text}", file=sys.stderr)
            last_printed = time.monotonic()

    yield report
