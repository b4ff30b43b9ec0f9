"""An event's attributes, and the layout of its samples that they imply."""

import struct
from operator import itemgetter
from pathlib import Path

from profref.diagnostics import UnsupportedError
from profref.formats.memo import BulkMemo, Memo
from profref.formats.perfdata import abi
from profref.formats.perfdata.abi import AttributeFlag, BranchType, Field, ReadFormat
from profref.formats.perfdata.callchains import cookie_of, frames_of
from profref.model.trace import BranchRecord, Sample

# Fields in the order they are stored, which is not that of their bits. Each takes 8 bytes.
_LEADING = (
    *(Field.IDENTIFIER, Field.IP, Field.TID, Field.TIME, Field.ADDR),
    *(Field.ID, Field.STREAM_ID, Field.CPU, Field.PERIOD),
)
_TRAILER = (Field.TID, Field.TIME, Field.ID, Field.STREAM_ID, Field.CPU, Field.IDENTIFIER)
"""What other records end in, with `sample_id_all`."""
_AFTER_BRANCHES = (
    *(Field.REGS_USER, Field.STACK_USER, Field.WEIGHT | Field.WEIGHT_STRUCT, Field.DATA_SRC),
    *(Field.TRANSACTION, Field.REGS_INTR, Field.PHYS_ADDR, Field.CGROUP),
    *(Field.DATA_PAGE_SIZE, Field.CODE_PAGE_SIZE, Field.AUX),
)
_GENERIC_NAMES = {
    (0, 0): "cycles",
    (0, 1): "instructions",
    (0, 2): "cache-references",
    (0, 3): "cache-misses",
    (0, 4): "branches",
    (0, 5): "branch-misses",
    (1, 0): "cpu-clock",
    (1, 1): "task-clock",
}
_ABSENT = (None,)
_new = tuple.__new__  # Twice as fast as calling a named tuple's class.
_u32 = struct.Struct("<I").unpack_from
_u64 = struct.Struct("<Q").unpack_from


def branch_record(source: int, target: int, flags: int) -> BranchRecord:
    mispredicted = flags & (abi.MISPREDICTED | abi.PREDICTED) == abi.MISPREDICTED
    return _SHARED[source, target, mispredicted, flags >> abi.BRANCH_TYPE_SHIFT & 0xF]


_SHARED: Memo[tuple[int, int, bool, int], BranchRecord] = Memo(BranchRecord._make)
_BRANCHES: BulkMemo[bytes, BranchRecord] = BulkMemo(
    lambda raw: branch_record(*abi.BRANCH.unpack(raw))
)
_BRANCH_SPLITTERS: Memo[int, struct.Struct] = Memo(
    lambda count: struct.Struct(f"{abi.BRANCH.size}s" * count), 256
)

Counters = list[tuple[int, int]]
"""The id and value of each counter that a sample read."""


