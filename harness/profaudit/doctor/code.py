"""Whether branch records fit the binary's instructions, and at which bias they would."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property

from profref.image import arch
from profref.image.arch import Instruction, Kind
from profref.image.binary import Image
from profref.image.elf import Elf
from profref.image.patches import Patch, Patches, PatchKind
from profref.model.layout import PAGE_SIZE, page_start

_CHUNK = 1 << 20
_LONGEST_RUN = 1 << 16
_RECORDS_VOTING = 256
_BIASES_TRIED = 8
_RECORDS_TRIED = 6
_MATCHES_NEEDED = 3
_FIT_NEEDED = 0.9

_FALL_THROUGH = (Kind.PLAIN, Kind.CONDITIONAL, Kind.INVALID)
_CONDITIONAL = Kind.CONDITIONAL
_STILL_BRANCHES = (PatchKind.RETURN_THUNK, PatchKind.CALL_THUNK)
_INTERRUPT_ENTRIES = re.compile(
    r"asm_(exc|sysvec)_\w+|(irq|spurious)_entries_start|(tramp_|__bp_harden_el1_)?vectors"
)
"""Where a CPU enters Linux, on x86-64 and on AArch64."""

Records = Mapping[tuple[int, int], int]
"""Weights, by run-time source and target."""


class Code:
    """Needs neither symbols nor debug info. Addresses are ELF addresses."""

    def __init__(self, elf: Elf, image: Image | None = None) -> None:
        """What `image` has decoded is not decoded again."""
        self.elf = elf
        self._swept = image.code if image else None
        self._architecture = arch.for_elf(elf)
        self._bounds = [
            (each.address, each.address + (each.memory_size if elf.is_module else each.file_size))
            for each in elf.layout.code_segments
        ]
        self.at = cache(self._at)
        self.patches = Patches(elf)
        self._runs_to: dict[int, int] = {}
        """How far the code from an instruction is known to fall through. Runs overlap much."""

    def holds(self, address: int) -> bool:
        return any(start <= address < end for start, end in self._bounds)

    def fits(self, source: int, target: int) -> bool | None:
        """Whether the instruction at `source` can branch to `target`.

        None if there is no telling: an interrupt or a signal can leave from any instruction, and
        a kernel may have put any branch at one of its patch sites.
        """
        verdict = self.fits_file(source, target)
        if verdict is False and (self.patches.at(source) or self._enters_kernel(target)):
            return None
        return verdict

    def fits_file(self, source: int, target: int) -> bool | None:
        instruction = self.at(source)
        if instruction is None:
            return None
        if instruction.target == target:
            return True
        if instruction.target is None and instruction.kind not in _FALL_THROUGH:
            return True
        return False if self.holds(target) else None

    def can_run(self, start: int, end: int) -> bool:
        """Whether control can get from `start` to `end` with no taken branch."""
        if not 0 <= end - start <= _LONGEST_RUN:
            return False
        if self._swept and self._swept.is_straight(start, end):
            return True
        while self._runs_to.get(start, end + 1) <= end:
            start = self._runs_to[start]
        if start == end or self._runs_to.get(start, -1) == self._runs_to.get(end):
            return True
        between = list(self._architecture.decode(self.elf.read(start, end - start), start))
        special = [each for each in between if each.kind and each.kind is not _CONDITIONAL]
        if between and not special:
            self._runs_to |= {each.address: between[-1].end for each in between}
        return all(each.kind in _FALL_THROUGH or self._removing_patch(each) for each in special)

    def patched_branches(self, start: int, end: int) -> Iterator[Patch]:
        """The sites on the way at which the file has a branch, and the running code may not."""
        return filter(None, map(self._removing_patch, self._branches_between(start, end)))

    def is_interrupt(self, source: int, target: int) -> bool:
        """Whether it leaves the binary from no branch, or enters a kernel's handler."""
        enters = self._enters_kernel(target)
        instruction = self.at(source) if enters or not self.holds(target) else None
        if instruction is None or instruction.target == target:
            return False
        return enters or (instruction.kind is Kind.PLAIN and not self.patches.at(source))

    def function_at(self, address: int) -> int | None:
        """Its start, by the symbols."""
        starts, ends = self._functions
        place = bisect_right(starts, address) - 1
        return starts[place] if place >= 0 and address < ends[starts[place]] else None

    def biases_that_hold(self, records: Records) -> range:
        """The loader's biases that put all of the records between the ends of the code."""
        addresses = [address for record in records for address in record]
        least = max(addresses) - max(end for _, end in self._bounds)
        most = min(addresses) - min(start for start, _ in self._bounds)
        return range(page_start(most), least, -PAGE_SIZE)

    def first_fitting(self, records: Records, biases: Iterable[int]) -> int | None:
        """Like `find_bias`, with no sweep of the whole binary."""
        hottest = [record for record, _ in Counter(records).most_common(_RECORDS_TRIED)]
        enough = max(min(_MATCHES_NEEDED, len(records)), 1)
        for bias in biases:
            found = ((self._at(source - bias), target - bias) for source, target in hottest)
            if any(each and each.target == target for each, target in found):
                fitting = sum(bool(self.fits(s - bias, t - bias)) for s, t in records)
                if fitting >= max(enough, _FIT_NEEDED * len(records)):
                    return bias
        return None

    def find_bias(self, records: Records) -> int | None:
        """The one distance at which the records are this binary's branches, if there is one.

        A direct branch jumps as far wherever it is loaded. So each record votes for the biases
        that would make it one of the binary's branches of its length.
        """
        votes: Counter[int] = Counter()
        for (source, target), _ in Counter(records).most_common(_RECORDS_VOTING):
            votes.update(source - address for address in self._by_length.get(target - source, ()))
        aligned = Counter({bias: n for bias, n in votes.items() if bias % PAGE_SIZE == 0})
        # Loaders move whole pages, and that is evidence too.
        enough = min(_MATCHES_NEEDED, len(records))
        likely = [bias for bias, n in aligned.most_common(_BIASES_TRIED) if n >= enough]
        likely += [bias for bias, n in votes.most_common(_BIASES_TRIED) if n > _MATCHES_NEEDED]
        return next((bias for bias in likely if self._fit(records, bias) >= _FIT_NEEDED), None)

    def _fit(self, records: Records, bias: int) -> float:
        verdicts = Counter(self.fits(source - bias, target - bias) for source, target in records)
        return verdicts[True] / (verdicts[True] + verdicts[False] or 1)

    def _branches_between(self, start: int, end: int) -> Iterator[Instruction]:
        between = self._architecture.decode(self.elf.read(start, end - start), start)
        return (instruction for instruction in between if instruction.kind not in _FALL_THROUGH)

    def _removing_patch(self, branch: Instruction) -> Patch | None:
        patch = self.patches.at(branch.address)
        return patch if patch and patch.kind not in _STILL_BRANCHES else None

    def _enters_kernel(self, target: int) -> bool:
        return any(target in entry for entry in self._interrupt_entries)

    @cached_property
    def _interrupt_entries(self) -> list[range]:
        symbols = self.elf.symbol_table if self.elf.layout.is_kernel else ()
        entries = (each for each in symbols if _INTERRUPT_ENTRIES.fullmatch(each.name))
        return [range(each.address, each.address + max(each.size, 1)) for each in entries]

    @cached_property
    def _functions(self) -> tuple[list[int], dict[int, int]]:
        ends = {each.address: each.address + each.size for each in self.elf.symbol_table.functions}
        return sorted(ends), ends

    def _at(self, address: int) -> Instruction | None:
        if self._swept and (instruction := self._swept.at_hand(address)):
            return instruction
        if not self.holds(address):
            return None
        data = self.elf.read(address, self._architecture.longest_instruction)
        return next(self._architecture.decode(data, address), None)

    @cached_property
    def _by_length(self) -> dict[int, list[int]]:
        """The addresses of the direct branches, by how far they go."""
        found = defaultdict(list)
        for instruction in self._sweep():
            if instruction.target is not None:
                found[instruction.target - instruction.address].append(instruction.address)
        return found

    def _sweep(self) -> Iterator[Instruction]:
        """A sweep that starts inside an instruction is soon in step again."""
        sections = [(s.address, s.end) for s in self.elf.sections if s.executable and s.has_bytes]
        for start, end in sections or self._bounds:
            for address in range(start, end, _CHUNK):
                data = self.elf.read(address, min(_CHUNK, end - address))
                yield from self._architecture.decode(data, address)
