"""`Program.referrers`, without decoding the whole binary."""

from functools import cached_property
from typing import TYPE_CHECKING

from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function
from profref.fast.remember import remembered

if TYPE_CHECKING:
    from profref.fast.references import References

WORTH_SCANNING = 32 * 1024
"""With less code than this, decoding all of it is quicker than importing NumPy."""


class ScannedProgram(Program):
    @remembered
    def referrers(self, addresses: range, besides: Function | None = None) -> list[Function]:
        if self._code_size < WORTH_SCANNING:
            return super().referrers(addresses, besides)
        return self.references.functions_with(addresses, besides)

    @cached_property
    def references(self) -> "References":
        from profref.fast.references import References

        return References(self)

    @cached_property
    def _code_size(self) -> int:
        return sum(s.size for s in self.elf.sections if s.executable and s.has_bytes)
