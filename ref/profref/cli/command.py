"""How every command starts and ends: errors without tracebacks, and clean interrupts."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType

from profref.diagnostics import Diagnostics, ProfrefError
from profref.versions import DEFAULT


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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, leave_by_exception)
    try:
        status = body()
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        print(f"{name}: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except ProfrefError as error:
        if error.diagnostics and warns:
            printing_diagnostics().add(error.diagnostics)
        print(f"{name}: error: {error}", file=sys.stderr)
        return status_of(error)
    except (OSError, MemoryError) as error:
        print(f"{name}: error: {str(error) or 'out of memory'}", file=sys.stderr)
        _discard_output()
        return status_of(error)
    return status


def printing_diagnostics() -> Diagnostics:
    """Diagnostics whose warnings go to standard error as they arise."""
    return Diagnostics(on_warning=lambda notice: print(f"warning: {notice.text}", file=sys.stderr))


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
