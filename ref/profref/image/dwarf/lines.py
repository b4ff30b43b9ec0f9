"""A unit's line table. Each sequence is run only as far as the addresses asked about."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import repeat
from operator import itemgetter
from pathlib import PurePosixPath

from profref.image.dwarf import constants as dw
from profref.image.dwarf.forms import form_sizes, initial_length, read_value
from profref.image.dwarf.unit import Unit
from profref.image.leb128 import LEB_PATTERN, fixed, sleb, uleb

_END_SEQUENCE = bytes([0, 1, dw.LNE_END_SEQUENCE])
_READ_AHEAD = 256
_USED = {
    *(dw.LNS_COPY, dw.LNS_ADVANCE_PC, dw.LNS_ADVANCE_LINE),
    *(dw.LNS_SET_FILE, dw.LNS_CONST_ADD_PC, dw.LNS_FIXED_ADVANCE_PC),
}


Row = tuple[int, int, int]
"""A line, a discriminator and a file's number."""

_Machine = Generator[None, int, None]
"""Send it an address, and it runs until it has made a row beyond that."""


class RowSequence:
    """The rows of one run of contiguous code. The last row, at its end, is None."""

    def __init__(self, run: Callable[[list[int], list[Row | None]], _Machine]) -> None:
        self._addresses: list[int] = []
        self._rows: list[Row | None] = []
        self._machine = run(self._addresses, self._rows)
        next(self._machine)
        self.start = self._addresses[0]

    @cached_property
    def end(self) -> int:
        self.row_at(2**64)
        return self._addresses[-1]

    def row_at(self, address: int) -> Row | None:
        """Of several rows at one address, the last counts."""
        if self._addresses[-1] <= address and self._rows[-1]:
            self._machine.send(address + _READ_AHEAD)
        return self._rows[bisect_right(self._addresses, address) - 1]

    def rows_at(self, ascending: Sequence[int]) -> list[Row | None]:
        self.row_at(ascending[-1])
        first, stop = (
            bisect_right(self._addresses, each) for each in (ascending[0], ascending[-1])
        )
        rows = [self._rows[first - 1], *self._rows[first:stop]]
        places = map(bisect_right, repeat(self._addresses[first:stop]), ascending)
        return list(map(rows.__getitem__, places))


