"""Reading perf.data without unpacking its samples' branch records."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from operator import getitem
from typing import NamedTuple, cast

import numpy as np

from profref.diagnostics import Diagnostics, ProfrefError
from profref.fast.array_memo import Array, ArrayMemo
from profref.fast.batch import SHORTEST_BATCH, Batch, Records, Take, flags_of, offer
from profref.formats.damage import Damage
from profref.formats.memo import Memo
from profref.formats.perfdata import abi
from profref.formats.perfdata.abi import BranchType, Field
from profref.formats.perfdata.events import EventType, branch_record
from profref.formats.perfdata.framing import RawRecord
from profref.formats.perfdata.header import Header
from profref.formats.perfdata.reader import Reader
from profref.model.trace import Event, Sample

BATCH_SIZE = 1 << 10
"""Samples. Few enough for their records to stay in the processor's cache."""

_NOT_PACKED = (
    (Field.ADDR | Field.READ)  # They make a sample more than its branches.
    | (Field.RAW | Field.REGS_USER | Field.STACK_USER | Field.REGS_INTR | Field.AUX)  # Sizes vary.
)
_CYCLES = np.uint64(0xFFFF << 4)
"""These bits of a record's flags mean nothing to a profile, and would make most records new."""
_new = tuple.__new__  # Twice as fast as calling a named tuple's class.
_u64 = struct.Struct("<Q").unpack_from


class _Packed(NamedTuple):
    """A sample whose branch records are still bytes. Many may wait, so they hold no copy."""

    pid: int | None
    ip: int
    body: bytes
    start: int
    end: int
    place: int
    event: EventType


class _Packer:
    """A quicker `EventType.decode`, for the fields that `perf record -b` and `-g` give."""

    def __init__(self, event: EventType) -> None:
        self._event = event
        self._has_stack = Field.CALLCHAIN in event.fields
        self._trailer = 8 * len(event.after_branches)

    def pack(self, body: bytes, place: int) -> tuple[int, _Packed] | None:
        """With its time. None if it is damaged, has no branches, or has a leaf besides its ip."""
        event = self._event
        at = event.leading.size
        try:
            ip, pid, time, _ = event.wanted((*event.leading.unpack_from(body), None))
            if self._has_stack:
                frames = range(at + 8, min(at + 8 + 8 * _u64(body, at)[0], len(body)), 8)
                chain = (_u64(body, frame)[0] for frame in frames)
                if next((address for address in chain if address < abi.CONTEXT_MAX), ip) != ip:
                    return None
                at = frames.stop
            (count,) = _u64(body, at)
        except struct.error:
            return None
        at += event.branch_header
        end = at + count * abi.BRANCH.size
        if not count or end + self._trailer != len(body):
            return None
        return time or 0, _new(_Packed, (pid, ip, body, at, end, place, event))


def _packer_for(event: EventType) -> _Packer | None:
    is_packable = (
        Field.BRANCH_STACK | Field.IP in event.fields
        and BranchType.COUNTERS not in event.branch_type
        and not event.fields & _NOT_PACKED
        and not event.defers_stacks
    )
    return _Packer(event) if is_packable else None


class PackingReader(Reader):
    """Packed samples take their place in time like other events. `sift` must see them all."""

    def __init__(self, header: Header, diagnostics: Diagnostics, damage: Damage) -> None:
        super().__init__(header, diagnostics, damage)
        self._packers = Memo(_packer_for)

    def sample(self, record: RawRecord) -> None:
        packer = self._packers[self.event_of_sample(record)]
        if packer and (found := packer.pack(record.body, record.place)):
            self.has_branches = True
            self.order.add(found[0], cast("Event", found[1]))
        else:
            super().sample(record)


def sift(events: Iterator[Event], take: Take) -> Iterator[Event]:
    """The events of a `PackingReader`, less the samples that were taken."""
    flags = ArrayMemo(1, slot_bits=8)
    waiting: list[_Packed] = []
    room = 1  # Whoever opened the trace waits to see a first sample with branches.
    try:
        for event in cast("Iterator[Event | _Packed]", events):
            if isinstance(event, _Packed):
                waiting.append(event)
                if len(waiting) < room:
                    continue
            if waiting:
                yield from _offer(waiting, flags, take)
                waiting, room = [], BATCH_SIZE
            if not isinstance(event, _Packed):
                yield event
    except ProfrefError:
        yield from _offer(waiting, flags, take)
        raise
    yield from _offer(waiting, flags, take)


def _offer(samples: list[_Packed], memo: ArrayMemo, take: Take) -> Iterator[Event]:
    def singly(first: int, stop: int) -> Iterator[Sample]:
        return map(_unpacked, samples[first:stop])

    def sample_at(at: int) -> Callable[[], Sample]:
        return partial(_unpacked, samples[at])

    if len(samples) < SHORTEST_BATCH:
        return singly(0, len(samples))
    pids, ips, bodies, starts, ends, _, _ = zip(*samples, strict=True)
    packed = b"".join(map(getitem, bodies, map(slice, starts, ends)))
    sources, targets, flags = np.frombuffer(packed, "<u8").reshape(-1, 3).T
    sizes = np.subtract(ends, starts) // abi.BRANCH.size
    meanings = memo.of([flags | _CYCLES], _flags_of).astype(np.uint8)
    records = Records(sizes, sources, targets, meanings)
    return offer(Batch(pids, np.array(ips, np.uint64), records, sample_at), take, singly)


def _flags_of(rows: Array) -> Iterator[int]:
    return (flags_of(branch_record(0, 0, flags)) for (flags,) in rows.tolist())


def _unpacked(packed: _Packed) -> Sample:
    return packed.event.decode(packed.body, packed.place)[0]
