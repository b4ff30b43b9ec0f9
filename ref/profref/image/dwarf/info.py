"""A binary's debug info, by address."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from profref.image.dwarf import constants as dw
from profref.image.dwarf.lines import LineTable, Row, RowSequence
from profref.image.dwarf.ranges import read_aranges
from profref.image.dwarf.scopes import Pieces, Subprogram, read_subprograms
from profref.image.dwarf.sections import DebugSections
from profref.image.dwarf.split import SplitFiles, dwo_name
from profref.image.dwarf.unit import InfoSection, Unit
from profref.image.intervals import Intervals
from profref.model.profile import Frame

_NO_ROW = (0, 0, 0)


class Module:
    """One compilation unit of the binary, joined to its split part if it has one."""

    def __init__(self, debug: "DebugInfo", unit: Unit) -> None:
        self._debug = debug
        self.unit = unit
        self._pieces = cache(Pieces)

    @cached_property
    def split_unit(self) -> Unit | None:
        if not self._debug.is_skeleton(self.unit):
            return None
        unit = self._debug.split_files.unit(self.unit)
        if unit is None and self._debug.split_files.has_file(self.unit):
            self._debug.on_stale_dwo(dwo_name(self.unit))
        return unit

    @cached_property
    def subprograms(self) -> list[Subprogram]:
        """Under `-fsplit-dwarf-inlining` a function is here twice: the skeleton repeats it."""
        return [
            subprogram
            for unit in filter(None, (self.unit, self.split_unit))
            for subprogram in read_subprograms(unit, self._debug.is_code, self._debug.rename)
        ]

    @cached_property
    def by_address(self) -> Intervals[Subprogram]:
        return Intervals((start, end, s) for s in self.subprograms for start, end in s.ranges)

    def pieces_at(self, address: int) -> Pieces | None:
        """Of the function there; or of all that a linker folded into one, in the unit's order."""
        found = [function for _, _, function in self.by_address.covering(address)]
        if not found:
            return None
        return self._pieces(tuple(f for f in found if f.unit is found[-1].unit))

    def frames_at(self, address: int, pieces: Pieces) -> tuple[Frame, ...]:
        scope = pieces.at(address)
        if scope is None:
            return ()
        line, discriminator, _ = self.row_at(address) or _NO_ROW
        return scope.frames(line, discriminator)

    def frames_of(
        self, addresses: Sequence[int], pieces: Pieces, with_lines: bool
    ) -> list[tuple[Frame, ...]]:
        rows = None
        if with_lines and self._lines:
            with self.unit.sections.reading("line", self._line_offset):
                rows = self._lines.rows_at(addresses)
        found: list[tuple[Frame, ...]] = []
        for scope, run in pieces.runs(addresses):
            if scope and rows:
                last: object = scope
                for row in rows[run]:
                    if row is not last:
                        last = row
                        stack = scope.frames(row[0], row[1]) if row else scope.frames(0, 0)
                    found.append(stack)
            else:
                found += [scope.frames(0, 0) if scope else ()] * (run.stop - run.start)
        return found

    def row_at(self, address: int) -> Row | None:
        if self._lines is None:
            return None
        try:
            return self._lines.row_at(address)
        except (IndexError, ValueError):
            with self.unit.sections.reading("line", self._line_offset):
                raise

    def sequences(self) -> list[RowSequence]:
        """Those of the line table that hold code, in its order. This reads all their rows."""
        with self.unit.sections.reading("line", 0):
            return [s for s in self._lines.sequences if s.start < s.end] if self._lines else []

    def source_at(self, address: int) -> tuple[str, int] | None:
        row = self.row_at(address)
        if row is None or self._lines is None:
            return None
        with self.unit.sections.reading("line", self._line_offset):
            line, _, file = row
            return self._lines.file_name(file), line

    @property
    def _line_offset(self) -> int:
        return self.unit.root[dw.AT_STMT_LIST][1]

    @cached_property
    def _lines(self) -> LineTable | None:
        if dw.AT_STMT_LIST not in self.unit.root:
            return None
        with self.unit.sections.reading("line", self._line_offset):
            return LineTable(self.unit, self._line_offset, self._debug.is_code)


