"""Say what is going on, on a terminal, once the work has taken long enough to wonder."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 0.5


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that names the current step. Nothing is printed to a file or a pipe."""
    step = ["starting"]

    def announce(text: str) -> None:
        step[0] = text

    if not sys.stderr.isatty():
        yield announce
        return
    done = threading.Event()
    spinner = threading.Thread(target=_spin, args=(lambda: step[0], done), daemon=True)
    spinner.start()
    try:
        yield announce
    finally:
        done.set()
        spinner.join()


def _spin(step: Callable[[], str], done: threading.Event) -> None:
    if done.wait(QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from profaudit.text import printable

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(printable(step()), total=None)
        while not done.wait(0.1):
            display.update(task, description=printable(step()))
