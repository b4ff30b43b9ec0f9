"""Whether branch records fit the binary's instructions, and at which bias they would."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

from profref.image import arch
from profref.image.arch import Instruction, Kind
from profref.image.elf import Elf
from profref.model.layout import PAGE_SIZE

_CHUNK = 1 << 20
_LONGEST_RUN = 1 << 16
_RECORDS_VOTING = 256
_BIASES_TRIED = 8
_MATCHES_NEEDED = 3
_FIT_NEEDED = 0.9

_FALL_THROUGH = (Kind.PLAIN, Kind.CONDITIONAL, Kind.INVALID)

Records = Mapping[tuple[int, int], int]
"""Weights, by run-time source and target."""


class Code:
    """Needs neither symbols nor debug info. Addresses are ELF addresses."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self._architecture = arch.for_elf(elf)
        self._bounds = [(s.address, s.address + s.file_size) for s in elf.layout.code_segments]
        self.at = cache(self._at)

    def holds(self, address: int) -> bool:
        return any(start <= address < end for start, end in self._bounds)

    def fits(self, source: int, target: int) -> bool | None:
        """Whether the instruction at `source` can branch to `target`.

        None if there is no telling: an interrupt or a signal can leave from any instruction.
        """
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
        between = self._architecture.decode(self.elf.read(start, end - start), start)
        return all(instruction.kind in _FALL_THROUGH for instruction in between)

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

    def _at(self, address: int) -> Instruction | None:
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
