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
    if shown:
        yield from _shown()
        return
    # A model that was told to be quiet does not announce its compilations either.
    logger, quiet = logging.getLogger("echokern"), lambda record: False
    logger.addFilter(quiet)
    try:
        yield lambda done, text: None
    finally:
        logger.removeFilter(quiet)


def _shown() -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console, last = Console(stderr=True), time.monotonic()
    if console.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=1)
            yield lambda done, text: bar.update(task, completed=done, description=text)
        return

    def report(done: float, text: str) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            print(f"{done:.0%}: {text}", file=sys.stderr)
            last = time.monotonic()

    yield report
