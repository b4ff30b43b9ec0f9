"""From run-time addresses to ELF addresses.

One load of a binary moves all its segments by one distance, the *bias*:
`ELF address = run-time address - bias`. This package finds each sample's bias.
"""

from profref.addrspace.placement import PlacedSample, Placer, rebase

__all__ = ["PlacedSample", "Placer", "rebase"]
