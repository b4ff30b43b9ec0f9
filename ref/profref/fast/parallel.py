"""Using every core, for work that needs the state that this process has built."""

import fcntl
import os
import pickle
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import compress, cycle, islice, repeat
from operator import call, eq
from typing import Any, BinaryIO, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_PIPE_SIZE = 1 << 20
_MOST_COPIES = 4
"""More would wait for the one process that takes in their results."""


def usable_cores() -> int:
    """1 where forking is not safe: another thread may hold a lock that the child would need."""
    if not hasattr(os, "sched_getaffinity") or threading.active_count() > 1:
        return 1
    return len(os.sched_getaffinity(0))


def forked_map(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Generator[Result, None, None]:
    """Like `map`, with forked copies of this process working ahead. Closing it stops them.

    This process has the results to deal with too, so it takes half as many items as each copy.
    What a copy fails to deliver is computed here, so errors are raised as `map` raises them.
    """
    copies = min(usable_cores() - 1, len(items) // 2, _MOST_COPIES)
    turns = [*range(copies), None, *range(copies)]
    owners = list(islice(cycle(turns), len(items)))
    with ExitStack() as cleanup:
        pipes: dict[int | None, BinaryIO | None] = {
            copy: _fork(map(function, compress(items, map(eq, owners, repeat(copy)))), cleanup)
            for copy in range(copies)
        }
        for item, owner in zip(items, owners, strict=True):
            if pipe := pipes.get(owner):
                try:
                    result = pickle.load(pipe)
                except (EOFError, pickle.UnpicklingError):
                    result = function(item)
                yield result
            else:
                yield function(item)


def forked_iter(items: Iterator[Item]) -> Generator[Item, None, None] | None:
    """The rest of `items`, made by a forked copy while the caller works; None with no spare core.

    Only the items come back, not what making them changed. They stop early if the copy fails.
    """
    cleanup = ExitStack()
    pipe = _fork(items, cleanup) if usable_cores() > 1 else None

    def receive(source: BinaryIO) -> Generator[Any, None, None]:
        with cleanup, suppress(EOFError, pickle.UnpicklingError):
            yield None
            while True:
                yield pickle.load(source)

    if pipe is None:
        return None
    received = receive(pipe)
    next(received)  # From here on, closing it stops the copy.
    return received


@contextmanager
def in_background(make: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """A memo of `make`, which a forked copy starts on at once. If that fails, it is made here."""
    results = forked_iter(map(call, [make]))

    @cache
    def result() -> Result:
        for made in results or ():
            return made
        return make()

    try:
        yield result
    finally:
        if results:
            results.close()


def _fork(results: Iterator[object], cleanup: ExitStack) -> BinaryIO | None:
    """A pipe from which to unpickle `results`, which a forked copy works through."""
    reading, writing = os.pipe()
    pipe = cleanup.enter_context(os.fdopen(reading, "rb"))
    with os.fdopen(writing, "wb") as out:
        with suppress(OSError):
            fcntl.fcntl(out, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        try:
            child = os.fork()
        except OSError:
            return None
        if child == 0:
            try:
                pipe.close()  # So that writing fails, and ends this copy, if the parent is killed.
                for result in results:
                    out.write(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
                    out.flush()
            finally:
                os._exit(0)
    cleanup.callback(_stop, child)
    return pipe


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
