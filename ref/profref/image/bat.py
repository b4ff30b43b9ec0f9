"""BOLT's address translation note (BAT): where each piece of an optimized function came from."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import NamedTuple

from profref.diagnostics import InputError, UnsupportedError
from profref.formats.cursor import Cursor
from profref.image.elf import ElfFile

SECTION = ".note.bolt_bat"
_NOTE_TYPE = 1
_OLD_BRANCH_BIT = 1 << 31
_OUTPUT = attrgetter("output")


class Entry(NamedTuple):
    output: int
    """An offset into the optimized fragment."""
    original: int
    """An offset into the original function."""
    is_branch: bool
    """It marks a branch or a call inside a block. Other entries mark the start of a block."""


@dataclass(frozen=True, slots=True)
class Table:
    """The translation of one fragment. Entries are in the order of their output offsets."""

    entries: tuple[Entry, ...]

    def source(self, offset: int) -> int:
        """A branch is reported at the entry before it: BOLT may have added or moved it."""
        entry = self._entry_before(offset)
        return entry.original if entry else offset

    def target(self, offset: int) -> int:
        """Any other address keeps its distance from the entry before it."""
        entry = self._entry_before(offset)
        return entry.original + offset - entry.output if entry else offset

    def fall_throughs(self, start: int, end: int) -> list[tuple[int, int]]:
        """The original offsets of each two neighbouring blocks that ran, from `start` to `end`."""
        first = bisect_right(self.entries, start, key=_OUTPUT) - 1
        while first >= 0 and self.entries[first].is_branch:
            first -= 1
        if first < 0:
            return []
        crossed = self.entries[first : bisect_right(self.entries, end, key=_OUTPUT)]
        return list(pairwise(entry.original for entry in crossed if not entry.is_branch))

    def _entry_before(self, offset: int) -> Entry | None:
        index = bisect_right(self.entries, offset, key=_OUTPUT)
        return self.entries[index - 1] if index else None


class OriginalBlock(NamedTuple):
    number: int
    hash: int


@dataclass(frozen=True, slots=True)
class Original:
    """What a YAML profile needs to know of a function as it was before BOLT optimized it."""

    hash: int
    block_count: int
    blocks: dict[int, OriginalBlock] = field(default_factory=dict)
    """By offset."""
    entry_points: list[int] = field(default_factory=list)
    """Their offsets, without the function's start."""


@dataclass(frozen=True, slots=True)
class Bat:
    """Keys are the addresses of fragments in the optimized binary."""

    tables: Mapping[int, Table]
    parents: Mapping[int, int]
    """The hot fragment of each cold one."""
    originals: Mapping[int, Original] = field(default_factory=dict)
    """Of the hot fragments."""
    is_old_layout: bool = False
    """As LLVM 15 and 16 write it: fixed-width fields, and no `originals`."""


def read_bat(elf: ElfFile) -> Bat | None:
    """The note has no version, so its layout is the one that accounts for exactly its bytes."""
    section = elf.section(SECTION)
    if section is None:
        return None
    note = Cursor(bytes(elf.contents(section)), elf.path, f"the section {SECTION}", section.offset)
    owner_size, size, kind = note.u32(), note.u32(), note.u32()
    if not note.take(owner_size + -owner_size % 4).startswith(b"BOLT") or kind != _NOTE_TYPE:
        raise note.error("it is not a note of BOLT's")
    base, body = section.offset + note.position, note.take(size)
    for read in (_read_fixed_width, _read_delta_encoded):
        cursor = Cursor(body, elf.path, note.what, base)
        try:
            bat = read(cursor)
        except InputError:
            continue
        if cursor.at_end:
            return bat
    raise UnsupportedError(
        f"{elf.path}: {SECTION} has neither the layout of LLVM 15 and 16 nor that of LLVM 19 "
        "and later: it is damaged, or in the interim layout of LLVM 18",
        remedy="run llvm-bolt --enable-bat again, with LLVM 19 or later",
    )


def _read_fixed_width(cursor: Cursor) -> Bat:
    tables = {}
    for _ in range(cursor.u32()):
        address = cursor.u64()
        pairs = [(cursor.u32(), cursor.u32()) for _ in range(cursor.u32())]
        tables[address] = Table(
            tuple(
                Entry(output, value & ~_OLD_BRANCH_BIT, value >= _OLD_BRANCH_BIT)
                for output, value in sorted(pairs)
            )
        )
    parents = {cursor.u64(): cursor.u64() for _ in range(cursor.u32())}
    # This layout lists even the functions that BOLT left alone, with no entries.
    tables = {address: table for address, table in tables.items() if table.entries}
    return Bat(tables, parents, is_old_layout=True)


def _read_delta_encoded(cursor: Cursor) -> Bat:
    """Hot fragments, then cold ones. Each output address is a distance from the one before."""
    tables: dict[int, Table] = {}
    parents: dict[int, int] = {}
    originals: dict[int, Original] = {}

    def read_table(address: int, skew: int, hot: int) -> int:
        table = tables[address] = _read_entries(cursor, skew, originals[hot].blocks)
        return address + (table.entries[-1].output if table.entries else 0)

    hot_fragments = []
    latest = 0
    for _ in range(cursor.uleb()):
        address = (latest + cursor.uleb()) % 2**64
        hot_fragments.append(address)
        original = originals[address] = Original(cursor.u64(), cursor.uleb())
        entry_points = cursor.uleb()
        latest = read_table(address, 0, address)
        original.entry_points.extend(accumulate(cursor.uleb() for _ in range(entry_points)))
    parent = 0
    for _ in range(cursor.uleb()):
        address = (latest + cursor.uleb()) % 2**64
        parent = (parent + cursor.uleb()) % 2**64
        if parent >= len(hot_fragments):
            raise cursor.error("a cold fragment has no hot fragment")
        parents[address] = hot_fragments[parent]
        latest = read_table(address, cursor.uleb(), parents[address])
    return Bat(tables, parents, originals)


def _read_entries(cursor: Cursor, skew: int, blocks: dict[int, OriginalBlock]) -> Table:
    """An entry's value is twice its original offset, plus one for a branch.

    Leading entries that only moved by `skew` store just that low bit, in a mask.
    """
    count, unmoved = cursor.uleb(), cursor.uleb()
    branch_bits = int.from_bytes(cursor.take(-(-unmoved // 8)), "little")
    entries = []
    output = value = block = 0
    for index in range(count):
        output += cursor.uleb()
        if index < unmoved:
            value = 2 * (output + skew) + (branch_bits >> index & 1)
        else:
            value += cursor.sleb()
        original, is_branch = divmod(value % 2**32, 2)
        entries.append(Entry(output, original, bool(is_branch)))
        if not is_branch:
            hashed, block = cursor.u64(), (block + cursor.uleb()) % 2**32
            blocks.setdefault(original, OriginalBlock(block, hashed))
    return Table(tuple(entries))
