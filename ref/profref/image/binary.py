"""The profiled binary as llvm-profgen sees it. Each part is read when it is first asked for."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from operator import attrgetter, itemgetter
from pathlib import Path

from profref.diagnostics import Diagnostics, UnsupportedError
from profref.formats.memo import Memo
from profref.image.arch import Architecture, Instruction
from profref.image.code import Code
from profref.image.debug_file import debug_link, has_dwarf, open_debug_file
from profref.image.dwarf.info import DebugInfo
from profref.image.dwarf.sections import DebugSections
from profref.image.dwarf.split import SplitFiles, dwo_name, is_file
from profref.image.elf import Elf
from profref.image.functions import FunctionRange, Functions
from profref.image.names import source_function
from profref.image.probes import Probes, ProbeTable, has_probes
from profref.image.probes.lookup import at_instructions
from profref.image.probes.marks import ProbeMarks
from profref.image.probes.tree import ProbeNode
from profref.model.profile import Frame

_FLOW_SENSITIVE_MARK = "__llvm_fs_discriminator__"
_NAMES_SHOWN = 5
_WORTH_BULK = 8


LineLookup = Callable[[int], tuple[Frame, ...]]
"""From an address to its inline stack."""


@dataclass(frozen=True, slots=True)
class Reading:
    """The steps of reading a binary that a version, or a bug, does otherwise."""

    decoder: Architecture | None = None
    """By default, the file's own."""
    code: type[Code] = Code
    """Lists the instructions."""
    lines: Callable[["Image"], LineLookup] = attrgetter("debug.frames_at")
    line_name: Callable[[str], str] = source_function
    """Turns a DWARF name into the one that a line profile uses."""
    probe_table: Callable[[Sequence[ProbeNode], Code], ProbeTable] = at_instructions
    probe_marks: ProbeMarks = ProbeMarks.INDEX_AND_BASE
    probes_from_debug_file: bool = False
    dwo_beside_binary: bool = True


