"""In a binary with probes, the DWARF discriminator of a call marks the call's probe."""

from enum import Enum, auto

_HAS_BASE = 1 << 28


class ProbeMarks(Enum):
    """What a reader takes such a mark to hold, for a line profile."""

    NOTHING = auto()
    INDEX = auto()
    """The probe's index serves as the base discriminator."""
    INDEX_AND_BASE = auto()
    """So it does, unless a flag says that its top three bits hold the real one."""

    def index(self, mark: int) -> int:
        return mark >> 3 & (0x1FFF if self._has_base(mark) else 0xFFFF)

    def base(self, mark: int) -> int:
        if self is ProbeMarks.NOTHING:
            return 0
        return mark >> 16 & 0b111 if self._has_base(mark) else self.index(mark)

    def _has_base(self, mark: int) -> bool:
        return self is ProbeMarks.INDEX_AND_BASE and bool(mark & _HAS_BASE)
