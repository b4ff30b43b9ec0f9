"""Which functions a binary has: from its symbols, then its PLT, then its unwind tables."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile

from profref.bolt.program.ehframe import Frame, read_frames
from profref.bolt.program.functions import Function, Functions
from profref.bolt.program.machine import Machine
from profref.bolt.program.names import PLT_SECTIONS, Named
from profref.image.elf import ElfFile, Section
from profref.image.symbols import STB_LOCAL, STT_FUNC, STT_NOTYPE, STT_SECTION, Symbol

_FRAGMENT = re.compile(r"(.*)\.(?:cold|warm)")
_RESERVED_SPACE_MARKS = ("__bolt_reserved_start", "__bolt_reserved_end")


def section_at(elf: ElfFile, address: int) -> Section | None:
    """Thread-local zeros (`.tbss`) have addresses, but take no space."""
    holders = (s for s in elf.sections if s.allocated and s.address <= address < s.end)
    return max(holders, key=lambda section: section.has_bytes, default=None)


def discover(
    elf: ElfFile,
    machine: Machine,
    symbols: Sequence[Named],
    slots: Mapping[int, str | int],
    ifunc_entries: bool = True,
) -> Functions:
    """Without `ifunc_entries`, a slot that a resolver fills has no entry, and `.iplt` is no PLT."""
    frames = read_frames(elf)
    plts = [name for name in PLT_SECTIONS if ifunc_entries or name != ".iplt"]
    slots = {at: held for at, held in slots.items() if ifunc_entries or isinstance(held, str)}
    symbols = [n for n in symbols if not _names_section(n, plts)]
    by_address, boundaries = _from_symbols(symbols, frames)
    _add_plt_entries(by_address, elf, machine, symbols, slots, plts)
    _add_unnamed_frames(by_address, elf, frames)
    functions = list(Functions(by_address.values()))
    starts = [symbol.address for symbol in boundaries]
    for function, following in pairwise([*functions, None]):
        assert function
        limit = min(function.section.end, following.address if following else 2**64)
        later = range(bisect_right(starts, function.address), bisect_right(starts, limit - 1))
        _settle_extent(function, [boundaries[index] for index in later], limit)
    _link_fragments(by_address, symbols)
    return Functions([*functions, *_unnamed_veneers(Functions(functions), elf, machine)])


def absorb_relocated_padding(functions: Functions, places: Sequence[int]) -> None:
    """Padding has no relocations. If it does, it is unnamed code, and BOLT gives it to the
    function before it, which it then does not decode."""
    places = sorted(places)
    for function in functions:
        limit = function.address + function.reach
        if bisect_left(places, function.end) < bisect_left(places, limit):
            function.size, function.well_formed = function.reach, False


def _names_section(named: Named, names: Sequence[str]) -> bool:
    return named.symbol.type == STT_SECTION and bool(named.section and named.section.name in names)


def _is_label_of(function: Function, symbol: Symbol) -> bool:
    """A symbol that marks a place in the function, and is not something else's start."""
    if not function.section.address <= symbol.address < function.section.end:
        return False
    if symbol.size == 0 and symbol.address in function:
        return True
    return symbol.type == STT_NOTYPE and symbol.binding == STB_LOCAL


def _from_symbols(
    symbols: Sequence[Named], frames: Mapping[int, Frame]
) -> tuple[dict[int, Function], list[Symbol]]:
    """Any symbol in code starts a function, unless it is inside the one before.

    Also returns the symbols that can bound a function: all but its sized inner functions.
    """
    functions: dict[int, Function] = {}
    boundaries = []
    frame_starts = sorted(frames)
    latest: Function | None = None
    for symbol, names, section, _, _ in symbols:
        boundaries.append(symbol)
        address = symbol.address
        if not section or not (section.executable and section.has_bytes) or address == section.end:
            continue
        if symbol.name in _RESERVED_SPACE_MARKS:
            continue
        if latest and symbol.type != STT_FUNC:
            if address in latest or (latest.size == 0 and _is_label_of(latest, symbol)):
                continue
        elif latest and address in latest and address != latest.address:
            if not _is_label_of(latest, symbol):
                latest.labels.append(boundaries.pop().address)
            continue
        latest = functions.setdefault(address, Function(address, 0, section, []))
        latest.names += [name for name in names if name not in latest.names]
        frame = frames.get(address, Frame(0, 0))
        latest.size = max(latest.size, symbol.size, frame.size)
        latest.exception_table = frame.exception_table
        latest.well_formed = not _is_inside_a_frame(address, frame_starts, frames)
    return functions, boundaries