class Image:
    """`functions_from_symbols` matters only with probes: lines need DWARF anyway."""

    def __init__(
        self,
        path: Path,
        diagnostics: Diagnostics,
        *,
        debug_binary: Path | None = None,
        dwp: Path | None = None,
        use_probes: bool = True,
        functions_from_symbols: bool = True,
        reading: Reading | None = None,
    ) -> None:
        self._reading = reading = reading or Reading()
        self._diagnostics = diagnostics
        self.elf = Elf(path)
        self.layout = self.elf.layout
        self.debug_file = open_debug_file(self.elf, debug_binary)
        self.stripped = not self.elf.symbol_table
        self.symbol_file = self.debug_file if self.stripped else self.elf
        self.symbols = self.symbol_file.symbol_table
        self.code = reading.code(self.elf, self.symbol_file, reading.decoder)
        self.probe_marks = reading.probe_marks
        from_debug_file = reading.probes_from_debug_file and has_probes(self.debug_file)
        self._probe_file = self.debug_file if from_debug_file else self.elf
        self._uses_probes = use_probes and has_probes(self._probe_file)
        self._split_files = self._find_split_files(dwp)
        self._names = Memo(str if self._uses_probes else reading.line_name, sys.maxsize)
        self.debug = self._open_dwarf(self.code.holds, self._names.__getitem__)
        self._from_symbols = functions_from_symbols and self._uses_probes
        self.functions = Functions(
            self.debug,
            self.symbols,
            self.code,
            from_symbols=self._from_symbols,
            probe_name=self._probe_name,
        )
        self._frames: dict[int, tuple[Frame, ...]] = {}
        self._look_up = reading.lines(self)
        self._warn_of_missing_parts()

    def frames_at(self, address: int) -> tuple[Frame, ...]:
        """The inline stack, outermost first, with raw discriminators; empty without DWARF."""
        frames = self._frames.get(address)
        if frames is None:
            frames = self._frames[address] = self._look_up(address)
        return frames

    def frames_of(self, instructions: Sequence[Instruction]) -> list[tuple[Frame, ...]]:
        """`frames_at` each. They are in the order of their addresses."""
        addresses = [instruction.address for instruction in instructions]
        if self._look_up != self.debug.frames_at or len(addresses) < _WORTH_BULK:
            return list(map(self.frames_at, addresses))
        found = self.debug.frames_of(addresses)
        self._frames.update(zip(addresses, found, strict=True))
        return found

    def frames_between(self, first: int, last: int) -> Iterator[tuple[tuple[Frame, ...], int]]:
        """Each run of instructions that have one inline stack: that stack, and its bytes.

        The location of the innermost frame may be missing, as that saves reading the line table.
        """
        instructions = self.code.between(first, last)
        addresses, sizes = (list(map(itemgetter(n), instructions)) for n in (0, 1))
        if self._look_up == self.debug.frames_at:
            stacks = self.debug.frames_of(addresses, with_lines=False)
        else:
            stacks = list(map(self.frames_at, addresses))
        done = 0
        for frames, run in groupby(stacks):
            yield frames, sum(sizes[done : (done := done + len(list(run)))])

    def names_alike(self, reading: Reading) -> bool:
        """Whether `reading` would rename no symbol, and no function that has been met so far."""
        symbols = (symbol.name for symbol in self.symbols.functions)
        ours, theirs = self._reading.line_name, reading.line_name
        return all(ours(name) == theirs(name) for name in (*self._names, *symbols))

    def source_at(self, address: int) -> tuple[str, int] | None:
        """The file and line of the innermost frame."""
        module = self.debug.module_at(address)
        return module.source_at(address) if module else None

    @cached_property
    def probes(self) -> Probes | None:
        if not self._uses_probes:
            return None
        table = self._reading.probe_table
        return Probes(
            self._probe_file, self.symbols, self.code, self.functions, self._diagnostics, table
        )

    @cached_property
    def flow_sensitive(self) -> bool:
        """Built with `-enable-fs-discriminator`, which marks the binary with a variable."""
        return any(symbol.section for symbol in self.symbols.named(_FLOW_SENSITIVE_MARK))

    @property
    def has_dwarf(self) -> bool:
        return bool(self.debug.modules)

    @cached_property
    def missing_dwo(self) -> list[str]:
        """The split files that are gone, or are from another build. This opens them all."""
        return [
            dwo_name(module.unit)
            for module in self.debug.modules
            if self.debug.is_skeleton(module.unit) and module.split_unit is None
        ]

    def debug_paths(self) -> list[Path]:
        """Every file that the debug info may be read from."""
        split = self._split_files
        skeletons = (each.unit for each in self.debug.modules if self.debug.is_skeleton(each.unit))
        parts = [path for unit in skeletons for path in split.paths(unit)]
        return [self.debug_file.path, *filter(None, [split.package_path]), *parts]

    def missing_dwo_at(self, address: int) -> str | None:
        """The missing split file that would describe `address`."""
        for module in self.debug.modules_at(address):
            if self.debug.is_skeleton(module.unit) and module.split_unit is None:
                return dwo_name(module.unit)
        return None

    @cached_property
    def with_discarded(self) -> DebugInfo:
        """All DWARF, even that of the code that the linker dropped, which it leaves at address 0.

        No profile uses it. It explains a profile from a symbolizer that believes those addresses.
        """
        debug = self._open_dwarf(
            lambda address: address < 2**63 or self.code.holds(address), self.debug.rename
        )
        debug.split_files = self.debug.split_files
        return debug

    def symbol_list(self) -> frozenset[str]:
        """Where the code segment starts at address 0, so does the first discarded function."""
        names = self.functions.symbol_list()
        if self.layout.base or self.code.holds(0):
            return names
        at_zero = (
            subprogram.name
            for module in self.with_discarded.modules
            for subprogram in module.subprograms
            if subprogram.name and any(start == 0 < end for start, end in subprogram.ranges)
        )
        return names.union(islice(at_zero, 1))

    def _find_split_files(self, dwp: Path | None) -> SplitFiles:
        beside = (Path(f"{file.path}.dwp") for file in (self.debug_file, self.elf))
        folder = self.elf.path.parent if self._reading.dwo_beside_binary else Path(os.devnull)
        return SplitFiles(dwp or next(filter(is_file, beside), None), folder)

    def _open_dwarf(
        self, is_code: Callable[[int], bool], rename: Callable[[str], str]
    ) -> DebugInfo:
        if self.debug_file.section(".gnu_debugaltlink") or self.debug_file.section(".debug_sup"):
            raise UnsupportedError(
                f"{self.debug_file.path}: DWARF that dwz moved to a shared file is not supported",
                remedy="use the debug info as the linker wrote it; llvm-profgen needs that too",
            )
        return DebugInfo(
            DebugSections(self.debug_file),
            self._split_files,
            is_code=is_code,
            rename=rename,
            on_stale_dwo=self._warn_of_stale_dwo,
        )

    def _probe_name(self, part: FunctionRange) -> str | None:
        return self.probes.first_owner(part) if self.probes else None

    def _warn_of_missing_parts(self) -> None:
        warn, path = self._diagnostics.warn, self.elf.path
        if self.stripped:
            outcome = (
                f"the symbols of {self.debug_file.path} are used, which llvm-profgen does not do"
                if self.symbols
                else "no instruction can be found and the profile will be empty"
            )
            warn(
                "stripped-binary",
                f"{path} is stripped of its symbol table, so {outcome}; "
                "give the unstripped binary, or strip with --strip-debug only",
            )
        if not has_dwarf(self.debug_file):
            outcome = "only symbols name its functions" if self._from_symbols else "it has no lines"
            link = debug_link(self.debug_file)
            remedy = (
                f"its debug file {link} was not found; use" if link else "build with -g, or use"
            )
            warn(
                "no-debug-info",
                f"{self.debug_file.path} has no DWARF debug info, so {outcome}; "
                f"{remedy} --debug-binary",
            )
        units = (module.unit for module in self.debug.modules)
        skeletons = filter(self.debug.is_skeleton, units)
        if gone := [dwo_name(u) for u in skeletons if not self.debug.split_files.has_file(u)]:
            names = ", ".join(gone[:_NAMES_SHOWN]) + ", ..." * (len(gone) > _NAMES_SHOWN)
            warn(
                "missing-dwo",
                f"DWO debug information was not loaded for {len(gone)} modules: cannot find "
                f"{names}; put the files beside the binary, or give their package as --dwp",
            )

    def _warn_of_stale_dwo(self, name: str) -> None:
        self._diagnostics.warn(
            "missing-dwo",
            f"DWO debug information for {name} was not loaded: the file is from another build",
        )
