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


def _address(data: memoryview, position: int) -> tuple[int, int]:
    return fixed(data, position, ADDRESS_SIZE), position + ADDRESS_SIZE


_Reader = Callable[[memoryview, int], tuple[int, int]]
_OPERANDS: dict[int, tuple[_Reader, _Reader | None]] = {
    dw.RLE_BASE_ADDRESSX: (uleb, None),
    dw.RLE_STARTX_ENDX: (uleb, uleb),
    dw.RLE_STARTX_LENGTH: (uleb, uleb),
    dw.RLE_OFFSET_PAIR: (uleb, uleb),
    dw.RLE_BASE_ADDRESS: (_address, None),
    dw.RLE_START_END: (_address, _address),
    dw.RLE_START_LENGTH: (_address, uleb),
}
_INDEXED = {dw.RLE_BASE_ADDRESSX, dw.RLE_STARTX_ENDX, dw.RLE_STARTX_LENGTH}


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


def read_rnglist(data: memoryview, position: int, base: int, addresses: memoryview) -> list[Range]:
    """A list of DWARF 5. `addresses` is the unit's table in `.debug_addr`."""
    ranges = []
    while (kind := data[position]) != dw.RLE_END_OF_LIST:
        if kind not in _OPERANDS:
            raise ValueError(f"unknown range list entry {kind}")
        read_first, read_second = _OPERANDS[kind]
        first, position = read_first(data, position + 1)
        if kind in _INDEXED:
            first = addresses[first]
        if read_second is None:
            base = first
            continue
        second, position = read_second(data, position)
        if kind == dw.RLE_OFFSET_PAIR:
            ranges.append((base + first, base + second))
        elif kind in (dw.RLE_STARTX_LENGTH, dw.RLE_START_LENGTH):
            ranges.append((first, first + second))
        else:
            ranges.append((first, addresses[second] if kind in _INDEXED else second))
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
