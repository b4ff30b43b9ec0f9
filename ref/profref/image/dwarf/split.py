"""Split DWARF: find the rest of a skeleton unit in a `.dwo`, `.o` or `.dwp` file."""

from functools import cached_property
from pathlib import Path

from profref.image.dwarf import constants as dw
from profref.image.dwarf.sections import DebugSections
from profref.image.dwarf.unit import InfoSection, Unit
from profref.image.elf import ElfFile
from profref.image.leb128 import fixed

_COLUMNS = {1: "info", 3: "abbrev", 6: "str_offsets", 8: "rnglists"}
"""The sections that we need, by their number in a package's index."""


def dwo_name(skeleton: Unit) -> str:
    root = skeleton.root
    with skeleton.sections.reading("info", skeleton.offset):
        return skeleton.string(root.get(dw.AT_DWO_NAME) or root.get(dw.AT_GNU_DWO_NAME)) or ""


class SplitFiles:
    """Looks in the package first, then where the compiler wrote the file, then by the binary."""

    def __init__(self, package: Path | None, folder: Path) -> None:
        self._package = ElfFile(package) if package else None
        self.package_path = package
        self.folder = folder

    def has_file(self, skeleton: Unit) -> bool:
        """Whether there is a file to try. It may yet be from another build."""
        return skeleton.dwo_id in self._packaged or bool(self.paths(skeleton))

    def unit(self, skeleton: Unit) -> Unit | None:
        if self._package and skeleton.dwo_id in self._packaged:
            sections = DebugSections(
                self._package, split=True, parts=self._packaged[skeleton.dwo_id]
            )
            return _join(skeleton, InfoSection(sections, sections["info"]))
        for path in self.paths(skeleton):
            elf = ElfFile(path)
            sections = DebugSections(elf, split=True)
            # gcc gives each type unit a section of its own, all with the same name.
            for section in elf.sections:
                if section.name in (".debug_info.dwo", ".zdebug_info.dwo") and (
                    unit := _join(skeleton, InfoSection(sections, elf.contents(section)))
                ):
                    return unit
        return None

    def paths(self, skeleton: Unit) -> list[Path]:
        """The files, other than the package, that may hold the rest of the unit."""
        name = Path(dwo_name(skeleton))
        with skeleton.sections.reading("info", skeleton.offset):
            built_in = Path(skeleton.string(skeleton.root.get(dw.AT_COMP_DIR)) or "")
        places = dict.fromkeys([built_in / name, self.folder / name, self.folder / name.name])
        return [path for path in places if is_file(path)]

    @cached_property
    def _packaged(self) -> dict[int | None, dict[str, slice]]:
        """Each unit's share of the package's sections, by its id."""
        if self._package is None:
            return {}
        sections = DebugSections(self._package)
        if not sections.header("cu_index"):
            raise self._package.error(
                "not a DWARF package: it has no .debug_cu_index",
                remedy="give the file that llvm-dwp made",
            )
        with sections.reading("cu_index", 0):
            return _read_index(sections["cu_index"])


def is_file(path: Path) -> bool:
    """A path from another machine may lie in a folder that we cannot search."""
    try:
        return path.is_file()
    except OSError:
        return False


def _join(skeleton: Unit, info: InfoSection) -> Unit | None:
    for unit in info:
        if unit.dwo_id == skeleton.dwo_id:
            unit.skeleton = skeleton
            return unit
    return None


def _read_index(data: memoryview) -> dict[int | None, dict[str, slice]]:
    """After a header come a hash table's ids and row numbers, then a table's offsets and sizes."""
    columns, rows, slots = (fixed(data, position, 4) for position in (4, 8, 12))
    numbers = 16 + 8 * slots
    headings = numbers + 4 * slots
    names = [_COLUMNS.get(fixed(data, headings + 4 * column, 4)) for column in range(columns)]

    def share(row: int, column: int) -> slice:
        start = fixed(data, headings + 4 * (row * columns + column), 4)
        return slice(
            start, start + fixed(data, headings + 4 * ((rows + row) * columns + column), 4)
        )

    return {
        fixed(data, 16 + 8 * slot, 8): {
            name: share(row, column) for column, name in enumerate(names) if name
        }
        for slot in range(slots)
        if (row := fixed(data, numbers + 4 * slot, 4))
    }