class _Place(NamedTuple):
    """The unit and function of all addresses in `start..end`."""

    start: int
    end: int
    module: Module | None
    pieces: Pieces | None


_NOWHERE = _Place(0, 0, None, None)


class DebugInfo:
    """`is_code` tells real addresses from those, such as 0, that a linker gives discarded code.

    `rename` is applied to every function's name.
    """

    def __init__(
        self,
        sections: DebugSections,
        split_files: SplitFiles,
        *,
        is_code: Callable[[int], bool],
        rename: Callable[[str], str],
        on_stale_dwo: Callable[[str], None],
    ) -> None:
        self.sections = sections
        self.split_files = split_files
        self.is_code = is_code
        self.rename = rename
        self.on_stale_dwo = on_stale_dwo
        self._recent = _NOWHERE
        self._owners: dict[int, int | None] = {}
        self.modules = [
            Module(self, unit)
            for unit in InfoSection(sections, sections["info"])
            if unit.kind not in (dw.UT_TYPE, dw.UT_SPLIT_TYPE)
        ]

    def is_skeleton(self, unit: Unit) -> bool:
        # Split DWARF needs an address table. Without one, no root entry has to be read.
        return self.sections.header("addr") is not None and unit.dwo_id is not None

    def modules_at(self, address: int) -> list[Module]:
        """In the file's order. There are several where a linker merged copies of a function."""
        numbers = {number for _, _, number in self._by_address.covering(address)}
        return [self.modules[number] for number in sorted(numbers)]

    def units_around(self, address: int) -> tuple[int, int]:
        """A stretch in which `modules_at` gives one answer."""
        return self._by_address.around(address)

    def module_at(self, address: int) -> Module | None:
        """Of several that claim it, the one that owns the code just before, or else the first."""
        contested = []
        while address not in self._owners:
            claims = self._by_address.covering(address)
            numbers = {number for _, _, number in claims}
            if len(numbers) < 2:
                self._owners[address] = min(numbers, default=None)
                break
            contested.append((address, numbers))
            address = claims[-1][0] - 1
        owner = self._owners[address]
        for address, numbers in reversed(contested):
            owner = self._owners[address] = owner if owner in numbers else min(numbers)
        return None if owner is None else self.modules[owner]

    def frames_at(self, address: int) -> tuple[Frame, ...]:
        # Callers walk through a function, so the last answer mostly still holds.
        start, end, module, pieces = self._recent
        if not start <= address < end:
            _, _, module, pieces = self._recent = self._locate(address)
        return module.frames_at(address, pieces) if module and pieces else ()

    def frames_of(
        self, addresses: Sequence[int], *, with_lines: bool = True
    ) -> list[tuple[Frame, ...]]:
        """`frames_at` each of some ascending addresses, a function at a time. Without lines, the
        location of the innermost frame means nothing."""
        found: list[tuple[Frame, ...]] = []
        while (done := len(found)) < len(addresses):
            _, end, module, pieces = self._locate(addresses[done])
            if module and pieces:
                inside = addresses[done : bisect_left(addresses, end)]
                found += module.frames_of(inside, pieces, with_lines)
            else:
                found.append(())
        return found

    def _locate(self, address: int) -> _Place:
        module = self.module_at(address)
        pieces = module.pieces_at(address) if module else None
        if module is None or pieces is None:
            return _NOWHERE
        end = min(self.units_around(address)[1], module.by_address.around(address)[1])
        return _Place(address, end, module, pieces)

    @cached_property
    def _by_address(self) -> Intervals[int]:
        """From `.debug_aranges`, or for a unit that it leaves out, from that unit's root entry."""
        with self.sections.reading("aranges", 0):
            listed = read_aranges(self.sections["aranges"])
        items = []
        for number, module in enumerate(self.modules):
            unit = module.unit
            with self.sections.reading("info", unit.offset):
                ranges = listed.get(unit.offset) or unit.ranges(unit.root)
            items += [(start, end, number) for start, end in ranges if self.is_code(start)]
        return Intervals(items)