def _is_inside_a_frame(address: int, starts: Sequence[int], frames: Mapping[int, Frame]) -> bool:
    """BOLT does not notice this in the last frame."""
    index = bisect_right(starts, address)
    if not 0 < index < len(starts):
        return False
    start = starts[index - 1]
    return start < address < start + frames[start].size


def _add_plt_entries(
    functions: dict[int, Function],
    elf: ElfFile,
    machine: Machine,
    symbols: Sequence[Named],
    slots: Mapping[int, str | int],
    plts: Sequence[str],
) -> None:
    """An entry is named after what the loader puts in its slot, by that thing's first name."""
    first_names = {n.symbol.address: n.names[0] for n in reversed(symbols)}
    aliases = {n.names[0]: first_names[n.symbol.address] for n in symbols}
    for section in elf.sections:
        if section.name not in plts or not section.size:
            continue
        for address, slot in machine.plt_entries(section, bytes(elf.contents(section))):
            target = slots.get(slot)
            if isinstance(target, int):
                target = functions[target].name if target in functions else None
            if target:
                entry = functions.setdefault(address, Function(address, 0, section, []))
                entry.names.append(aliases.get(target, target) + "@PLT")
                entry.is_stub = entry.is_plt_entry = True
        header = Function(section.address, 0, section, [f"__BOLT_PSEUDO_{section.name}"])
        functions.setdefault(section.address, header).is_stub = True


def _add_unnamed_frames(
    functions: dict[int, Function], elf: ElfFile, frames: Mapping[int, Frame]
) -> None:
    """Code that has unwind information but no symbol, such as what BOLT has moved away from."""
    named = Functions(functions.values())
    covered_to = 0
    for address, frame in sorted(frames.items()):
        if address in functions or address < covered_to or named.containing(address):
            continue
        if section := section_at(elf, address):
            functions[address] = Function(
                address,
                frame.size,
                section,
                [f"__BOLT_FDE_FUNCat{address:x}"],
                has_symbol=False,
                exception_table=frame.exception_table,
            )
            covered_to = address + frame.size


def _settle_extent(function: Function, later: Sequence[Symbol], limit: int) -> None:
    """A function reaches to the first symbol that is not its own. With no size, it ends there."""
    own = list(takewhile(lambda symbol: _is_label_of(function, symbol), later))
    function.labels += [symbol.address for symbol in own if not symbol.name.startswith(".L")]
    room = (later[len(own)].address if len(own) < len(later) else limit) - function.address
    function.reach = max(room, function.size)
    function.well_formed &= function.size <= room
    if function.size == 0 and function.well_formed:
        function.size = room


def _link_fragments(functions: Mapping[int, Function], symbols: Sequence[Named]) -> None:
    """`f.cold`, `f.cold.0` and `f.warm` are fragments of `f`."""
    in_code = [n for n in symbols if n.symbol.address in functions]
    in_table = {named.number: named.symbol.name for named in in_code}
    by_name = defaultdict(list)
    for named in in_code:
        by_name[named.symbol.name].append(named)
    for named in in_code:
        match = _FRAGMENT.match(named.symbol.name)
        if match and (candidates := by_name.get(match[1])):
            nearest = min(candidates, key=lambda other: _remoteness(named, other, in_table))
            fragment, parent = functions[named.symbol.address], functions[nearest.symbol.address]
            if parent is not fragment and parent not in fragment.parents:
                fragment.parents.append(parent)
                parent.fragments.append(fragment)
                if len(candidates) > 1 and named.symbol.binding == STB_LOCAL:
                    fragment.chosen_parents.append(parent)


def _remoteness(fragment: Named, parent: Named, in_table: Mapping[int, str]) -> tuple[int, int]:
    """Of parents with one name, a local fragment has that of its own file, else the global one.

    BOLT lists a local function's fragments just before it. Failing that, the file's first is taken.
    """
    is_local = fragment.symbol.binding == STB_LOCAL
    if parent.symbol.binding != STB_LOCAL:
        return 1, 0
    if is_local and parent.file == fragment.file:
        between = (in_table.get(n, "") for n in range(fragment.number, parent.number))
        follows = all(name.startswith(f"{parent.symbol.name}.") for name in between)
        return 0, -1 if follows and parent.number > fragment.number else parent.number
    return 2, 0


def _unnamed_veneers(functions: Functions, elf: ElfFile, machine: Machine) -> list[Function]:
    """A linker's long-branch stub is a function even if it has no symbol."""
    return [
        Function(address, size, section, [f"FUNCat{address:#x}"], reach=size)
        for section in elf.sections
        if section.executable and section.name not in PLT_SECTIONS
        for address, size in machine.veneers(section, elf.contents(section))
        if not functions.containing(address)
    ]
