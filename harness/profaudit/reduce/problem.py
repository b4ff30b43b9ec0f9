"""A case as lists that passes can shorten, and the one question that they may ask of it."""

import io
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from profaudit.converters.case import Case
from profref.diagnostics import Diagnostics
from profref.formats.detect import TRACES, FileKind, detect
from profref.formats.perfdata import write_perfdata
from profref.formats.perfscript import write_perfscript
from profref.formats.trace import open_trace
from profref.model.trace import Event, Sample

Record = Event | bytes
"""Bytes are a line of the input, as it is."""


@dataclass(frozen=True)
class Candidate:
    records: tuple[Record, ...]
    flags: tuple[tuple[str, ...], ...]
    """Each flag with its value, if that is a word of its own."""
    is_perf_data: bool = False

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(word for flag in self.flags for word in flag)

    @property
    def samples(self) -> list[Sample]:
        return [record for record in self.records if isinstance(record, Sample)]

    def as_text(self) -> "Candidate":
        return replace(self, is_perf_data=False)

    def content(self) -> bytes:
        events = [record for record in self.records if not isinstance(record, bytes)]
        if not events:
            return b"".join(record for record in self.records if isinstance(record, bytes))
        write = write_perfdata if self.is_perf_data else write_perfscript
        write(events, out := io.BytesIO())
        return out.getvalue()


def readings(case: Case, flags: tuple[tuple[str, ...], ...]) -> Iterator[Candidate]:
    """Ways to take the input apart, the most useful first. The last gives back its very bytes,
    for a finding that depends on how the file is written."""
    kind = detect(case.trace)
    if kind in TRACES:
        trace = open_trace(case.trace, Diagnostics(), salvage=case.salvage, need_branches=False)
        yield Candidate(tuple(trace), flags, kind is FileKind.PERF_DATA)
    data = case.trace.read_bytes()
    is_text = b"\0" not in data[:4096]
    yield Candidate(tuple(data.splitlines(keepends=True)) if is_text else (data,), flags)


class OutOfTimeError(Exception):
    """Ends the passes. The best candidate so far stands."""


class Problem:
    """Keeps the smallest candidate that has shown the finding."""

    def __init__(
        self, start: Candidate, shows: Callable[[Candidate], bool], deadline: float | None = None
    ) -> None:
        self.best = start
        self.trials = 0
        self._shows = shows
        self._deadline = deadline
        self._refused: set[Candidate] = set()

    def accepts(self, candidate: Candidate) -> bool:
        """If the finding holds for `candidate`, that is now the best."""
        if candidate == self.best or not candidate.records or candidate in self._refused:
            return False
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise OutOfTimeError
        self.trials += 1
        if not self._shows(candidate):
            self._refused.add(candidate)
            return False
        self.best = candidate
        return True

    def accepts_record(self, index: int, record: Record) -> bool:
        records = self.best.records
        changed = (*records[:index], record, *records[index + 1 :])
        return self.accepts(replace(self.best, records=changed))


def case_of(candidate: Candidate, original: Case, trace: Path) -> Case:
    trace.write_bytes(candidate.content())
    return replace(original, trace=trace, flags=candidate.words)
