"""Turn the records of a perf.data file or pipe into events."""

import shutil
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import Any, BinaryIO

from profref.diagnostics import Diagnostics, InputError, UnsupportedError
from profref.formats.cursor import Cursor
from profref.formats.damage import Damage
from profref.formats.forms import Form
from profref.formats.packed import PackedSample, Sieve
from profref.formats.perfdata import abi
from profref.formats.perfdata.abi import BranchType, Field, Record
from profref.formats.perfdata.events import Counters, EventType
from profref.formats.perfdata.framing import RawRecord, raw_records
from profref.formats.perfdata.header import REMEDY, Header, read_file_header
from profref.formats.perfdata.ordering import TimeOrder
from profref.formats.perfdata.spe import spe_branches
from profref.formats.source import Source
from profref.model.trace import Comm, Event, Exit, Fork, Lost, Mmap, Sample

_END_OF_TIME = 2**64 - 1
_SIFTED_AT_ONCE = 256
_BRANCH_FILTERS = (
    BranchType.ANY_CALL
    | BranchType.ANY_RETURN
    | BranchType.IND_CALL
    | BranchType.COND
    | BranchType.CALL_STACK
    | BranchType.IND_JUMP
    | BranchType.CALL
)


def read_perfdata(
    source: Source, diagnostics: Diagnostics, damage: Damage, sieve: Sieve | None = None
) -> Iterator[Event]:
    path = source.path
    if not source.head.startswith(abi.MAGIC):
        kind = "version 1" if source.head.startswith(b"PERFFILE") else "big-endian"
        raise UnsupportedError(
            f"{path}: {kind} perf.data is not supported",
            remedy="print it with `perf script -F ip,brstack --show-mmap-events`",
        )
    if source.head[8:16] == abi.PIPE_HEADER_SIZE.to_bytes(8, "little"):
        Form.PIPE_MODE.note(diagnostics.account)
        source.stream.read(abi.PIPE_HEADER_SIZE)
        records = raw_records(source.stream, path, abi.PIPE_HEADER_SIZE, None)
        yield from _Reader(Header(path), diagnostics, damage, sieve).events(records)
        return
    with _seekable(source) as file:
        header, start, end = read_file_header(file, path, damage)
        file.seek(start)
        records = raw_records(file, path, start, end)
        yield from _Reader(header, diagnostics, damage, sieve).events(records)


@contextmanager
def _seekable(source: Source) -> Iterator[BinaryIO]:
    """Event names and build ids come after the data, and are needed before it."""
    try:
        if source.file:
            yield source.file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(source.stream, copy)
            yield copy
    except OSError as error:
        raise InputError(
            source.path,
            f"cannot read: {error.strerror}",
            remedy="pass an uncompressed file, or set TMPDIR to a folder with room for one",
        ) from None


