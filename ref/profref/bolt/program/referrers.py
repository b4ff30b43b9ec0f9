"""Which functions may refer to an address. This is a fast path: it decides nothing.

A block also starts where another function jumps in, and a jump table ends where another
function's begins. BOLT learns both by decoding the whole binary. We scan its bytes for
everything that could be such a reference, and decode only the functions that have one.
"""

from functools import cached_property
from typing import TYPE_CHECKING

from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

WORTH_SCANNING = 32 * 1024
"""With less code than this, decoding all of it is quicker than importing NumPy."""

_PIECE = 1 << 22
_OVERLAP = 16


class Referrers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._sections = [s for s in program.elf.sections if s.executable and s.has_bytes]
        self._base = min((section.address for section in self._sections), default=0)

    def of(self, addresses: range, besides: Function | None = None) -> list[Function]:
        """All functions that refer to one of the addresses, and some that do not."""
        functions = self._program.functions
        if sum(section.size for section in self._sections) < WORTH_SCANNING:
            return [function for function in functions if function is not besides]
        places, targets = self._references
        bounds = addresses.start - self._base, addresses.stop - self._base
        places = places[slice(*targets.searchsorted(bounds))]
        if besides:
            start = besides.address - self._base
            places = places[(places < start) | (places >= start + besides.size)]
        found = (functions.containing(self._base + place) for place in places.tolist())
        return [function for function in dict.fromkeys(found) if function]

    @cached_property
    def _references(self) -> tuple["NDArray[int64]", "NDArray[int64]"]:
        """As offsets from the lowest code, sorted by target. Calls to a start are of no use."""
        import numpy as np

        program = self._program
        starts = np.array(
            [*(function.address - self._base for function in program.functions), 2**62]
        )
        low, high = (
            min(s.address for s in program.layout.segments) - self._base,
            max(s.address + s.file_size for s in program.layout.segments) - self._base,
        )
        all_places, all_targets = [], []
        for section in self._sections:
            for address in range(section.address, section.end, _PIECE):
                code = program.code(address, min(_PIECE + _OVERLAP, section.end - address))
                places, targets = program.machine.possible_references(code)
                places, targets = places + (address - self._base), targets + (address - self._base)
                is_start = starts[starts.searchsorted(targets)] == targets
                useful = (low <= targets) & (targets < high) & ~is_start
                all_places.append(places[useful])
                all_targets.append(targets[useful])
                for place, slot in program.machine.possible_slot_jumps(code):
                    target = int.from_bytes(program.elf.read(slot, 8), "little") - self._base
                    if low <= target < high:
                        all_places.append(np.array([place - self._base]))
                        all_targets.append(np.array([target]))
        places, targets = np.concatenate(all_places), np.concatenate(all_targets)
        order = targets.argsort()
        return places[order], targets[order]
