"""What a predictor is given, and what it gives back."""

import re
import signal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from profaudit.check.reference import Outcome, Reference
from profaudit.check.result import Failure, FailureKind
from profref.addrspace import mappings
from profref.diagnostics import Diagnostics
from profref.formats.detect import TRACES, FileKind, detect
from profref.model.layout import Layout
from profref.model.trace import Comm, Event, Fork, Mmap, Sample

if TYPE_CHECKING:
    from profaudit.check.output import Output
    from profref.bolt.pipeline import Conversion, Program
    from profref.image.binary import Image
    from profref.model.counters import CounterProfile
    from profref.model.fdata import Aggregate, BlockProfile
    from profref.model.profile import Profile

R = TypeVar("R", bound=Reference)
Events = Iterable[Event]


@dataclass(frozen=True, slots=True)
class Effect:
    """What a bug does to one case. Each function makes a new value from the right one."""

    trigger: str
    """What sets the bug off in this case, for the report."""
    failure: Callable[[Failure], bool] | None = None
    """Accepts the ways in which the bug makes the tool fail."""
    undefined: bool = False
    """If the tool does not fail, its final profile can be anything. Such a profile is never a
    known divergence, as nothing predicts it; the bug is only named as its likely cause."""
    in_run: "Callable[[Output], Effect] | None" = None
    """For a bug that reads stray memory: its effect in the run that wrote this output."""

    reading: Callable[[], Events] | None = None
    """Stands in for the trace's reader."""
    events: Callable[[Events], Events] | None = None

    # llvm-profgen's stages.
    image: "Callable[[Image], None] | None" = None
    """Changes an image that was opened for this prediction, before its first use."""
    symbolizer: "Callable[[Image], None] | None" = None
    """Changes a shallow copy of the image, for the stages after the counters only."""
    recount: "Callable[[Any], CounterProfile] | None" = None
    """Makes the counters from the prediction so far, for a bug that needs its samples."""
    counters: "Callable[[CounterProfile], CounterProfile] | None" = None
    raw: "Callable[[Profile], Profile] | None" = None
    final: "Callable[[Reference], Profile] | None" = None
    """Post-processes the prediction's raw profile in its own way."""

    # perf2bolt's stages.
    program: "Callable[[Program], None] | None" = None
    """Changes a program that was opened for this prediction, before its first use."""
    aggregate: "Callable[[Aggregate], Aggregate] | None" = None
    conversion: "Callable[[Conversion], Conversion] | None" = None
    blocks: "Callable[[BlockProfile], BlockProfile] | None" = None
    """Changes the counts of a YAML profile, and not the fdata."""


@dataclass(slots=True)
class History:
    """A trace without the content of its samples."""

    records: list[Event] = field(default_factory=list)
    sampled_pids: set[int | None] = field(default_factory=set)
    has_stacks: bool = False

    def add(self, event: Event) -> None:
        if isinstance(event, Sample):
            self.sampled_pids.add(event.pid)
            self.has_stacks |= bool(event.stack)
        else:
            self.records.append(event)


class Scene(Generic[R]):
    """One case and its right conversion, with what several predictors want to know of it."""

    def __init__(self, reference: R, layout: Layout, outcome: Outcome | None = None) -> None:
        self.reference = reference
        self.layout = layout
        self.outcome = outcome
        """What the tool gave, if it ran. Only for values that a bug leaves undefined."""

    @cached_property
    def kind(self) -> FileKind:
        return detect(self.reference.case.trace)

    def events(self) -> Iterator[Event]:
        """Reads the trace again. Counters and pre-aggregated input have no events."""
        if self.kind in TRACES or self.kind is FileKind.UNKNOWN:
            yield from self.reference.open_trace(Diagnostics(), need_branches=False)

    @cached_property
    def history(self) -> History:
        history = History()
        for event in self.events():
            history.add(event)
        return history

    @cached_property
    def mappings(self) -> list[Mmap]:
        """The executable mappings of the binary."""
        return [e for e in self.history.records if isinstance(e, Mmap) and self.is_binary(e)]

    @cached_property
    def takes_turns(self) -> bool:
        """Whether a process that has the binary has another address space at another time."""
        pids = {mapping.pid for mapping in self.mappings}
        met: set[int] = set()
        for record in self.history.records:
            if isinstance(record, Comm) and record.by_exec and record.pid in met:
                return True
            if isinstance(record, Fork):
                met.add(record.pid)
            elif isinstance(record, Mmap) and record.executable and record.pid in pids:
                met.add(record.pid)
                if not self.is_binary(record) and record.start in self._starts:
                    return True
        return False

    @cached_property
    def _starts(self) -> set[int]:
        return {mapping.start for mapping in self.mappings}

    def is_binary(self, mapping: Mmap) -> bool:
        return mapping.executable and mappings.is_of(mapping, self.layout)


def refusal(pattern: str) -> Callable[[Failure], bool]:
    """The tool exits with an error or aborts, and what it prints matches `pattern`."""
    return lambda failure: (
        failure.kind in (FailureKind.ERROR, FailureKind.CRASH)
        and bool(re.search(pattern, failure.log))
    )


def crash(*signals: signal.Signals) -> Callable[[Failure], bool]:
    return lambda failure: failure.kind is FailureKind.CRASH and failure.status in signals
