"""Open a recording, whatever its format, as a stream of events."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from profref.diagnostics import Diagnostics, InputError
from profref.formats.damage import Damage
from profref.formats.detect import TRACES, FileKind, kind_of, wrong_kind
from profref.formats.packed import Sieve
from profref.formats.perfscript import PRINT_REMEDY, Shortcut, Skipped, read_perfscript
from profref.formats.source import Source, is_stream, open_source
from profref.model.trace import Event, Sample

READ_AHEAD_SIZE = 1 << 23
"""From this size on, a trace with call stacks is parsed on a second core."""
SIFTING_SIZE = 1 << 21


class Trace:
    """Events in time order. Iterate once: that reads the file, and counts `account.read`."""

    def __init__(
        self, events: Iterable[Event], diagnostics: Diagnostics, path: Path, kind: FileKind
    ) -> None:
        self.path = path
        self.kind = kind
        self.shortcut: Shortcut | None = None
        """May be set to count blocks of text in bulk. It then counts them as read, too."""
        self.sieve: Sieve | None = None
        """Likewise for the samples of perf.data. Set it before iterating."""
        self._events: Iterable[Event] | None = events
        self._diagnostics = diagnostics

    @classmethod
    def of(
        cls, events: Iterable[Event], diagnostics: Diagnostics, path: Path = Path("<trace>")
    ) -> "Trace":
        """Wrap events held in memory."""
        return cls(events, diagnostics, path, FileKind.PERF_SCRIPT)

    @property
    def is_worth_sifting(self) -> bool:
        """A short file is read before NumPy would have been imported."""
        if self.kind is not FileKind.PERF_DATA:
            return False
        return is_stream(self.path) or self.path.stat().st_size >= SIFTING_SIZE

    def error(self, place: int, cause: str, remedy: str) -> InputError:
        """An error at an event's `place`."""
        if self.kind is FileKind.PERF_DATA:
            return InputError(self.path, cause, remedy=remedy, offset=place or None)
        return InputError(self.path, cause, remedy=remedy, line=place or None)

    def __iter__(self) -> Iterator[Event]:
        events, self._events = self._events, None
        if events is None:
            raise RuntimeError("a Trace can be iterated only once")
        account = self._diagnostics.account
        for event in events:
            if type(event) is Sample:
                account.read += event.weight
            yield event


def open_trace(
    path: Path, diagnostics: Diagnostics, *, salvage: bool = False, need_branches: bool = True
) -> Trace:
    """Open perf-script text or perf.data.

    With `salvage`, damaged records are counted and passed over instead of refused. A recording
    with no samples is refused when its end is reached; with `need_branches`, so is one in which
    no sample has a branch.
    """
    with ExitStack() as cleanup:
        source = cleanup.enter_context(open_source(path))
        kind = kind_of(source.head)
        if kind is FileKind.UNKNOWN:
            kind = FileKind.PERF_SCRIPT  # Headers and messages can be longer than the head.
        if kind not in TRACES:
            raise wrong_kind(path, kind, "a trace (perf script text or perf.data)")
        damage = Damage(diagnostics, salvage=salvage)
        trace = Trace((), diagnostics, path, kind)
        trace._events = _read(trace, source, diagnostics, damage, need_branches, cleanup.pop_all())
    return trace


def _read(
    trace: Trace,
    source: Source,
    diagnostics: Diagnostics,
    damage: Damage,
    need_branches: bool,
    cleanup: ExitStack,
) -> Iterator[Event]:
    if trace.kind is FileKind.PERF_DATA:
        from profref.formats.perfdata import read_perfdata

        events = read_perfdata(source, diagnostics, damage, trace.sieve)
        remedy = "record with `perf record -b`, or `-j any,u`, on a machine with branch sampling"
    else:
        events = read_perfscript(
            source, diagnostics, damage, trace.shortcut or (lambda *_: Skipped())
        )
        remedy = f"record with `perf record -b`, and {PRINT_REMEDY}"
    samples = 0
    with cleanup:
        for event in events:
            yield event
            if type(event) is Sample:
                samples += 1
                if event.branches or not need_branches:
                    break
        else:
            cause = f"none of its {samples} samples has branches" if samples else "holds no samples"
            raise damage.first or InputError(source.path, cause, remedy=remedy)
        rest = _rest(events, source, diagnostics, damage)
        # Samples with stacks take long enough to count that parsing can run beside it.
        is_long = source.file and source.path.stat().st_size >= READ_AHEAD_SIZE
        if event.stack and is_long and not trace.sieve:
            from profref.formats.read_ahead import read_ahead

            rest = read_ahead(rest, source.path, diagnostics)
        yield from rest


def _rest(
    events: Iterator[Event], source: Source, diagnostics: Diagnostics, damage: Damage
) -> Iterator[Event]:
    yield from events
    for form in source.forms:
        form.note(diagnostics.account)
    damage.report()