class LineTable:
    def __init__(self, unit: Unit, offset: int, is_code: Callable[[int], bool]) -> None:
        self._unit = unit
        section = unit.sections["line"]
        start, end, self._offset_size = initial_length(section, offset)
        data = section[start:end]
        self._version = fixed(data, 0, 2)
        if self._version not in dw.VERSIONS:
            raise ValueError(f"unknown line table version {self._version}")
        position = (4 if self._version >= 5 else 2) + self._offset_size
        program = position + fixed(data, position - self._offset_size, self._offset_size)
        self._instruction_size = data[position]
        position += 3 if self._version >= 4 else 2
        line_base, self._line_range, self._opcode_base = data[position : position + 3]
        self._line_base = line_base - 256 * (line_base >= 128)
        if not (self._line_range and self._opcode_base):
            raise ValueError("the line table's header has a zero range")
        position += 2
        self._operand_counts = bytes(data[position + 1 : position + self._opcode_base])
        self._file_table = data[position + self._opcode_base : program]
        self._program = bytes(data[program:])

        found = (RowSequence(partial(self._run, at)) for at in self._sequence_positions())
        self.sequences = [sequence for sequence in found if is_code(sequence.start)]
        self._by_start: dict[int, list[RowSequence]] = defaultdict(list)
        for sequence in self.sequences:
            self._by_start[sequence.start].append(sequence)
        self._starts = sorted(self._by_start)

    def row_at(self, address: int) -> Row | None:
        sequence = self._sequence_at(address)
        row = sequence.row_at(address) if sequence else None
        return row if row and self._has_file(row[2]) else None

    def rows_at(self, ascending: Sequence[int]) -> list[Row | None]:
        sequence = self._sequence_at(ascending[0])
        if sequence and sequence is self._sequence_at(ascending[-1]):
            rows = sequence.rows_at(ascending)
            if all(map(self._has_file, set(map(itemgetter(2), filter(None, rows))))):
                return rows
        return list(map(self.row_at, ascending))

    def _has_file(self, file: int) -> bool:
        """llvm-bolt 23 can leave rows whose file the table lacks. To LLVM they have no line."""
        return 0 <= file - (self._version < 5) < len(self._files)

    def _sequence_at(self, address: int) -> RowSequence | None:
        """Where a linker put several sequences at one address, the first of the shortest counts."""
        index = bisect_right(self._starts, address)
        if not index:
            return None
        sequences = self._by_start[self._starts[index - 1]]
        if len(sequences) > 1:
            sequences = sorted((s for s in sequences if address < s.end), key=lambda s: s.end)
        return sequences[0] if sequences else None

    def file_name(self, file: int) -> str:
        """As the compiler was given it: relative to its working folder, or absolute."""
        return self._files[file - (self._version < 5)]

    def _sequence_positions(self) -> Iterator[int]:
        """Where each sequence starts: found by stepping over opcodes without running them."""
        program, skip = self._program, _opcode_run(self._operand_counts).match
        start = position = 0
        while position < len(program):
            if run := skip(program, position):
                position = run.end()
            elif program.startswith(_END_SEQUENCE, position):
                yield start
                start = position = position + len(_END_SEQUENCE)
            elif program[position] == 0:
                position = sum(uleb(program, position + 1))
            else:
                raise IndexError(position)

    def _run(self, position: int, addresses: list[int], rows: list[Row | None]) -> _Machine:
        """The standard's state machine, for one sequence and the registers that we use."""
        program, opcode_base, specials = self._program, self._opcode_base, self._specials
        address, line, discriminator, file = 0, 1, 0, 1
        wanted, (no_operand, one_operand) = -1, self._ignored
        while True:
            opcode = program[position]
            position += 1
            if opcode >= opcode_base or opcode == dw.LNS_COPY:
                address_step, line_step = specials[opcode]
                address += address_step
                line += line_step
                addresses.append(address)
                rows.append((line, discriminator, file))
                discriminator = 0
                if address > wanted:
                    wanted = yield
            elif opcode in one_operand and program[position] < 0x80:
                position += 1
            elif opcode in no_operand:
                pass
            elif opcode == 0:
                length, start = uleb(program, position)
                position = start + length
                extended = program[start] if length else None
                if extended == dw.LNE_SET_DISCRIMINATOR:
                    discriminator = uleb(program, start + 1)[0] & 0xFFFFFFFF
                elif extended == dw.LNE_SET_ADDRESS:
                    address = fixed(program, start + 1, length - 1)
                elif extended == dw.LNE_END_SEQUENCE:
                    addresses.append(address)
                    rows.append(None)
                    yield
                    return
            elif opcode == dw.LNS_ADVANCE_LINE:
                step, position = sleb(program, position)
                line += step
            elif opcode == dw.LNS_ADVANCE_PC:
                step, position = uleb(program, position)
                address += step * self._instruction_size
            elif opcode == dw.LNS_CONST_ADD_PC:
                address += specials[255][0]
            elif opcode == dw.LNS_SET_FILE:
                file, position = uleb(program, position)
            elif opcode == dw.LNS_FIXED_ADVANCE_PC:
                address += fixed(program, position, 2)
                position += 2
            else:
                for _ in range(self._operand_counts[opcode - 1]):
                    position = uleb(program, position)[1]

    @cached_property
    def _ignored(self) -> list[set[int]]:
        """The commonest opcodes set registers that we do not use: with no operand, and with one."""
        counts = list(enumerate(self._operand_counts, 1))
        return [{code for code, n in counts if n == count} - _USED for count in (0, 1)]

    @cached_property
    def _specials(self) -> list[tuple[int, int]]:
        """By opcode: how far it moves the address and the line."""
        steps = (divmod(n, self._line_range) for n in range(256 - self._opcode_base))
        return [(0, 0)] * self._opcode_base + [
            (address * self._instruction_size, self._line_base + line) for address, line in steps
        ]

    @cached_property
    def _files(self) -> list[str]:
        folders, position = self._paths(0, are_files=False)
        files, _ = self._paths(position, are_files=True)
        # Folder 0 is the compiler's working folder; only version 5 lists it.
        names = ["", *(name for name, _ in folders[self._version >= 5 :])]
        return [str(PurePosixPath(names[folder], name)) for name, folder in files]

    def _paths(self, position: int, *, are_files: bool) -> tuple[list[tuple[str, int]], int]:
        """One of the header's two tables, as names and folder numbers, and the position after."""
        data, sizes = self._file_table, form_sizes(self._version, self._offset_size)
        fields = [(dw.LNCT_PATH, dw.FORM_STRING)]
        count = None
        if self._version >= 5:
            fields, position, field_count = [], position + 1, data[position]
            for _ in range(field_count):
                meaning, position = uleb(data, position)
                form, position = uleb(data, position)
                fields.append((meaning, form))
            count, position = uleb(data, position)
            if count > len(data):
                raise IndexError(count)
        elif are_files:  # Then come the file's time and size.
            fields += [(dw.LNCT_DIRECTORY_INDEX, dw.FORM_UDATA), *[(0, dw.FORM_UDATA)] * 2]
        paths: list[tuple[str, int]] = []
        while data[position] if count is None else len(paths) < count:
            values = {}
            for meaning, form in fields:
                values[meaning], position = read_value(data, position, form, sizes)
            name = self._unit.string(values.get(dw.LNCT_PATH), data) or ""
            paths.append((name, values.get(dw.LNCT_DIRECTORY_INDEX, (0, 0))[1]))
        return paths, position + (count is None)


@cache
def _opcode_run(operand_counts: bytes) -> re.Pattern[bytes]:
    """Matches many opcodes, but not the end of a sequence or a long extended opcode."""
    lone = [b"\\x%02x" % code for code, count in enumerate(operand_counts, 1) if not count]
    choices = [b"[%s\\x%02x-\\xff]" % (b"".join(lone), len(operand_counts) + 1)]
    for code, count in enumerate(operand_counts, 1):
        if count:
            operands = b".." if code == dw.LNS_FIXED_ADVANCE_PC else LEB_PATTERN * count
            choices.append(b"\\x%02x%s" % (code, operands))
    choices += [b"\\x00\\x%02x.{%d}" % (length, length) for length in range(2, 10)]
    return re.compile(b"(?:%s){1,1000}" % b"|".join(choices), re.DOTALL)
