"""Lists of address ranges: `.debug_ranges`, `.debug_rnglists` and `.debug_aranges`."""

import struct
from collections.abc import Callable, Iterator

from profref.image.dwarf import constants as dw
from profref.image.dwarf.forms import ADDRESS_SIZE, initial_length
from profref.image.leb128 import fixed, uleb

Range = tuple[int, int]
"""Half-open."""

_PAIR = struct.Struct("<QQ")
_NEW_BASE = 2**64 - 1


def read_ranges(data: memoryview, position: int, base: int) -> list[Range]:
    """A list of DWARF 2 to 4."""
    ranges: list[Range] = []
    for start, end in _pairs(data[position:]):
        if start == end == 0:
            return ranges
        if start == _NEW_BASE:
            base = end
        else:
            ranges.append((base + start, base + end))
    raise ValueError("a range list does not end")


def read_rnglist(
    data: memoryview, position: int, base: int, address_at: Callable[[int], int]
) -> list[Range]:
    """A list of DWARF 5. `address_at` looks up an index in `.debug_addr`."""
    ranges = []

    def operand(*, is_address: bool = False) -> int:
        nonlocal position
        if is_address:
            position += ADDRESS_SIZE
            return fixed(data, position - ADDRESS_SIZE, ADDRESS_SIZE)
        value, position = uleb(data, position)
        return value

    while (kind := data[position]) != dw.RLE_END_OF_LIST:
        position += 1
        match kind:
            case dw.RLE_OFFSET_PAIR:
                ranges.append((base + operand(), base + operand()))
            case dw.RLE_BASE_ADDRESSX:
                base = address_at(operand())
            case dw.RLE_BASE_ADDRESS:
                base = operand(is_address=True)
            case dw.RLE_STARTX_ENDX:
                ranges.append((address_at(operand()), address_at(operand())))
            case dw.RLE_START_END:
                ranges.append((operand(is_address=True), operand(is_address=True)))
            case dw.RLE_STARTX_LENGTH:
                ranges.append((start := address_at(operand()), start + operand()))
            case dw.RLE_START_LENGTH:
                ranges.append((start := operand(is_address=True), start + operand()))
            case _:
                raise ValueError(f"unknown range list entry {kind}")
    return ranges


def read_aranges(data: memoryview) -> dict[int, list[Range]]:
    """The code of each unit that `.debug_aranges` lists, by the unit's offset."""
    units: dict[int, list[Range]] = {}
    position = 0
    while position < len(data):
        start, end, offset_size = initial_length(data, position)
        if start < end:
            header_size = start + offset_size + 4 - position
            pairs = _pairs(data[position + header_size + -header_size % _PAIR.size : end])
            ranges = units.setdefault(fixed(data, start + 2, offset_size), [])
            ranges += [(address, address + size) for address, size in pairs if size]
        position = end
    return units


def _pairs(data: memoryview) -> Iterator[tuple[int, int]]:
    return _PAIR.iter_unpack(data[: len(data) - len(data) % _PAIR.size])
