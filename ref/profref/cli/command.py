"""How every command starts and ends: errors without tracebacks, and clean interrupts."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from profref.diagnostics import Diagnostics, ProfrefError, ResourceError
from profref.formats.output import protecting_inputs
from profref.printable import printable
from profref.versions import DEFAULT

_RESERVE = 1 << 22
"""Bytes of address space that are kept, untouched, for reporting that there is no more."""
_SHORTAGES = errno.ENOMEM, errno.EAGAIN


def run_command(
    name: str,
    body: Callable[[], int],
    status_of: Callable[[Exception], int] = lambda _: 1,
    *,
    warns: bool = True,
) -> int:
    """Run `body`, and turn what can go wrong outside the program into an exit status.

    A command that `warns` prints a failed stage's warnings before its error.
    """
    # A conversion builds millions of small objects and keeps them. Looking for cycles among
    # them as often as Python does by default takes a third of the time.
    gc.set_threshold(4_000_000, 10, 10)
    atexit.register(gc.freeze)  # Nor is there any point in freeing them on the way out.
    # NumPy only sorts for us, and its pool of threads takes longer to start than that does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for closed in ("stdout", "stderr"):
        if getattr(sys, closed) is None:
            setattr(sys, closed, Path(os.devnull).open("w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, leave_by_exception)
    try:
        with protecting_inputs(), naming_shortages():
            status = body()
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        say(f"{name}: interrupted")
        return 128 + signal.SIGINT
    except ProfrefError as error:
        if error.diagnostics and warns:
            printing_diagnostics().add(error.diagnostics)
        say(f"{name}: error: {error}")
        return status_of(error)
    except OSError as error:
        say(f"{name}: error: {error}")
        _discard_output()
        return status_of(error)
    return status


def say(text: str) -> None:
    """On standard error. Names from inputs may hold what a terminal would obey."""
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def naming_shortages() -> Iterator[None]:
    """Turn a lack of memory or processes into a `ResourceError`."""
    reserve = bytes(_RESERVE)
    try:
        yield
    except Exception as error:
        del reserve
        if not (shortage := shortage_of(error)):
            raise
        error.__traceback__ = error.__context__ = None  # They hold on to all that was built.
        raise shortage from None


def shortage_of(error: Exception) -> ResourceError | None:
    if isinstance(error, MemoryError) or getattr(error, "errno", 0) in _SHORTAGES:
        return ResourceError(
            "out of memory" if not isinstance(error, OSError) else f"out of resources: {error}",
            remedy="give the job a higher limit, or run less at once",
            code="out-of-memory",
        )
    return None


def printing_diagnostics() -> Diagnostics:
    """Diagnostics whose warnings go to standard error as they arise."""
    return Diagnostics(on_warning=lambda notice: say(f"warning: {notice.text}"))


def version() -> str:
    from importlib.metadata import version as installed

    return installed("profaudit")


def print_version(name: str) -> None:
    print(f"{name} {version()} (profref), following LLVM version {DEFAULT}")


def leave_by_exception(number: int, _frame: FrameType | None) -> None:
    """A signal handler, so that temporary files and child processes are cleaned up."""
    raise SystemExit(128 + number)


def _discard_output() -> None:
    """Python flushes standard output once more at exit, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
