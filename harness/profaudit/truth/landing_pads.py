"""Where an exception lands when it passes a call, from a file's own exception tables."""

import struct
from bisect import bisect_right
from pathlib import Path

_OMITTED = 0xFF
_PC_RELATIVE = 0x10
_FIXED_FORMATS = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}


class LandingPads:
    """Takes and gives file offsets, which is what a mapping tells of an address."""

    def __init__(self, path: Path) -> None:
        from elftools.elf.elffile import ELFFile

        self._data = path.read_bytes()
        with path.open("rb") as file:
            elf = ELFFile(file)
            self._segments: list[tuple[int, int, int]] = [
                (s["p_vaddr"], s["p_offset"], s["p_filesz"]) for s in elf.iter_segments("PT_LOAD")
            ]
            section = elf.get_section_by_name(".eh_frame")
            self._functions = (
                sorted(_functions_with_tables(section.data(), section["sh_addr"]))
                if section
                else []
            )

    def of_call(self, offset: int) -> int | None:
        """The landing pad of the call that covers the byte at `offset`."""
        address = next((a + offset - o for a, o, n in self._segments if 0 <= offset - o < n), -1)
        index = bisect_right(self._functions, address, key=lambda function: function[0])
        if index == 0:
            return None
        start, table = self._functions[index - 1]
        fields = _Fields(self._data, self._offset(table), table)
        encoding = fields.byte()
        base = start if encoding == _OMITTED else fields.encoded(encoding)
        if fields.byte() != _OMITTED:
            fields.uleb()  # Where the table of types is.
        encoding = fields.byte()
        end = fields.uleb() + fields.position
        while fields.position < end:
            first, size, pad = (fields.encoded(encoding) for _ in range(3))
            fields.uleb()  # The action.
            if pad and 0 <= address - start - first < size:
                return self._offset(base + pad)
        return None

    def _offset(self, address: int) -> int:
        return next((o + address - a for a, o, n in self._segments if 0 <= address - a < n), -1)


class _Fields:
    """Reads the encodings of .eh_frame and .gcc_except_table."""

    def __init__(self, data: bytes, position: int, address: int) -> None:
        self.position = position
        self._data = data
        self._bias = address - position

    def fixed(self, layout: str) -> int:
        value: int = struct.unpack_from(layout, self._data, self.position)[0]
        self.position += struct.calcsize(layout)
        return value

    def byte(self) -> int:
        return self.fixed("B")

    def uleb(self) -> int:
        value = shift = 0
        while (byte := self.byte()) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def encoded(self, encoding: int) -> int:
        here = self._bias + self.position
        layout = _FIXED_FORMATS.get(encoding & 0x0F)
        value = self.fixed(layout) if layout else self.uleb()
        return value + here if value and encoding & 0x70 == _PC_RELATIVE else value


def _functions_with_tables(eh_frame: bytes, address: int) -> list[tuple[int, int]]:
    """The addresses of each function and of its table.

    pyelftools would also decode every unwind rule, which takes seconds for libstdc++.
    """
    found = []
    encodings: dict[int, dict[str, int]] = {}
    fields = _Fields(eh_frame, 0, address)
    while (record := fields.position) + 8 <= len(eh_frame):
        size = fields.fixed("<I")
        if size and (distance := fields.fixed("<I")) == 0:
            encodings[record] = _encodings(fields)
        elif size and "L" in (common := encodings[record + 4 - distance]):
            start = fields.encoded(common.get("R", 0))
            fields.encoded(common.get("R", 0))  # The function's size.
            if fields.uleb() and (table := fields.encoded(common["L"])):
                found.append((start, table))
        fields.position = record + 4 + size
    return found


def _encodings(fields: _Fields) -> dict[str, int]:
    """From a common entry: how its functions give their address (R) and their table's (L)."""
    fields.byte()  # The version.
    letters = bytes(iter(fields.byte, 0)).decode()
    for _ in range(4):  # Two alignments, a register, and the size of what follows.
        fields.uleb()
    encodings = {}
    for letter in letters:
        if letter in "LPR":
            encodings[letter] = fields.byte()
        if letter == "P":
            fields.encoded(encodings[letter])
    return encodings