class _Reader:
    def __init__(
        self, header: Header, diagnostics: Diagnostics, damage: Damage, sieve: Sieve | None
    ) -> None:
        self.header = header
        self.diagnostics = diagnostics
        self.damage = damage
        self.sieve = sieve
        self.order: TimeOrder[Event | PackedSample] = TimeOrder()
        self.process_of: dict[int, int] = {}
        self.counter_values: dict[int, int] = {}
        self.lost_any = False
        self.has_branches = False
        self.aux_kind = 0
        self.aux_bytes = 0
        self.clock: Callable[[int], int] | None = None
        """From the CPU's ticks to perf's time."""
        self.handlers: dict[int, Callable[[RawRecord, Cursor], Event | None]] = {
            Record.MMAP: self.mmap,
            Record.MMAP2: self.mmap,
            Record.COMM: self.comm,
            Record.FORK: self.task,
            Record.EXIT: self.task,
            Record.LOST: self.lost,
            Record.LOST_SAMPLES: self.lost,
            Record.FINISHED_ROUND: self.finished_round,
            Record.HEADER_ATTR: self.attribute,
            Record.HEADER_FEATURE: lambda _, body: header.add_feature(body.u64(), body),
            Record.HEADER_BUILD_ID: lambda record, body: header.add_build_id(record.misc, body),
            Record.EVENT_UPDATE: self.event_update,
            Record.AUXTRACE_INFO: self.aux_info,
            Record.AUXTRACE: self.aux_data,
            Record.TIME_CONV: self.time_conversion,
        }

    def events(self, records: Iterator[RawRecord]) -> Iterator[Event]:
        ready, sample_kind = self.order.ready, Record.SAMPLE
        for record in self.while_framed(records):
            is_sample = record.kind == sample_kind
            try:
                if not is_sample:
                    self.other(record)
                elif self.sample(record) and len(ready) < _SIFTED_AT_ONCE:
                    continue
            except InputError as error:
                self.damage.found(error, samples=int(is_sample))
            if ready:
                yield from self.take_ready()
        self.order.finish()
        yield from self.take_ready()
        self.check_branch_sources()

    def while_framed(self, records: Iterator[RawRecord]) -> Iterator[RawRecord]:
        """Nothing marks the start of a record, so all that follows a broken size is lost."""
        try:
            yield from records
        except InputError as error:
            self.damage.found(error)

    def take_ready(self) -> Iterator[Event]:
        groups: Iterable[tuple[type, Iterator[Any]]] = groupby(self.order.ready, type)
        for kind, group in groups:
            if self.sieve and kind is PackedSample:
                yield from map(PackedSample.unpacked, self.sieve(group))
            elif kind is Mmap:
                yield from map(self.with_build_id, group)
            else:
                yield from group
        self.order.ready.clear()

    def with_build_id(self, mapping: Mmap) -> Mmap:
        return replace(mapping, build_id=mapping.build_id or self.header.build_id_of(mapping.path))

    def error(self, record: RawRecord, cause: str) -> InputError:
        return InputError(self.header.path, cause, remedy=REMEDY, offset=record.place)

    def sample(self, record: RawRecord) -> bool:
        """Returns whether it was left packed."""
        events = self.header.events
        event = events[0] if len(events) == 1 else self.event_of_sample(record)
        if self.sieve and event.is_packable and (found := event.pack(record.body, record.place)):
            self.has_branches = True
            self.order.add(*found)
            return True
        try:
            sample, time, counters = event.decode(record.body, record.place)
        except struct.error:
            cause = f"the fields of a sample do not add up to its {len(record.body) + 8} bytes"
            raise self.error(record, cause) from None
        if sample.branches:
            self.has_branches = True
        if counters is None:
            self.order.add(time, sample)
        for counted in self.advanced(record, counters or []):
            self.order.add(time, sample._replace(event=counted.name))
        return False

    def event_of_sample(self, record: RawRecord) -> EventType:
        if not self.header.events:
            raise self.error(record, "a sample comes before the description of its event")
        at = self.header.events[0].id_offset
        if at is None:
            raise self.error(record, "there are several events, and samples do not say which")
        return self.event_with_id(record, int.from_bytes(record.body[at : at + 8], "little"))

    def event_with_id(self, record: RawRecord, identifier: int) -> EventType:
        if identifier == 0:  # perf made the record up, in the first event's layout.
            return self.header.events[0]
        if identifier not in self.header.by_id:
            raise self.error(record, f"no event has the id {identifier}")
        return self.header.by_id[identifier]

    def advanced(self, record: RawRecord, counters: Counters) -> Iterator[EventType]:
        """As in perf, a sample that reads counters is one sample of each that has changed."""
        for identifier, value in counters:
            if self.counter_values.get(identifier, 0) != value:
                self.counter_values[identifier] = value
                yield self.event_with_id(record, identifier)

    def other(self, record: RawRecord) -> None:
        handler = self.handlers.get(record.kind)
        if handler is None:
            self.diagnostics.account.tallies["other-records"] += 1
            return
        what = f"a {Record(record.kind).name} record"
        if event := handler(record, Cursor(record.body, self.header.path, what, record.place + 8)):
            self.order.add(self.time_of(record), event)

    def time_of(self, record: RawRecord) -> int:
        def word(from_end: int | None) -> int:
            return int.from_bytes(record.body[-from_end:][:8], "little") if from_end else 0

        if not self.header.events:
            return 0
        first = self.header.events[0]
        time = word(self.header.by_id.get(word(first.id_from_end), first).time_from_end)
        return 0 if time == _END_OF_TIME else time

    def mmap(self, record: RawRecord, body: Cursor) -> Mmap:
        pid, tid, start, size, offset = abi.MAPPING.unpack(body.take(abi.MAPPING.size))
        self.process_of[tid] = pid
        build_id = None
        rights = 0 if record.misc & abi.MISC_MMAP_DATA else abi.PROT_EXEC
        if record.kind == Record.MMAP2:
            details = body.take(abi.MAPPING_DETAILS.size)
            id_size, id_bytes, rights, _ = abi.MAPPING_DETAILS.unpack(details)
            if record.misc & abi.MISC_MMAP_BUILD_ID:
                build_id = id_bytes[:id_size] or None
        path = body.cstring()
        executable, writable = bool(rights & abi.PROT_EXEC), bool(rights & abi.PROT_WRITE)
        if executable and path.endswith(" (deleted)"):
            Form.DELETED_FILE.note(self.diagnostics.account)
        return Mmap(pid, start, size, offset, path, executable, build_id, record.place, writable)

    def comm(self, record: RawRecord, body: Cursor) -> Comm | None:
        pid, tid = struct.unpack("<ii", body.take(8))
        self.process_of[tid] = pid
        by_exec = bool(record.misc & abi.MISC_COMM_EXEC)
        return Comm(pid, body.cstring(), by_exec, record.place) if pid == tid or by_exec else None

    def task(self, record: RawRecord, body: Cursor) -> Fork | Exit | None:
        pid, parent, tid, _, _ = abi.TASK.unpack(body.take(abi.TASK.size))
        self.process_of[tid] = pid
        if record.kind == Record.EXIT:
            # SPE samples may have no time. They then come last, and need their process.
            return Exit(pid, record.place) if pid == tid and not self.is_spe else None
        # For a process that was already running, perf makes up a fork that copies nothing.
        if pid == parent or record.misc & abi.MISC_FORK_EXEC:
            return None
        return Fork(pid, parent, record.place)

    def lost(self, record: RawRecord, body: Cursor) -> Lost | None:
        if record.kind == Record.LOST:
            self.lost_any = True
            body.u64()
        elif self.lost_any:
            return None  # Since 6.1, perf sums up the LOST records in these.
        return Lost(body.u64(), record.place)

    def finished_round(self, _record: RawRecord, _body: Cursor) -> None:
        if not self.is_spe:  # Its buffers are emptied only when they fill.
            self.order.finish_round()

    def attribute(self, record: RawRecord, body: Cursor) -> None:
        size = int.from_bytes(record.body[4:8], "little")
        self.header.add_event(body.take(size), record.body[size:])

    def event_update(self, _record: RawRecord, body: Cursor) -> None:
        what, event = body.u64(), self.header.by_id.get(body.u64())
        if what == abi.EVENT_UPDATE_NAME and event:
            event.name = body.cstring()

    @property
    def is_spe(self) -> bool:
        return self.aux_kind == abi.AUX_ARM_SPE

    def aux_info(self, _record: RawRecord, body: Cursor) -> None:
        self.aux_kind = body.u32()

    def time_conversion(self, _record: RawRecord, body: Cursor) -> None:
        shift, factor, zero = body.u64() % 64, body.u64(), body.u64()
        first, mask, has_zero, is_short = 0, 0, True, False
        if not body.at_end:
            first, mask, has_zero, is_short = struct.unpack("<QQ??", body.take(18))

        def clock(ticks: int) -> int:
            ticks = first + ((ticks - first) & mask) if is_short else ticks
            return (zero + (ticks * factor >> shift)) % 2**64

        self.clock = clock if has_zero and factor else None

    def aux_data(self, record: RawRecord, body: Cursor) -> None:
        self.aux_bytes += len(record.payload)
        if not self.is_spe:
            return
        (buffer_thread,) = struct.unpack("<28xi", body.take(32))
        start = body.base + len(record.body)
        data = Cursor(record.payload, self.header.path, "the Arm SPE data", start)
        for branches, thread, ticks in spe_branches(data):
            pid = self.process_of.get(buffer_thread if thread is None else thread)
            time = self.clock(ticks) if self.clock and ticks else _END_OF_TIME
            ip = branches[0].source
            sample = Sample(branches, (), ip, pid, event="branch", place=record.place)
            self.order.add(time, sample)

    def check_branch_sources(self) -> None:
        path = self.header.path
        if self.aux_bytes and not self.is_spe and not self.has_branches:
            name = abi.AUX_TRACES.get(self.aux_kind, "hardware trace")
            raise UnsupportedError(
                f"{path}: its branches are in undecoded {name} data",
                remedy="decode it first: `perf inject --itrace=i1000il --strip -i FILE -o OUT`",
            )
        for event in self.header.events:
            kinds = event.branch_type
            filtered = BranchType.ANY not in kinds and kinds & _BRANCH_FILTERS
            if Field.BRANCH_STACK in event.fields and filtered:
                self.diagnostics.warn(
                    "filtered-branches",
                    f"{path}: {event.name} recorded only some kinds of branch ({filtered.name}),"
                    " so the code between two of them is not a straight run; record with `-b`",
                )
