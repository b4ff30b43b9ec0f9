"""Which probe records belong to which functions. Only those asked for are decoded."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from profref.diagnostics import Diagnostics
from profref.image.code import Code
from profref.image.elf import ElfFile
from profref.image.functions import Function, FunctionRange, Functions
from profref.image.names import canonical_name, source_function
from profref.image.probes.section import (
    DESCRIPTORS,
    PROBES,
    Descriptor,
    ProbeSection,
    Record,
    read_descriptors,
)
from profref.image.probes.tree import Probe, ProbeNode, ProbeTable
from profref.image.symbols import SymbolTable
from profref.model.profile import guid


def has_probes(elf: ElfFile) -> bool:
    sections = map(elf.section, (DESCRIPTORS, PROBES))
    return all(section and section.has_bytes for section in sections)


def at_instructions(trees: Sequence[ProbeNode], code: Code) -> ProbeTable:
    """A probe counts only at the start of an instruction."""
    return ProbeTable(trees, code.at)


class Probes:
    """A binary's probes. Making one reads both sections through, so damage shows at once."""

    def __init__(
        self,
        elf: ElfFile,
        symbols: SymbolTable,
        code: Code,
        functions: Functions,
        diagnostics: Diagnostics,
        table: Callable[[Sequence[ProbeNode], Code], ProbeTable],
    ) -> None:
        self._table = table
        self._symbols = symbols
        self._code = code
        self._functions = functions
        self._diagnostics = diagnostics
        self.descriptors = read_descriptors(elf)
        self._by_guid = {descriptor.guid: descriptor for descriptor in reversed(self.descriptors)}
        self._section = ProbeSection(elf, self._describe)
        self._tables: dict[Function, ProbeTable] = {}
        self._has_any: dict[FunctionRange, bool] = {}
        self._records: dict[int, list[Record]] = defaultdict(list)
        self._decoded: dict[Record, tuple[dict[int, int | None], ProbeNode]] = {}
        self._trees_in_order: list[ProbeNode] = []
        records = self._section.records()
        self.is_relative = records is not None
        """Each record's addresses start from a symbol, as clang 16 and later write them."""
        if records is None:
            self._trees_in_order = self._section.trees_in_order(self._symbol_addresses.get)
        for record in records or ():
            self._records[record.guid].append(record)

    def of(self, functions: Iterable[Function]) -> ProbeTable:
        """The probes that llvm-profgen reads when these are the sampled functions.

        It takes the records that bear one of their names, and places each under one of their
        symbols. So code that was outlined from `f` has its block probes only if `f` is sampled.
        """
        functions = sorted(functions, key=lambda function: function.ranges)
        names = [name for f in functions for name in (f.name, *self._functions.aliases(f))]
        trees = self._trees(set(map(guid, names)), self._addresses(functions))
        return self._table(trees, self._code)

    def everything(self) -> ProbeTable:
        guids = {*self._records, *(tree.guid for tree in self._trees_in_order)}
        return ProbeTable(self._trees(guids, self._symbol_addresses))

    def trees(self, function: Function) -> Sequence[ProbeNode]:
        """The top-level nodes that bear the function's name."""
        return self._trees({guid(function.name)}, self._addresses([function]))

    def in_range(self, first: int, last: int) -> Sequence[Probe]:
        """The probes of the function that holds `first`, up to and including `last`."""
        part = self._functions.range_at(first)
        return self._table_of(part.function).in_range(first, last) if part else ()

    def any_in(self, part: FunctionRange) -> bool:
        """The function's own probes nearly always tell, with no need to sort the rest."""
        if part not in self._has_any:
            own = (probe.address for tree in self.trees(part.function) for probe in tree.probes)
            self._has_any[part] = any(
                part.start <= address < part.end and self._code.at(address) for address in own
            ) or bool(self.in_range(part.start, part.end - 1))
        return self._has_any[part]

    def at(self, address: int) -> Sequence[Probe]:
        return self.in_range(address, address)

    def call_at(self, address: int) -> Probe | None:
        return next((probe for probe in self.at(address) if probe.is_call), None)

    def first_owner(self, part: FunctionRange) -> str | None:
        """The top-level function of the first probe in a range."""
        probes = self._table_of(part.function).in_range(part.start, part.end - 1)
        return probes[0].node.top.name if probes else None

    def _table_of(self, function: Function) -> ProbeTable:
        if function not in self._tables:
            self._tables[function] = self.of([function])
        return self._tables[function]

    def _addresses(self, functions: list[Function]) -> dict[int, int]:
        """Their symbols, by GUID. Of symbols that share a name, the last takes all the probes."""
        starts = (start for function in functions for start, _ in function.ranges)
        return {guid(symbol.name): start for start in starts for symbol in self._symbols.at(start)}

    def _trees(self, guids: set[int], addresses: dict[int, int]) -> list[ProbeNode]:
        if self._trees_in_order:
            return [tree for tree in self._trees_in_order if tree.guid in guids]
        records = sorted(record for key in guids for record in self._records.get(key, ()))
        return [self._tree(record, addresses) for record in records]

    def _tree(self, record: Record, addresses: dict[int, int]) -> ProbeNode:
        """A record is decoded again only if its symbols have other addresses than last time."""
        asked, tree = self._decoded.get(record, ({}, None))
        if tree is None or any(addresses.get(key) != address for key, address in asked.items()):
            asked = {}
            tree = self._section.tree(record, lambda key: asked.setdefault(key, addresses.get(key)))
            self._decoded[record] = asked, tree
        return tree

    def _describe(self, key: int) -> Descriptor:
        """Descriptors are made before optimization, so an outlined function has none."""
        if key not in self._by_guid:
            name = self._undescribed_names.get(key, f"__unnamed_probe_function_{key}")
            self._by_guid[key] = Descriptor(key, 0, name)
            self._diagnostics.warn(
                "probe-without-descriptor",
                f"{name} has probes but no descriptor, as an optimizer made it; "
                "its profile gets no checksum, and llvm-profgen may crash on it",
            )
        return self._by_guid[key]

    @cached_property
    def _undescribed_names(self) -> dict[int, str]:
        names = {symbol.name for symbol in self._symbols.functions}
        names |= {cut(name) for name in names for cut in (canonical_name, source_function)}
        return {guid(name): name for name in names}

    @cached_property
    def _symbol_addresses(self) -> dict[int, int]:
        return {guid(symbol.name): symbol.address for symbol in self._symbols if symbol.section}
