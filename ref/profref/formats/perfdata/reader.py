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
from profref.formats.perfdata import abi
from profref.formats.perfdata.abi import Record
from profref.formats.perfdata.callchains import DeferredSample, DeferredStacks, UserStack, frames_of
from profref.formats.perfdata.caveats import warn_of_caveats
from profref.formats.perfdata.events import Counters, EventType, chain_at
from profref.formats.perfdata.framing import RawRecord, raw_records
from profref.formats.perfdata.header import REMEDY, Header, read_file_header
from profref.formats.perfdata.ordering import TimeOrder
from profref.formats.perfdata.spe import spe_branches
from profref.formats.source import Source
from profref.model.trace import KERNEL_PID, Comm, Event, Exit, Fork, Lost, Mmap, Sample

_END_OF_TIME = 2**64 - 1
_WITHOUT_EFFECT = frozenset(
    {
        # The kernel paused sampling, or read a counter.
        *(Record.THROTTLE, Record.UNTHROTTLE, Record.READ),
        # What a task belongs to, and when it ran.
        *(Record.SWITCH, Record.SWITCH_CPU_WIDE, Record.NAMESPACES, Record.CGROUP),
        # Kernel code that is in no file, or was changed while recording.
        *(Record.KSYMBOL, Record.BPF_EVENT, Record.BPF_METADATA, Record.TEXT_POKE),
        # For the decoders of hardware traces, which are refused.
        *(Record.ITRACE_START, Record.AUX_OUTPUT_HW_ID, Record.AUXTRACE_ERROR),
        # perf's description of the session, and its statistics.
        *(Record.HEADER_EVENT_TYPE, Record.HEADER_TRACING_DATA, Record.ID_INDEX),
        *(Record.THREAD_MAP, Record.CPU_MAP, Record.FINISHED_INIT),
        *(Record.STAT_CONFIG, Record.STAT, Record.STAT_ROUND),
        *(Record.SCHEDSTAT_CPU, Record.SCHEDSTAT_DOMAIN),
    }
)
"""Records that change no sample, and no sample's place in a binary."""


def read_perfdata(
    source: Source, diagnostics: Diagnostics, damage: Damage, reader: "type[Reader] | None" = None
) -> Iterator[Event]:
    path, reader = source.path, reader or Reader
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
        yield from reader(Header(path), diagnostics, damage).events(records)
        return
    with _seekable(source) as file:
        header, start, end = read_file_header(file, path, damage)
        file.seek(start)
        records = raw_records(file, path, start, end)
        yield from reader(header, diagnostics, damage).events(records)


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


