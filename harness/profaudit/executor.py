"""Where many cases run: on local processes, or on a Dask cluster. Both are an `Executor`."""

import argparse
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import active_children

from profref.diagnostics import UsageError

_CONNECT_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs", type=int, metavar="N", help="cases to run at once (default: one for each core)"
    )
    where.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run the cases on this Dask cluster, whose workers see the same files and tools",
    )


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """Work that is unfinished when the block ends is cancelled, not waited for."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs={jobs} runs nothing", remedy="pass 1 or more")
    with _local(jobs) if scheduler is None else _cluster(scheduler) as executor:
        yield executor


@contextmanager
def _local(jobs: int | None) -> Iterator[Executor]:
    others = set(active_children())
    pool = ProcessPoolExecutor(jobs, initializer=_prepare_worker)
    try:
        yield pool
    finally:
        workers = set(active_children()) - others
        for worker in workers:
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def _prepare_worker() -> None:
    """Ctrl-C reaches the parent, which ends each worker in a way that lets it stop its tool."""
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, _stop_worker)


def _stop_worker(*_: object) -> None:
    # The pool catches whatever a case raises and asks for the next, so set a deadline too.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, lambda *_: os._exit(1))
    signal.alarm(1)
    raise SystemExit(1)


@contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask", remedy='install profaudit with its extra: ".[dask]"'
        ) from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"no Dask scheduler answers at {scheduler}: {error}",
            remedy="start one with `dask scheduler`, or leave out --scheduler",
        ) from None
    with client:
        # A case reads files, so two submissions of it are not the same task.
        yield client.get_executor(pure=False)
