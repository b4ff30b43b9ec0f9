"""What a build shows of the source that clang compiles. Only what a profile asks for is read."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from profaudit.fit.outline import ANY_CALLEE, Outline
from profref.image.arch import Instruction, Kind
from profref.image.binary import Image
from profref.image.dwarf import constants as dw
from profref.image.dwarf.info import Module
from profref.image.dwarf.scopes import Subprogram
from profref.image.lookups import has_line_tables_only, linkage_name
from profref.image.names import stem, symbol_function
from profref.image.probes import Probes
from profref.image.probes.tree import ProbeKind
from profref.image.symbols import Symbol
from profref.model.profile import Frame, Location
from profref.profgen import discriminators

Lookup = Callable[[str], str]
"""From a function's name to the one that clang looks up."""

_BASE_DISCRIMINATOR = 0xFF
_LONGEST_INLINE_STRING = 7


def without_passes(place: Location) -> Location:
    """A flow-sensitive discriminator, less the bits that passes add after the profile is read."""
    return Location(place.line, place.discriminator & _BASE_DISCRIMINATOR)


class Build(ABC):
    """Every name that it takes or gives is one that clang looks up."""

    def __init__(self, image: Image, lookup: Lookup) -> None:
        self.image = image
        self.lookup = lookup
        self.outlines: defaultdict[str, Outline] = defaultdict(Outline)

    @cached_property
    def symbols(self) -> set[str]:
        return {self._source_name(symbol) for symbol in self.image.symbols.functions}

    @property
    def functions(self) -> set[str]:
        """Those that have a symbol, and the inlined ones that have been read."""
        return self.symbols | {name for name, outline in self.outlines.items() if outline.places}

    def _source_name(self, symbol: Symbol) -> str:
        return self.lookup(symbol_function(symbol.name))

    def _symbols_of(self, name: str) -> list[Symbol]:
        """With its parts and clones, whatever their suffixes."""
        return self._by_stem.get(stem(name), [])

    @cached_property
    def _by_stem(self) -> dict[str, list[Symbol]]:
        symbols = defaultdict(list)
        for symbol in self.image.symbols.functions:
            symbols[stem(symbol.name)].append(symbol)
        return symbols

    def _callees(self, branch: Instruction) -> set[str]:
        """Empty if it is no call or tail call."""
        if branch.target is None:
            return {ANY_CALLEE} if branch.kind in (Kind.CALL, Kind.INDIRECT_JUMP) else set()
        symbols = [each for each in self.image.symbols.at(branch.target) if each.is_function]
        if symbols and self._is_compiled(symbols[0]):
            return set(map(self._source_name, symbols))
        return {ANY_CALLEE} if symbols or branch.kind is Kind.CALL else set()

    @abstractmethod
    def _is_compiled(self, symbol: Symbol) -> bool:
        """Otherwise it may be a stub that leads anywhere."""


