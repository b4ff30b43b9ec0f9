"""Functions and their address ranges.

A function is a name. It owns every range that DWARF gives to that name, in any unit: a split-off
cold part, a clone, and also an unrelated static function that is called the same.
"""

import re
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from profref.formats.memo import Memo
from profref.image.code import Code
from profref.image.dwarf.info import DebugInfo, Module
from profref.image.dwarf.scopes import Subprogram
from profref.image.intervals import Intervals, common
from profref.image.names import canonical_name, stem, symbol_function
from profref.image.symbols import STB_LOCAL, Symbol, SymbolTable


@dataclass(slots=True, eq=False)
class Function:
    name: str
    ranges: list[tuple[int, int]] = field(default_factory=list)
    """Half-open. A range that several units describe is here once for each."""


class FunctionRange(NamedTuple):
    start: int
    end: int
    function: Function
    is_entry: bool
    """A branch to `start` enters the function, rather than one of its parts."""


class _Claim(NamedTuple):
    start: int
    end: int
    name: str


class Functions:
    """With `from_symbols`, a function symbol that DWARF does not cover is a function too.

    `probe_name` gives the function that the first probe in a range belongs to.
    """

    def __init__(
        self,
        debug: DebugInfo,
        symbols: SymbolTable,
        code: Code,
        *,
        from_symbols: bool,
        probe_name: Callable[[FunctionRange], str | None],
    ) -> None:
        self._debug = debug
        self._symbols = symbols
        self._code = code
        self._from_symbols = from_symbols
        self._probe_name = probe_name
        self._read_modules: set[Module] = set()
        self._searches: set[tuple[str, bool]] = set()
        self._subprograms: dict[str, list[Subprogram]] = defaultdict(list)
        self._functions: dict[str, Function | None] = {}
        self._ranges: dict[_Claim, FunctionRange] = {}
        self._range_at = Memo(self._find_range, 1 << 22)
        self._known_starts: list[int] = []
        self._known: dict[int, tuple[int, FunctionRange | None]] = {}
        """By its start, the end of a stretch whose addresses all have one range, and that range."""
        self._profile_names: dict[Function, str] = {}

    def range_at(self, address: int) -> FunctionRange | None:
        return self._range_at[address]

    def at(self, address: int) -> Function | None:
        part = self.range_at(address)
        return part.function if part else None

    def ranges_at(self, addresses: Iterable[int]) -> Iterator[FunctionRange]:
        """Every range that `range_at` gives for one of them, perhaps more than once."""
        ordered, place = sorted(addresses), 0
        while place < len(ordered):
            address = ordered[place]
            if part := self.range_at(address):
                yield part
            index = bisect_right(self._known_starts, address)
            alike_until = self._known[self._known_starts[index - 1]][0] if index else address
            place = bisect_left(ordered, alike_until, place + 1)

    def _find_range(self, address: int) -> FunctionRange | None:
        if index := bisect_right(self._known_starts, address):
            end, found = self._known[self._known_starts[index - 1]]
            if address < end:
                return found
        claim = self._dwarf_claim(address) or self._symbol_claim(address)
        found = self._range(claim) if claim else None
        layers = [self._debug.units_around(address)]
        layers += [module.by_address.around(address) for module in self._debug.modules_at(address)]
        layers += [self._by_address.around(address)] if self._from_symbols else []
        start, end = common(layers)
        if end - start > 1:
            insort(self._known_starts, start)
            self._known[start] = end, found
        return found

    def named(self, name: str) -> Function | None:
        """None if no code has that name, as when the function was inlined everywhere."""
        if name not in self._functions:
            ranges = self._dwarf_ranges(name) + self._symbol_ranges(name)
            self._functions[name] = Function(name, ranges) if ranges else None
        return self._functions[name]

    def all(self) -> list[Function]:
        """This reads every unit."""
        self._read(self._debug.modules)
        names = list(self._subprograms)
        if self._from_symbols:
            names += [symbol_function(symbol.name) for symbol in self._symbols.functions]
        return list(filter(None, map(self.named, dict.fromkeys(names))))

    def symbol_list(self) -> frozenset[str]:
        """The names of all functions, but for those folded into another."""
        return frozenset(function.name for function in self.all() if self.own_ranges(function))

    def own_ranges(self, function: Function) -> list[FunctionRange]:
        """Its ranges, less those that another function claimed first."""
        found = (self.range_at(start) for start, _ in function.ranges)
        return [part for part in dict.fromkeys(found) if part and part.function is function]

    def aliases(self, function: Function) -> list[str]:
        """Other functions that the symbol table places in this one's code."""
        if not self._from_symbols:
            return []
        names = (
            symbol_function(symbol.name)
            for part in self.own_ranges(function)
            for symbol in self._symbols_in(part.start, part.end)
            if symbol.is_function
        )
        return [name for name in dict.fromkeys(names) if name != function.name]

    def profile_name(self, function: Function) -> str:
        """Where DWARF and the symbols disagree on a name, the probes have the compiler's own."""
        if function not in self._profile_names:
            parts = self.own_ranges(function) if self.aliases(function) else []
            names = (self._probe_name(part) for part in parts if part.is_entry)
            self._profile_names[function] = next(filter(None, names), function.name)
        return self._profile_names[function]

    def _range(self, claim: _Claim) -> FunctionRange:
        if claim not in self._ranges:
            start, end, name = claim
            function = self._functions[name] = self.named(name) or Function(name)
            if (start, end) not in function.ranges:  # No symbol led `named` to its unit.
                function.ranges.append((start, end))
            self._ranges[claim] = FunctionRange(
                start, end, function, self._is_entry(function, start, end)
            )
        return self._ranges[claim]

    def _is_entry(self, function: Function, start: int, end: int) -> bool:
        """Of several parts, the entry is the one whose symbol has the function's own name.

        If a part has quite another name, as a specialized copy does, every part is an entry.
        """
        return any(
            len(function.ranges) == 1
            or canonical_name(symbol.name) == function.name
            or self._has_other_name(function)
            for symbol in self._symbols_in(start, end)
        )

    def _has_other_name(self, function: Function) -> bool:
        return self._from_symbols and any(
            symbol.is_function
            and symbol.size
            and symbol_function(symbol.name) != function.name
            and (claim := self._dwarf_claim(symbol.address))
            and claim.name == function.name
            for part in function.ranges
            for symbol in self._symbols_in(*part)
        )

    def _symbols_in(self, start: int, end: int) -> list[Symbol]:
        starts = self._code.sweep_starts(start, end)
        return [symbol for address in starts for symbol in self._symbols.at(address)]

    def _dwarf_claim(self, address: int) -> _Claim | None:
        """The range that starts nearest; among those folded onto one start, the first."""
        modules = self._debug.modules_at(address)
        self._read(modules)
        claims = [
            _Claim(start, end, subprogram.name)
            for module in modules
            for start, end, subprogram in module.by_address.covering(address)
            if subprogram.name
        ]
        return max(claims, key=lambda claim: claim.start, default=None)

    def _dwarf_ranges(self, name: str) -> list[tuple[int, int]]:
        if len(self._read_modules) < len(self._debug.modules):
            for symbol in self._namesakes(name):
                self._read(self._debug.modules_at(symbol.address))
            self._read(self._unread_with_unnamed_code)
            self._unread_with_unnamed_code.clear()
        subprograms = sorted(self._subprograms.get(name, ()), key=_file_order)
        return [part for subprogram in subprograms for part in subprogram.ranges]

    def _read(self, modules: Iterable[Module]) -> None:
        for module in modules:
            if module not in self._read_modules:
                for subprogram in module.subprograms:
                    if subprogram.name:
                        self._subprograms[subprogram.name].append(subprogram)
                self._read_modules.add(module)

    def _namesakes(self, name: str) -> list[Symbol]:
        """The symbols whose code DWARF may call `name`. They tell which units are worth reading.

        Mostly that is the name with any suffix. But gcc gives a local C++ function no linkage
        name, nor does `-gline-tables-only` any; then the mangled name holds the plain one.
        """
        plain = self._by_stem.get(stem(name), [])
        if name.startswith("_Z"):
            return plain
        search = _mangled_trace(name), bool(plain)
        if search in self._searches:
            return plain
        self._searches.add(search)
        mangled = self._local_mangled if plain else self._mangled
        return plain + [symbol for symbol in mangled if search[0] in symbol.name]

    def _symbol_claim(self, address: int) -> _Claim | None:
        symbol = self._owning_symbol(address)
        if symbol is None:
            return None
        return _Claim(symbol.address, symbol.address + symbol.size, symbol_function(symbol.name))

    def _owning_symbol(self, address: int) -> Symbol | None:
        """Among aliases, the first in the table names the function."""
        if not self._from_symbols:
            return None
        for number in sorted(number for _, _, number in self._by_address.covering(address)):
            symbol = self._symbols.functions[number]
            if self._dwarf_claim(symbol.address) is None:
                return symbol
        return None

    def _symbol_ranges(self, name: str) -> list[tuple[int, int]]:
        if not self._from_symbols:
            return []
        return [
            (symbol.address, symbol.address + symbol.size)
            for symbol in self._by_stem.get(stem(name), ())
            if symbol_function(symbol.name) == name
            and self._owning_symbol(symbol.address) is symbol
        ]

    @cached_property
    def _unread_with_unnamed_code(self) -> list[Module]:
        """A weak function that another has overridden loses its symbol, but not its code."""
        spans = ((each.address, each.address + each.size) for each in self._symbols.functions)
        found = map(self._debug.modules_at, self._code.places_outside(spans))
        return list(dict.fromkeys(module for modules in found for module in modules))

    @cached_property
    def _by_address(self) -> Intervals[int]:
        symbols = enumerate(self._symbols.functions)
        return Intervals((s.address, s.address + s.size, number) for number, s in symbols)

    @cached_property
    def _by_stem(self) -> dict[str, list[Symbol]]:
        symbols = defaultdict(list)
        for symbol in self._symbols.functions:
            symbols[stem(symbol.name)].append(symbol)
        return symbols

    @cached_property
    def _mangled(self) -> list[Symbol]:
        return [symbol for symbol in self._symbols.functions if symbol.name.startswith("_Z")]

    @cached_property
    def _local_mangled(self) -> list[Symbol]:
        return [symbol for symbol in self._mangled if symbol.binding == STB_LOCAL]


def _mangled_trace(name: str) -> str:
    """Text that the mangled form of a plain C++ name must hold; empty if we cannot tell."""
    if name.startswith("operator()"):
        return "cl"
    word = re.split(r"\W", name.removeprefix("~"))[0]
    return f"{len(word)}{word}" if word not in ("", "operator") else ""


def _file_order(subprogram: Subprogram) -> tuple[bool, int, int]:
    """The binary's own units come before split ones."""
    unit = subprogram.unit
    return unit.skeleton is not None, (unit.skeleton or unit).offset, subprogram.position
