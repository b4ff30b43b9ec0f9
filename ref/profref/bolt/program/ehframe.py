"""What unwind tables say about code: where functions lie, and where exceptions land."""

from collections.abc import Iterator
from typing import NamedTuple

from profref.formats.cursor import Cursor
from profref.image.elf import ElfFile, Section

_OMITTED = 0xFF
_PC_RELATIVE = 0x10
_WIDTHS = {0: 8, 2: 2, 3: 4, 4: 8}
_LEB128, _SIGNED = 1, 8


class Frame(NamedTuple):
    """One entry of `.eh_frame`."""

    size: int
    exception_table: int
    """The address of the function's call-site table, or 0."""


class _Encodings(NamedTuple):
    address: int = 0
    exception_table: int = _OMITTED
    augmented: bool = False


def read_frames(elf: ElfFile) -> dict[int, Frame]:
    """By start address. Of two entries for one address, the first that is not empty counts."""
    section = elf.section(".eh_frame")
    if section is None:
        return {}
    cursor = _cursor(elf, section)
    frames: dict[int, Frame] = {}
    common: dict[int, _Encodings] = {}
    while len(cursor.data) - cursor.position >= 4:
        start = cursor.position
        length = cursor.u32()
        if length == 0:
            continue
        end = cursor.position + length
        parent = cursor.position - (distance := cursor.u32())
        if distance == 0:
            common[start] = _read_common_entry(cursor)
        elif parent in common:
            address, frame = _read_frame(cursor, common[parent], section.address)
            if address not in frames or not frames[address].size:
                frames[address] = frame
        else:
            raise cursor.error("an entry refers to no CIE")
        cursor.position = end
    return frames


class CallSiteTable(NamedTuple):
    base: int
    """What its landing pads are relative to."""
    encoding: int
    start: int
    end: int
    """Offsets into the section."""


def call_site_table(elf: ElfFile, section: Section, table: int, function: int) -> CallSiteTable:
    cursor = _cursor(elf, section)
    cursor.position = table - section.address
    encoding = cursor.u8()
    base = function if encoding == _OMITTED else _pointer(cursor, encoding, section.address)
    if cursor.u8() != _OMITTED:
        cursor.uleb()  # The offset of the table of types.
    encoding, size = cursor.u8(), cursor.uleb()
    return CallSiteTable(base, encoding, cursor.position, cursor.position + size)


def landing_pads(elf: ElfFile, section: Section, table: int, function: int) -> Iterator[int]:
    """The addresses at which the call-site table at `table` resumes `function`."""
    cursor = _cursor(elf, section)
    base, encoding, cursor.position, end = call_site_table(elf, section, table, function)
    while cursor.position < end:
        _start, _length, pad = (_number(cursor, encoding) for _ in range(3))
        cursor.uleb()  # The action.
        if pad:
            yield base + pad


def _cursor(elf: ElfFile, section: Section) -> Cursor:
    data = bytes(elf.contents(section))
    return Cursor(data, elf.path, f"the section {section.name}", section.offset)


def _read_common_entry(cursor: Cursor) -> _Encodings:
    version, augmentation = cursor.u8(), cursor.cstring()
    if not augmentation.startswith("z"):
        return _Encodings()
    _code_alignment, _data_alignment = cursor.uleb(), cursor.sleb()
    _return_register, _size = cursor.u8() if version == 1 else cursor.uleb(), cursor.uleb()
    encodings = {}
    for letter in augmentation:
        if letter in "PLR":
            encodings[letter] = cursor.u8()
        if letter == "P":
            _number(cursor, encodings["P"])
    return _Encodings(encodings.get("R", 0), encodings.get("L", _OMITTED), augmented=True)


def _read_frame(cursor: Cursor, encodings: _Encodings, base: int) -> tuple[int, Frame]:
    address = _pointer(cursor, encodings.address, base)
    size = _number(cursor, encodings.address)
    has_table = encodings.augmented and cursor.uleb() and encodings.exception_table != _OMITTED
    table = _pointer(cursor, encodings.exception_table, base) if has_table else 0
    return address, Frame(size, table)


def _pointer(cursor: Cursor, encoding: int, section_address: int) -> int:
    """Zero is the null pointer, even in a relative encoding."""
    here = section_address + cursor.position
    value = _number(cursor, encoding)
    return (value + here if value and encoding & _PC_RELATIVE else value) % 2**64


def _number(cursor: Cursor, encoding: int) -> int:
    form, signed = encoding & 7, bool(encoding & _SIGNED)
    if form == _LEB128:
        return cursor.sleb() if signed else cursor.uleb()
    if form not in _WIDTHS:
        raise cursor.error(f"unknown pointer encoding {encoding:#x}")
    return int.from_bytes(cursor.take(_WIDTHS[form]), "little", signed=signed)
