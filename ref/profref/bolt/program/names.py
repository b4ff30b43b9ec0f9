"""The unique names that BOLT gives to symbols."""

from collections import Counter
from typing import NamedTuple

from profref.image.elf import ElfFile, Machine, Section
from profref.image.symbols import STB_LOCAL, STT_FILE, STT_FUNC, STT_NOTYPE, STT_SECTION, Symbol

_HOT_TEXT_MARKS = ("__hot_start", "__hot_end")
_LTO_FILE = "ld-temp.o"
PLT_SECTIONS = (".plt", ".plt.got", ".plt.sec", ".iplt")


class Named(NamedTuple):
    symbol: Symbol
    names: tuple[str, ...]
    section: Section | None
    """None for an absolute symbol."""
    number: int
    """Its place in the symbol table."""
    file: int
    """The place of the file symbol that precedes it, or 0."""


def is_mapping_symbol(elf: ElfFile, symbol: Symbol) -> bool:
    """On AArch64, `$x` and `$d` mark the starts of code and of data."""
    return (
        elf.machine is Machine.AARCH64
        and symbol.name.partition(".")[0] in ("$x", "$d")
        and (symbol.type, symbol.size) == (STT_NOTYPE, 0)
    )


def name_symbols(elf: ElfFile, *, lto_file_symbol: bool = True) -> list[Named]:
    """The symbols in memory, by address. At one address, functions are first and sections last."""
    found = []
    file = 0
    for number, symbol in enumerate(elf.symbols):
        section = elf.sections[symbol.section] if 0 < symbol.section < len(elf.sections) else None
        if symbol.type == STT_FILE:
            file = number if lto_file_symbol or symbol.name != _LTO_FILE else file
        elif _is_in_memory(symbol, section) and not is_mapping_symbol(elf, symbol):
            found.append(Named(symbol, (), section, number, file))
    found.sort(
        key=lambda n: (n.symbol.address, n.symbol.type != STT_FUNC, n.symbol.type == STT_SECTION)
    )
    uses: Counter[str] = Counter()
    return [n._replace(names=_unique_names(n, elf.symbols[n.file].name, uses)) for n in found]


def _is_in_memory(symbol: Symbol, section: Section | None) -> bool:
    if symbol.address == 0 or symbol.name in _HOT_TEXT_MARKS:
        return False
    if section is None:
        # An undefined function may have an address too: that of its PLT entry.
        return symbol.type != STT_FUNC
    return section.allocated and section.address <= symbol.address <= section.end - symbol.size


def _unique_names(named: Named, file: str, uses: Counter[str]) -> tuple[str, ...]:
    symbol = named.symbol
    name = symbol.name
    if not name and symbol.type == STT_SECTION and named.section:
        name = named.section.name
    if not name:
        uses[name] += 1
        return (f"ANONYMOUS.{uses[name] - 1}",)
    if name.startswith(".L"):
        name = "PG" + name
    if symbol.binding != STB_LOCAL:
        return (name,)
    stems = [name, f"{name}/{file}"] if file and symbol.type == STT_FUNC else [name]
    uses.update(stems)
    return tuple(f"{stem}/{uses[stem]}" for stem in stems)
