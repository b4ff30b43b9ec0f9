"""Open a recording, whatever its format, as a stream of events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from profref.diagnostics import Diagnostics, InputError
from profref.formats.damage import Damage
from profref.formats.detect import TRACES, FileKind, kind_of, wrong_kind
from profref.formats.perfscript import PRINT_REMEDY, read_perfscript
from profref.formats.perftext import read_perftext
from profref.formats.source import Source, open_source
from profref.model.trace import Event, Sample

EventReader = Callable[[Source, FileKind, Diagnostics, Damage], Iterator[Event]]


def read_events(
    source: Source, kind: FileKind, diagnostics: Diagnostics, damage: Damage
) -> Iterator[Event]:
    if kind is FileKind.PERF_TEXT:
        return read_perftext(source, diagnostics, damage)
    if kind is not FileKind.PERF_DATA:
        return read_perfscript(source, diagnostics, damage)

    from profref.formats.perfdata import read_perfdata

    return read_perfdata(source, diagnostics, damage)


class Trace:
    """Events in time order. Iterate once: that reads the file, and counts `account.read`."""

    def __init__(
        self, events: Iterable[Event], diagnostics: Diagnostics, path: Path, kind: FileKind
    ) -> None:
        self.path = path
        self.kind = kind
        self.has_stacks = False
        """Whether any sample that was read so far has a call stack."""
        self._events: Iterable[Event] | None = events
        self._diagnostics = diagnostics

    @classmethod
    def of(
        cls, events: Iterable[Event], diagnostics: Diagnostics, path: Path = Path("<trace>")
    ) -> "Trace":
        """Wrap events held in memory."""
        return cls(events, diagnostics, path, FileKind.PERF_SCRIPT)

    def error(
        self, place: int, cause: str, remedy: str, *, code: str = "", llvm_says: str = ""
    ) -> InputError:
        """An error at an event's `place`."""
        is_binary = self.kind is FileKind.PERF_DATA
        return InputError(
            self.path,
            cause,
            remedy=remedy,
            line=None if is_binary else place or None,
            offset=place or None if is_binary else None,
            code=code,
            llvm_says=llvm_says,
        )

    def __iter__(self) -> Iterator[Event]:
        events, self._events = self._events, None
        if events is None:
            raise RuntimeError("a Trace can be iterated only once")
        account = self._diagnostics.account
        for event in events:
            if type(event) is Sample:
                account.read += event.weight
                if event.stack:
                    self.has_stacks = True
            yield event


@dataclass(frozen=True, slots=True)
class Recording:
    """What a stage takes in place of a `Trace`, which reading would use up."""

    path: Path
    salvage: bool = False
    events: Callable[[Diagnostics], Iterable[Event]] | None = None
    """Stands in for the file's content. It is given the account of the stage that reads it."""

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Recording":
        """Wrap events held in memory."""
        return cls(Path("<trace>"), events=lambda _: events)

    def open(
        self,
        diagnostics: Diagnostics,
        *,
        need_branches: bool = True,
        read: EventReader = read_events,
    ) -> Trace:
        if self.events:
            return Trace.of(self.events(diagnostics), diagnostics, self.path)
        return open_trace(
            self.path, diagnostics, salvage=self.salvage, need_branches=need_branches, read=read
        )


def open_trace(
    path: Path,
    diagnostics: Diagnostics,
    *,
    salvage: bool = False,
    need_branches: bool = True,
    read: EventReader = read_events,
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
        opened = cleanup.pop_all()

    def events() -> Iterator[Event]:
        with opened:
            yield from _with_samples(
                read(source, kind, diagnostics, damage), path, kind, damage, need_branches
            )
        for form in source.forms:
            form.note(diagnostics.account)
        damage.report()

    return Trace(events(), diagnostics, path, kind)


def _with_samples(
    events: Iterator[Event], path: Path, kind: FileKind, damage: Damage, need_branches: bool
) -> Iterator[Event]:
    samples = 0
    for event in events:
        yield event
        if type(event) is Sample:
            samples += 1
            if event.branches or not need_branches:
                yield from events
                return
    cause = f"none of its {samples} samples has branches" if samples else "holds no samples"
    remedy = (
        "record with `perf record -b`, or `-j any,u`, on a machine with branch sampling"
        if kind is FileKind.PERF_DATA
        else f"record with `perf record -b`, and {PRINT_REMEDY}"
    )
    code = "no-branch-stacks" if samples else "no-samples"
    raise damage.first or InputError(path, cause, remedy=remedy, code=code)
