"""Where many cases run: on local processes, or on a Dask cluster. Both are an `Executor`.

In both, a call runs in a `Worker` process. One that dies is replaced, and no other call is lost.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from profaudit.worker import Worker
from profref.cli.command import version
from profref.diagnostics import UsageError

T = TypeVar("T")

CONNECT_SECONDS = 10
IDLE_SECONDS = 2.0
"""How long a Dask worker keeps a process that has no case to run."""


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """Work that is unfinished when the block ends is stopped, not waited for."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs={jobs} runs nothing", remedy="pass 1 or more")
    executor = _Local(jobs or cores()) if scheduler is None else _Cluster(scheduler)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Local(Executor):
    """`ProcessPoolExecutor` would fail every call, present and future, when one worker dies."""

    def __init__(self, jobs: int) -> None:
        self._threads = ThreadPoolExecutor(jobs)
        self._idle = [Worker() for _ in range(jobs)]
        self._stopping = threading.Event()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._threads.submit(self._call, partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if cancel_futures:
            self._stopping.set()
        self._threads.shutdown(cancel_futures=cancel_futures)
        for worker in self._idle:
            worker.stop()

    def _call(self, function: Callable[[], T]) -> T:
        worker = self._idle.pop()
        try:
            return worker.call(function, self._stopping.is_set)
        finally:
            self._idle.append(worker)


class _Cluster(Executor):
    """Dask runs a call again if its worker dies."""

    def __init__(self, scheduler: str) -> None:
        self._client = _connect(scheduler)
        # A case reads files, so two submissions of it are not the same task.
        self._executor: Executor = self._client.get_executor(pure=False)
        self._version = version()
        if not self._client.nthreads():
            print(f"profaudit: waiting for a worker to join {scheduler}", file=sys.stderr)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        # Dask would look into a bare argument, and rebuild the dataclasses that it finds.
        call = partial(_on_dask_worker, partial(fn, *args, **kwargs), self._version)
        try:
            return self._executor.submit(call)
        except Exception as error:  # Dask has no one class for "the scheduler has gone".
            lost: Future[T] = Future()
            lost.set_exception(BrokenExecutor(error))
            return lost

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if not cancel_futures:
            self._executor.shutdown(wait)
        self._client.close()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask", remedy='install profaudit with its extra: ".[dask]"'
        ) from None
    # Dask logs a traceback for each lost connection. What that cost shows in the futures.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    if not scheduler.strip():
        raise UsageError("--scheduler has no address", remedy="write it as tcp://HOST:PORT")
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"no Dask scheduler answers at {scheduler}: {error}",
            remedy="start one with `dask scheduler`, or leave out --scheduler",
        ) from None


def _on_dask_worker(function: Callable[[], T], client_version: str) -> T:
    """Dask gives a call a thread, which shares one core with the rest and cannot be stopped."""
    from distributed import get_worker

    if version() != client_version:
        raise UsageError(
            f"a Dask worker has profaudit {version()}, and this is {client_version}",
            remedy="install the same version on every worker",
        )
    host = get_worker()
    task = host.state.tasks[host.get_current_task()]
    with _SPARES.lend() as worker:
        return worker.call(
            function, lambda: task.state == "cancelled" or host.status.name in ("closing", "closed")
        )


class _Spares:
    """Workers between two calls. Starting Python takes longer than a small case does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Worker, threading.Timer] = {}

    @contextmanager
    def lend(self) -> Iterator[Worker]:
        with self._lock:
            worker, timer = self._idle.popitem() if self._idle else (Worker(), None)
        if timer:
            timer.cancel()
        try:
            yield worker
        finally:
            timer = threading.Timer(IDLE_SECONDS, self._retire, [worker])
            timer.daemon = True
            with self._lock:
                self._idle[worker] = timer
            timer.start()

    def _retire(self, worker: Worker) -> None:
        with self._lock:
            timer = self._idle.pop(worker, None)
        if timer:
            worker.stop()


_SPARES = _Spares()