class Reader:
    def __init__(self, header: Header, diagnostics: Diagnostics, damage: Damage) -> None:
        self.header = header
        self.diagnostics = diagnostics
        self.damage = damage
        self.order: TimeOrder[Event | DeferredSample | UserStack] = TimeOrder()
        self.deferred = DeferredStacks()
        self.process_of: dict[int, int] = {}
        self.counter_values: dict[tuple[int, int | None], int] = {}
        self.tallies = diagnostics.account.tallies
        self.lost_any = False
        self.has_branches = False
        self.aux_kind = 0
        self.aux_bytes = 0
        self.clock: Callable[[int], int] | None = None
        """From the CPU's ticks to perf's time."""
        self.handlers: dict[int, Callable[[RawRecord, Cursor], Event | UserStack | None]] = {
            Record.MMAP: self.mmap,
            Record.MMAP2: self.mmap,
            Record.COMM: self.comm,
            Record.FORK: self.task,
            Record.EXIT: self.task,
            Record.LOST: self.lost,
            Record.LOST_SAMPLES: self.lost,
            Record.CALLCHAIN_DEFERRED: self.user_stack,
            Record.AUX: self.aux_written,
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
                elif record.misc & abi.MISC_CPUMODE_MASK in abi.GUEST_MODES:
                    self.tallies["guest-samples"] += 1
                else:
                    self.sample(record)
            except InputError as error:
                self.damage.found(error, samples=int(is_sample))
            if ready:
                yield from self.take_ready()
        self.order.finish()
        yield from self.take_ready()
        yield from self.deferred.finish()
        if self.deferred.missing:
            self.tallies["missing-deferred-stacks"] += self.deferred.missing
        self.refuse_undecoded_traces()
        warn_of_caveats(self.header, self.diagnostics)

    def while_framed(self, records: Iterator[RawRecord]) -> Iterator[RawRecord]:
        """Nothing marks the start of a record, so all that follows a broken size is lost."""
        try:
            yield from records
        except InputError as error:
            self.damage.found(error)

    def take_ready(self) -> Iterator[Event]:
        groups: Iterable[tuple[type, Iterator[Any]]] = groupby(self.order.ready, type)
        for kind, group in groups:
            if kind is Mmap:
                yield from map(self.with_build_id, group)
            elif kind is DeferredSample:
                for deferred in group:
                    self.deferred.hold(deferred)
            elif kind is UserStack:
                for stack in group:
                    yield from self.deferred.join(stack)
            else:
                yield from group
        self.order.ready.clear()

    def with_build_id(self, mapping: Mmap) -> Mmap:
        return replace(mapping, build_id=mapping.build_id or self.header.build_id_of(mapping.path))

    def error(self, record: RawRecord, cause: str) -> InputError:
        return InputError(self.header.path, cause, remedy=REMEDY, offset=record.place)

    def sample(self, record: RawRecord) -> None:
        event = self.event_of_sample(record)
        try:
            sample, time, counters = event.decode(record.body, record.place)
        except struct.error:
            cause = f"the fields of a sample do not add up to its {len(record.body) + 8} bytes"
            raise self.error(record, cause) from None
        if sample.branches:
            self.has_branches = True
        samples = [sample]
        if counters is not None:
            thread = event.thread_of(record.body) if event.counts_by_thread else None
            advanced = self.advanced(record, counters, thread)
            samples = [sample._replace(event=counted.name) for counted in advanced]
        cookie = event.cookie_of(record.body) if event.defers_stacks else None
        for each in samples:
            if cookie is None:
                self.order.add(time, each)
            else:
                self.order.add(time, DeferredSample(event.thread_of(record.body), cookie, each))

    def event_of_sample(self, record: RawRecord) -> EventType:
        if len(self.header.events) == 1:
            return self.header.events[0]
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

    def advanced(
        self, record: RawRecord, counters: Counters, thread: int | None
    ) -> Iterator[EventType]:
        """As in perf, a sample that reads counters is one sample of each that has changed."""
        for identifier, value in counters:
            if self.counter_values.get((identifier, thread), 0) != value:
                self.counter_values[identifier, thread] = value
                yield self.event_with_id(record, identifier)

    def other(self, record: RawRecord) -> None:
        handler = self.handlers.get(record.kind)
        if handler is None:
            self.skip(record)
            return
        what = f"a {Record(record.kind).name} record"
        event = handler(record, Cursor(record.body, self.header.path, what, record.place + 8))
        if event and record.misc & abi.MISC_CPUMODE_MASK not in abi.GUEST_MODES:
            self.order.add(self.time_of(record), event)

    def skip(self, record: RawRecord) -> None:
        is_known = record.kind in _WITHOUT_EFFECT
        if not (is_known or self.damage.salvage):
            raise UnsupportedError(
                f"{self.header.path}: at byte offset {record.place}: record type {record.kind} is"
                " unknown, and may hold samples or a part of them",
                remedy="print the file with the perf that wrote it (`perf script -F ip,brstack"
                " --show-mmap-events`), or pass --salvage to skip such records",
            )
        self.tallies["other-records" if is_known else "unknown-records"] += 1

    def event_of_other(self, record: RawRecord) -> EventType | None:
        first = next(iter(self.header.events), None)
        return first and self.header.by_id.get(_word(record, first.id_from_end), first)

    def time_of(self, record: RawRecord) -> int:
        event = self.event_of_other(record)
        time = _word(record, event.time_from_end) if event else 0
        return 0 if time == _END_OF_TIME else time

    def user_stack(self, record: RawRecord, body: Cursor) -> UserStack:
        cookie, event = body.u64(), self.event_of_other(record)
        try:
            chain = chain_at(record.body, body.position)
        except struct.error:
            raise self.error(record, "a deferred call chain is longer than its record") from None
        if not event or event.ids_from_end is None:
            raise self.error(record, "a deferred call chain does not say which thread's it is")
        return UserStack(_word(record, event.ids_from_end) >> 32, cookie, frames_of(chain))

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
        if pid == KERNEL_PID and not rights:
            rights = abi.PROT_EXEC  # perf maps only the kernel's code, and leaves the field 0.
        if record.misc & abi.MISC_PROC_MAP_PARSE_TIMEOUT:
            self.tallies["incomplete-maps"] += 1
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
        elif record.misc & abi.MISC_LOST_SAMPLES_BPF:
            return None  # The user's `--filter` left them out.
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

    def aux_written(self, _record: RawRecord, body: Cursor) -> None:
        _offset, _size, flags = body.u64(), body.u64(), body.u64()
        if flags & abi.AUX_INCOMPLETE:
            self.tallies["incomplete-aux-data"] += 1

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
        self.tallies["aux-bytes"] += len(record.payload)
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

    def refuse_undecoded_traces(self) -> None:
        path = self.header.path
        if self.aux_bytes and not self.is_spe and not self.has_branches:
            name = abi.AUX_TRACES.get(self.aux_kind, "hardware trace")
            raise UnsupportedError(
                f"{path}: its branches are in undecoded {name} data",
                remedy="decode it first: `perf inject --itrace=i1000il --strip -i FILE -o OUT`",
            )


def _word(record: RawRecord, from_end: int | None) -> int:
    """Of the fields that `sample_id_all` puts at a record's end. 0 if it has none."""
    return int.from_bytes(record.body[-from_end:][:8], "little") if from_end else 0