class EventType:
    def __init__(
        self,
        name: str,
        fields: Field,
        read_format: ReadFormat,
        branch_type: BranchType,
        register_masks: dict[Field, int],
        flags: int,
    ) -> None:
        id_all = bool(flags & AttributeFlag.SAMPLE_ID_ALL)
        self.name = name
        self.fields = fields
        self.branch_type = branch_type
        self.id_all = id_all
        self.defers_stacks = Field.CALLCHAIN in fields and bool(
            flags & AttributeFlag.DEFER_CALLCHAIN
        )
        self.counts_by_thread = bool(flags & AttributeFlag.INHERIT)
        """Threads that inherit an event share its id, but each has a counter of its own."""
        self._read_format = read_format
        self._register_masks = register_masks

        # Testing a flag is slow, so the layout is worked out once.
        leading = [field for field in _LEADING if field in fields]
        codes = ["i4x" if field is Field.TID else "Q" for field in leading]
        self.leading = struct.Struct("<" + "".join(codes))
        # Samples cannot be ordered among other records unless those have a time too.
        wanted = (Field.IP, Field.TID, Field.TIME if id_all else None, Field.ADDR)
        self.wanted = itemgetter(*(leading.index(f) if f in leading else -1 for f in wanted))
        self._variable = [
            field in fields
            for field in (Field.READ, Field.CALLCHAIN, Field.RAW, Field.BRANCH_STACK)
        ]
        self.branch_header = 16 if BranchType.HW_INDEX in branch_type else 8
        self._branch_size = abi.BRANCH.size + (8 if BranchType.COUNTERS in branch_type else 0)
        self.after_branches = [field for field in _AFTER_BRANCHES if field & fields]
        identifier = Field.IDENTIFIER if Field.IDENTIFIER in fields else Field.ID
        self.id_offset = 8 * leading.index(identifier) if identifier in fields else None
        """Where a sample has its event's id."""
        trailer = [field for field in _TRAILER if field in fields and id_all]
        from_end = {field: 8 * (len(trailer) - index) for index, field in enumerate(trailer)}
        self.id_from_end = from_end.get(identifier)
        self.time_from_end = from_end.get(Field.TIME)
        self.ids_from_end = from_end.get(Field.TID)
        """Where any other record has its pid and tid."""
        self._ids_offset = 8 * leading.index(Field.TID) if Field.TID in fields else None

    def thread_of(self, body: bytes) -> int | None:
        return None if self._ids_offset is None else _u32(body, self._ids_offset + 4)[0]

    def cookie_of(self, body: bytes) -> int | None:
        """Of a sample that `decode` accepts, if its user stack is in a later record."""
        at = self.leading.size
        return cookie_of(chain_at(body, self._counters(body, at)[1] if self._variable[0] else at))

    def decode(self, body: bytes, place: int) -> tuple[Sample, int, Counters | None]:
        """A sample, its time and its counters. Raises `struct.error` unless the size is right."""
        ip, pid, time, data_address = self.wanted(self.leading.unpack_from(body) + _ABSENT)
        at = self.leading.size
        has_counters, has_stack, has_raw, has_branches = self._variable
        counters = None
        stack: tuple[int, ...] = ()
        branches: tuple[BranchRecord, ...] = ()
        if has_counters:
            counters, at = self._counters(body, at)
        if has_stack:
            chain = chain_at(body, at)
            stack = frames_of(chain)
            at += 8 + 8 * len(chain)
        if has_raw:
            at += 4 + _u32(body, at)[0]
        if has_branches:
            count = _count(body, at, self._branch_size)
            at += self.branch_header
            branches = _BRANCHES.of(_BRANCH_SPLITTERS[count].unpack_from(body, at))
            at += count * self._branch_size
        for field in self.after_branches:
            at += 8 + self._extra_size(field, _u64(body, at)[0])
            if at > len(body):
                break
        if at != len(body):
            raise struct.error
        sample = _new(Sample, (branches, stack, ip, pid, 1, data_address, self.name, place))
        return sample, time or 0, counters

    def _extra_size(self, field: Field, first_word: int) -> int:
        if field in self._register_masks:
            return 8 * self._register_masks[field].bit_count() if first_word else 0
        if field is Field.STACK_USER:
            return first_word and first_word + 8
        return first_word if field is Field.AUX else 0

    def _counters(self, body: bytes, at: int) -> tuple[Counters | None, int]:
        form = self._read_format
        times = (
            8 * (form & (ReadFormat.TOTAL_TIME_ENABLED | ReadFormat.TOTAL_TIME_RUNNING)).bit_count()
        )
        size = 8 + 8 * (form & (ReadFormat.ID | ReadFormat.LOST)).bit_count()
        if ReadFormat.GROUP in form:
            first = at + 8 + times
            end = first + size * _count(body, at, size)
            places = [(value + 8, value) for value in range(first, end, size)]
        else:
            end = at + times + size
            places = [(at + 8 + times, at)]
        if ReadFormat.ID not in form:
            return None, end
        return [(_u64(body, i)[0], _u64(body, value)[0]) for i, value in places], end


def chain_at(body: bytes, at: int) -> tuple[int, ...]:
    return struct.unpack_from(f"<{_count(body, at, 8)}Q", body, at + 8)


def _count(body: bytes, at: int, item_size: int) -> int:
    count: int = _u64(body, at)[0]
    if count * item_size > len(body):
        raise struct.error
    return count


def parse_event_type(attribute: bytes, path: Path) -> EventType:
    """Attributes have grown over time. A field that an older one lacks is zero."""
    values = abi.ATTRIBUTE.unpack_from(attribute.ljust(abi.ATTRIBUTE.size, b"\0"))
    kind, _, config, _, fields, read_format, flags, branch_type, user_mask, interrupt_mask = values
    for what, bits, known in (
        ("sample_type", fields, len(Field)),
        ("read_format", read_format if fields & Field.READ else 0, len(ReadFormat)),
        ("branch_sample_type", branch_type, abi.KNOWN_BRANCH_TYPE_BITS),
    ):
        if bits >> known:
            raise UnsupportedError(
                f"{path}: samples have an unknown field: bit {bits.bit_length() - 1} of {what}",
                remedy="print it with `perf script -F ip,brstack --show-mmap-events`",
            )
    name = _GENERIC_NAMES.get((kind, config), f"raw {config:#x}") + _modifiers(flags)
    return EventType(
        name,
        Field(fields),
        ReadFormat(read_format),
        BranchType(branch_type),
        {Field.REGS_USER: user_mask, Field.REGS_INTR: interrupt_mask},
        flags,
    )


def _modifiers(flags: int) -> str:
    """How perf completes the name of an event that the file does not name, as in `cycles:u`."""

    def included(**excluded_by: AttributeFlag) -> str:
        return "".join(letter for letter, flag in excluded_by.items() if not flags & flag)

    levels = included(
        k=AttributeFlag.EXCLUDE_KERNEL, u=AttributeFlag.EXCLUDE_USER, h=AttributeFlag.EXCLUDE_HV
    )
    machines = included(H=AttributeFlag.EXCLUDE_HOST, G=AttributeFlag.EXCLUDE_GUEST)
    precision = "p" * (flags >> abi.PRECISE_IP_SHIFT & 3)
    text = ("" if levels == "kuh" else levels) + precision
    usual_machines = "HG" if levels != "kuh" or precision else "H"
    text += "" if machines == usual_machines else machines
    return text and ":" + text
