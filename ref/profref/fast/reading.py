"""Reading a trace so that most samples are counted in batches, and never become events."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from profref.addrspace import Placer
from profref.diagnostics import Diagnostics
from profref.formats.damage import Damage
from profref.formats.detect import FileKind
from profref.formats.perfscript.reader import Reader
from profref.formats.source import Source, is_stream
from profref.formats.trace import Recording, Trace, read_events
from profref.model.trace import Event, Sample

if TYPE_CHECKING:
    from profref.fast.batch import Batch
    from profref.fast.placing import BatchCounter, BatchPlacer

SHORTEST_FILE = 1 << 21
"""A shorter one is read before NumPy would have been imported."""
READ_AHEAD_SIZE = 1 << 23
"""From this size on, a trace with call stacks is parsed on a second core."""


class BulkReading:
    """`trace` gives the events that are not taken in batches. Leaving the block adds those.

    Samples with call stacks are taken only from perf.data, and only with `takes_stacks`.
    """

    def __init__(
        self,
        recording: Recording,
        diagnostics: Diagnostics,
        *,
        need_branches: bool,
        takes_stacks: bool,
    ) -> None:
        self._placer: Callable[[], BatchPlacer] | None = None
        self._started: BatchPlacer | None = None
        trace = recording.open(diagnostics, need_branches=need_branches, read=self._read)
        is_file = not recording.events and not is_stream(trace.path)
        is_long = is_file and trace.path.stat().st_size >= READ_AHEAD_SIZE
        if is_long and not (takes_stacks and trace.kind is FileKind.PERF_DATA):
            trace = Trace(self._ahead(trace, diagnostics), Diagnostics(), trace.path, trace.kind)
        self.trace = trace

    def count_with(self, placer: Placer, counter: Callable[[], "BatchCounter"]) -> "BulkReading":
        """`counter` is called at the first batch, so a short trace needs no NumPy."""

        def start() -> "BatchPlacer":
            from profref.fast.placing import BatchPlacer

            return BatchPlacer(placer, counter())

        self._placer = start
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self._started:
            self._started.finish()

    def _take(self, batch: "Batch") -> bool:
        if not self._placer:
            return False
        self._started = self._started or self._placer()
        return self._started.take(batch)

    def _ahead(self, trace: Trace, diagnostics: Diagnostics) -> Iterator[Event]:
        """Samples with stacks take long enough to count that parsing can run beside it."""
        events = iter(trace)
        from profref.fast.read_ahead import read_ahead

        for event in events:
            yield event
            if type(event) is Sample and event.branches:
                if event.stack and not self._started:
                    self._placer = None  # The other process must count nothing.
                    events = read_ahead(events, trace.path, diagnostics)
                break
        yield from events

    def _read(
        self, source: Source, kind: FileKind, diagnostics: Diagnostics, damage: Damage
    ) -> Iterator[Event]:
        is_short = source.file and source.path.stat().st_size < SHORTEST_FILE
        if is_short or kind is FileKind.PERF_TEXT:
            return read_events(source, kind, diagnostics, damage)
        if kind is not FileKind.PERF_DATA:
            return self._read_text(Reader(source, diagnostics, damage))

        from profref.fast.perfdata import PackingReader, sift
        from profref.formats.perfdata import read_perfdata

        return sift(read_perfdata(source, diagnostics, damage, PackingReader), self._take)

    def _read_text(self, reader: Reader) -> Iterator[Event]:
        """The plain reader starts, and goes on until it has met a flat sample with branches."""
        samples, blocks = reader.samples, None
        for lines in reader.source.line_blocks():
            if not (samples.has_branches and samples.last_located > 0) or samples.has_stacks:
                yield from reader.read(lines)
                continue
            if not blocks:
                from profref.fast.perfscript import BlockReader

                blocks = BlockReader(reader, self._take)
            yield from blocks.read(lines)
            yield from blocks.read_from_file()
        yield from reader.finish()
