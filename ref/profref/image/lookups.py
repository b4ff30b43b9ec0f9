"""Debug info that gives a line profile other names or lines than those that clang looks up.

clang finds a function by its symbol's name, and counts lines from the function's first. A converter
takes both from DWARF, and where DWARF has neither, it writes the short name and the line's number.
"""

from enum import StrEnum

from profref.image.binary import Image
from profref.image.dwarf import constants as dw
from profref.image.dwarf.info import Module
from profref.image.dwarf.scopes import Subprogram

_ASSEMBLY = 0x8001
_MANGLED = ("_Z", "_R")


class Omission(StrEnum):
    LINE_TABLES_ONLY = "line-tables-only"
    """No function of the unit has a first line or a linkage name."""
    SHORT_NAMES = "short-names"
    """The function has no linkage name, as gcc gives none to a local C++ function."""


def omission_at(image: Image, address: int) -> Omission | None:
    """What DWARF leaves out about the function that holds `address`."""
    module = image.debug.module_at(address)
    covering = module.by_address.covering(address) if module else []
    if not module or not covering:
        return None
    if has_line_tables_only(module):
        return Omission.LINE_TABLES_ONLY
    _, _, function = covering[-1]
    return Omission.SHORT_NAMES if linkage_name(image, function) != function.name else None


def has_line_tables_only(module: Module) -> bool:
    """Assemblers give no first lines either, but clang applies no profile to assembly code."""
    language = module.unit.root.get(dw.AT_LANGUAGE)
    if language and language[1] == _ASSEMBLY:
        return False
    declared = (f.unit.declaration(f.unit.entry(f.position)) for f in module.subprograms)
    return not any(each.line or each.linkage_name for each in declared)


def linkage_name(image: Image, function: Subprogram) -> str:
    """DWARF's name for a function, unless that is plain and each of its symbols is mangled."""
    if function.name.startswith(_MANGLED):
        return function.name
    starts = (start for start, _ in function.ranges)
    names = [s.name for start in starts for s in image.symbols.at(start) if s.is_function]
    return names[0] if names and all(n.startswith(_MANGLED) for n in names) else function.name
