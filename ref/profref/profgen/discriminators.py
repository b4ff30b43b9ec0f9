"""What clang packs into a DWARF discriminator.

For line profiles it holds a base discriminator and then a duplication factor: how many source
iterations one run of an unrolled or vectorized instruction stands for. Where its low three bits
are set, it holds a probe's index instead. Flow-sensitive discriminators are not packed at all.
"""

from typing import NamedTuple

from profref.image.probes.marks import ProbeMarks
from profref.model.profile import Location

_PROBE_MARK = 0b111


class SourceLine(NamedTuple):
    location: Location
    duplication_factor: int


def decode(
    raw: Location, flow_sensitive: bool, marks: ProbeMarks = ProbeMarks.INDEX_AND_BASE
) -> SourceLine:
    """The location that the profile uses for a location in DWARF, and its duplication factor."""
    value = raw.discriminator
    if flow_sensitive:
        return SourceLine(raw, 1)
    if value & _PROBE_MARK == _PROBE_MARK and value != _PROBE_MARK:
        return SourceLine(Location(raw.line, marks.base(value)), 1)
    base, rest = _take_field(value)
    factor, _ = _take_field(rest)
    return SourceLine(Location(raw.line, base), factor or 1)


def _take_field(bits: int) -> tuple[int, int]:
    """The lowest field and what is left. Zero is one set bit; any other value is a clear bit,
    five value bits, and a flag that says whether seven more value bits follow."""
    if bits & 1:
        return 0, bits >> 1
    low = bits >> 1 & 0b11111
    if bits & 1 << 6:
        return (bits >> 7 & 0b1111111) << 5 | low, bits >> 14
    return low, bits >> 7
