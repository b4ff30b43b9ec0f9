"""The bytes of `.pseudo_probe_desc` and `.pseudo_probe`.

A descriptor is a u64 GUID, a u64 checksum, a ULEB length and the name. `.pseudo_probe` is a row of
records, each the inline tree of one function, or of one part of it:

    node:   [ULEB call site, if inlined]  u64 GUID  ULEB probes  ULEB children  probe...  node...
    probe:  ULEB index  u8 flags  (SLEB address step | u64 address)  [ULEB discriminator]

Since clang 16 a record's steps start from the function's symbol. If the code lies under another
symbol, the first probe is a sentinel, whose u64 is the GUID of that symbol. Older compilers store
an address now and then, and their steps run on from one record into the next.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from profref.image.elf import ElfFile
from profref.image.leb128 import LEB_PATTERN, fixed, sleb, uleb
from profref.image.probes.tree import Probe, ProbeKind, ProbeNode

DESCRIPTORS, PROBES = ".pseudo_probe_desc", ".pseudo_probe"

NO_ADDRESS = -1
"""Where a probe is whose function's symbol is unknown. No sample can hit it."""

_KIND_MASK, _SENTINEL, _HAS_DISCRIMINATOR, _IS_STEP = 0x0F, 0x20, 0x40, 0x80
_KINDS = tuple(ProbeKind)
_LONGEST_RUN = 8


class Descriptor(NamedTuple):
    guid: int
    checksum: int
    name: str


class Record(NamedTuple):
    position: int
    guid: int


class SectionBytes:
    """All the sections of one name, end to end, and the report of damage in them."""

    def __init__(self, elf: ElfFile, name: str) -> None:
        self._elf = elf
        self._sections = [section for section in elf.sections if section.name == name]
        self.data = b"".join(elf.contents(section) for section in self._sections)

    @contextmanager
    def reading(self, position: Callable[[], int]) -> Iterator[None]:
        """`position` tells where the record that is being read starts."""
        try:
            yield
        except (IndexError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else "the section ends inside it"
            first = self._sections[0]
            raise self._elf.error(
                f"{first.name} is cut short or damaged, in the record at offset {position():#x} "
                f"of the section: {cause}",
                first.offset + min(position(), first.size),
            ) from None


def read_descriptors(elf: ElfFile) -> list[Descriptor]:
    section = SectionBytes(elf, DESCRIPTORS)
    data, position, descriptors = section.data, 0, []
    with section.reading(lambda: position):
        while position < len(data):
            length, start = uleb(data, position + 16)
            if start + length > len(data):
                raise IndexError(start)
            name = data[start : start + length].decode(errors="surrogateescape")
            descriptors.append(
                Descriptor(fixed(data, position, 8), fixed(data, position + 8, 8), name)
            )
            position = start + length
    return descriptors


class ProbeSection:
    """`describe` turns a GUID into a function's descriptor."""

    def __init__(self, elf: ElfFile, describe: Callable[[int], Descriptor]) -> None:
        self._section = SectionBytes(elf, PROBES)
        self._data = self._section.data
        self._describe = describe

    def records(self) -> list[Record] | None:
        """Where each record starts. None if they can only be read in order, or not at all."""
        data, position, records = self._data, 0, []
        try:
            while position < len(data):
                records.append(Record(position, fixed(data, position, 8)))
                position = self._skip_tree(position)
        except (IndexError, ValueError):
            return None
        return records

    def tree(self, record: Record, address_of: Callable[[int], int | None]) -> ProbeNode:
        """`address_of` finds the symbol with a GUID. Without its symbol, a probe has no place."""
        with self._section.reading(lambda: record.position):
            return self._read_tree(record.position, address_of(record.guid), address_of)[0]

    def trees_in_order(self, address_of: Callable[[int], int | None]) -> list[ProbeNode]:
        """Every record, for a section in which addresses run on between records."""
        position, trees = 0, []
        address = None
        with self._section.reading(lambda: position):
            runs_on = False
            while position < len(self._data):
                start = address if runs_on else address_of(fixed(self._data, position, 8))
                tree, end, address, has_address = self._read_tree(position, start, address_of)
                trees.append(tree)
                position, runs_on = end, runs_on or has_address
        return trees

    def _skip_tree(self, position: int) -> int:
        """A record has no length, so this loop passes over the whole section: it must be quick."""
        data, nodes, probe_run = self._data, 1, _probe_run
        while True:
            probes, children = data[position + 8], data[position + 9]
            if probes | children < 0x80:
                position += 10
            else:
                probes, position = uleb(data, position + 8)
                children, position = uleb(data, position)
            while probes:
                count = probes if probes < _LONGEST_RUN else _LONGEST_RUN
                run = probe_run(count).match(data, position)
                if run is None:
                    raise ValueError("not a probe that can be skipped")
                position, probes = run.end(), probes - count
            nodes += children - 1
            if not nodes:
                return position
            position = position + 1 if data[position] < 0x80 else uleb(data, position)[1]

    def _read_tree(
        self, position: int, address: int | None, address_of: Callable[[int], int | None]
    ) -> tuple[ProbeNode, int, int | None, bool]:
        """The tree, the position and address that it ends at, and whether it stores an address."""
        data, has_address = self._data, False
        parents: list[tuple[ProbeNode, int]] = []  # Each with the number of its children.
        while True:
            call_site, position = uleb(data, position) if parents else (0, position)
            guid, checksum, name = self._describe(fixed(data, position, 8))
            node = ProbeNode(name, guid, checksum, parents[-1][0] if parents else None, call_site)
            if node.parent:
                node.parent.children.append(node)
            probes, position = uleb(data, position + 8)
            children, position = uleb(data, position)
            for _ in range(probes):
                index, position = uleb(data, position)
                flags, discriminator = data[position], 0
                if flags & _IS_STEP:
                    step = data[position + 1]
                    step, position = (
                        (step, position + 2) if step < 0x40 else sleb(data, position + 1)
                    )
                    address = None if address is None else (address + step) % 2**64
                elif flags & _SENTINEL:
                    address, position = address_of(fixed(data, position + 1, 8)), position + 9
                else:
                    address, position = fixed(data, position + 1, 8), position + 9
                    has_address = True
                if flags & _HAS_DISCRIMINATOR:
                    discriminator, position = uleb(data, position)
                if flags & _KIND_MASK >= len(_KINDS):
                    raise ValueError(f"unknown kind of probe {flags & _KIND_MASK}")
                if not flags & _SENTINEL:
                    place = NO_ADDRESS if address is None else address
                    fields = place, index, discriminator, _KINDS[flags & _KIND_MASK], node
                    node.probes.append(tuple.__new__(Probe, fields))  # `Probe(...)`, but faster.
            parents.append((node, children))
            while len(parents[-1][0].children) == parents[-1][1]:
                top, _ = parents.pop()
                if not parents:
                    return top, position, address, has_address


@cache
def _probe_run(count: int) -> re.Pattern[bytes]:
    """Matches that many probes, unless one of them stores an address."""
    step = rb"[\x80-\x82\x90-\x92]" + LEB_PATTERN
    step_and_discriminator = rb"[\xc0-\xc2\xd0-\xd2]" + LEB_PATTERN * 2
    sentinel = rb"[\x20\x30].{8}"
    probe = b"%s(?:%s|%s|%s)" % (LEB_PATTERN, step, step_and_discriminator, sentinel)
    usual = rb"[\x00-\x7f][\x80-\x82]" + LEB_PATTERN  # Spelled out, it matches faster.
    return re.compile(b"%s|(?:%s){%d}" % (usual * count, probe, count), re.DOTALL)