class LineBuild(Build):
    def __init__(self, image: Image, lookup: Lookup) -> None:
        super().__init__(image, lookup)
        self.linkage_names: dict[str, str] = {}
        """Of the functions that DWARF knows only by a short name."""
        self.line_numbers: defaultdict[str, set[int]] = defaultdict(set)
        """By short name, where DWARF does not say on which line a function starts."""
        self._read: set[Subprogram] = set()

    @cached_property
    def shows_inlining(self) -> bool:
        """Otherwise a function that has no symbol may yet be in the source."""
        return not all(map(has_line_tables_only, self.image.debug.modules))

    def spellings(self) -> Iterator[str]:
        """All that may be a function's name."""
        yield from self.symbols
        yield from self._strings

    def read(self, names: Iterable[str]) -> None:
        """Outline the code of these functions, and all that is inlined into it."""
        for name in names:
            for symbol in self._symbols_of(name):
                for module in self.image.debug.modules_at(symbol.address):
                    for _, _, function in module.by_address.covering(symbol.address):
                        self._outline(function, module)

    def search(self, names: Iterable[str]) -> None:
        """Find functions that have no symbol, in whatever they were inlined into. This reads
        unit after unit, so a name that DWARF cannot hold is not looked for."""
        wanted = {name for name in names if self._may_be_in_dwarf(name)}
        touched = {function.unit.skeleton or function.unit for function in self._read}
        for module in sorted(self.image.debug.modules, key=lambda m: m.unit not in touched):
            if not wanted:
                return
            found = set()
            for function in module.subprograms:
                if held := wanted.intersection(self._names_in(function)):
                    self._outline(function, module)
                    found |= held
            wanted -= found

    def _may_be_in_dwarf(self, name: str) -> bool:
        """gcc keeps short strings in place, and not in the table."""
        return (len(name) <= _LONGEST_INLINE_STRING and self._is_by_gcc) or name in self._strings

    @cached_property
    def _is_by_gcc(self) -> bool:
        return any(text.startswith("GNU C") for text in self._strings)

    @cached_property
    def _strings(self) -> set[str]:
        debug = self.image.debug
        split = (module.split_unit for module in debug.modules)
        tables = {id(s.elf): s["str"] for s in (debug.sections, *(u.sections for u in split if u))}
        texts = (str(table, "utf-8", "surrogateescape") for table in tables.values())
        strings = {string for text in texts for string in text.split("\0")}
        return strings | {self.lookup(string) for string in strings if "." in string}

    def _names_in(self, function: Subprogram) -> Iterator[str]:
        unit = function.unit
        yield self.lookup(function.name)
        with unit.sections.reading("info", unit.offset + function.position):
            for position, _, tag in unit.code_entries(function.position):
                if tag == dw.TAG_INLINED_SUBROUTINE:
                    yield self.lookup(unit.declaration(unit.entry(position)).name)

    def _outline(self, function: Subprogram, module: Module) -> None:
        if function in self._read:
            return
        self._read.add(function)
        image, stacks = self.image, defaultdict[tuple[Frame, ...], set[str]](set)
        for start, end in function.ranges:
            for instruction in image.code.between(start, end - 1):
                callees = stacks[image.frames_at(instruction.address)]
                if instruction.kind:
                    callees |= self._callees(instruction)
        stacks.pop((), None)
        if has_line_tables_only(module):
            for name, place in {frame for frames in stacks for frame in frames}:
                self.line_numbers[name].add(place.line)
            return
        linked = linkage_name(image, function)
        if linked != function.name:
            self.linkage_names[function.name] = linked = self.lookup(symbol_function(linked))
        for (top, *inlined), callees in stacks.items():
            top = top._replace(function=linked) if top.function == function.name else top
            self._add([top, *inlined], callees)

    def _add(self, frames: list[Frame], callees: set[str]) -> None:
        for caller, callee in pairwise(frames):
            outline = self.outlines[self.lookup(caller.function)]
            outline.add_call(self._place(caller), [self.lookup(callee.function)])
        outline = self.outlines[self.lookup(frames[-1].function)]
        outline.places.add(self._place(frames[-1]))
        if callees:
            outline.add_call(self._place(frames[-1]), callees)

    def _place(self, frame: Frame) -> Location:
        if self.image.flow_sensitive:
            return without_passes(frame.location)
        return discriminators.decode(frame.location, False).location

    def _is_compiled(self, symbol: Symbol) -> bool:
        return bool(self.image.debug.modules_at(symbol.address))


class ProbeBuild(Build):
    """Descriptors are made before any inlining, so they list every function of the source."""

    def __init__(self, image: Image, lookup: Lookup) -> None:
        super().__init__(image, lookup)
        self.checksums: dict[str, set[int]] = {}
        """Local functions of several units may share a name."""
        for descriptor in image.probes.descriptors if image.probes else ():
            self.checksums.setdefault(lookup(descriptor.name), set()).add(descriptor.checksum)
        self._read: set[Symbol] = set()

    @property
    def functions(self) -> set[str]:
        return self.symbols | self.checksums.keys()

    def spellings(self) -> Iterator[str]:
        yield from self.checksums
        yield from self.symbols

    def read(self, names: Iterable[str]) -> None:
        """Outline the calls of these functions, and of all that is inlined into them."""
        symbols = {symbol for name in names for symbol in self._symbols_of(name)} - self._read
        self._read |= symbols
        if probes := self.image.probes:
            for symbol in symbols:
                self._outline(symbol, probes)

    def _outline(self, symbol: Symbol, probes: Probes) -> None:
        part = self.image.functions.range_at(symbol.address)
        trees = probes.trees(part.function) if part else ()
        for node in (node for tree in trees for node in tree.walk()):
            outline = self.outlines[self.lookup(node.name)]
            for child in node.children:
                outline.add_call(Location(child.call_site), [self.lookup(child.name)])
            for probe in node.probes:
                if probe.kind is not ProbeKind.BLOCK:
                    call = self.image.code.at(probe.address)
                    is_direct = call and probe.kind is ProbeKind.DIRECT_CALL
                    callees = self._callees(call) if call and is_direct else set()
                    outline.add_call(Location(probe.index), callees or [ANY_CALLEE])

    def _is_compiled(self, symbol: Symbol) -> bool:
        return self._source_name(symbol) in self.checksums
