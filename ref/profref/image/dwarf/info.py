"""A binary's debug info, by address."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from profref.image.dwarf import constants as dw
from profref.image.dwarf.lines import LineTable, Row
from profref.image.dwarf.ranges import read_aranges
from profref.image.dwarf.scopes import Subprogram, read_subprograms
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

    def row_at(self, address: int) -> Row | None:
        if self._lines is None:
            return None
        try:
            return self._lines.row_at(address)
        except (IndexError, ValueError):
            with self.unit.sections.reading("line", self._line_offset):
                raise

    def sequence_end(self, address: int) -> int | None:
        """The end of the run of line-table rows that holds `address`."""
        with self.unit.sections.reading("line", 0):
            return self._lines.sequence_end(address) if self._lines else None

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
    function: Subprogram | None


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

    def frames_at(self, address: int) -> tuple[Frame, ...]:
        # Callers walk through a function, so the last answer mostly still holds.
        start, end, module, function = self._recent
        if not start <= address < end:
            _, _, module, function = self._recent = self._locate(address)
        scope = function.scope_at(address) if function else None
        if scope is None or module is None:
            return ()
        line, discriminator, _ = module.row_at(address) or _NO_ROW
        return scope.frames(line, discriminator)

    def _locate(self, address: int) -> _Place:
        """The first unit that claims the address decides, and the last of its functions."""
        modules = self.modules_at(address)
        functions = modules[0].by_address.covering(address) if modules else None
        if not functions:
            return _NOWHERE
        end = min(found.next_change(address) for found in (self._by_address, modules[0].by_address))
        return _Place(address, end, modules[0], functions[-1][2])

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
