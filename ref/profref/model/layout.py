"""What a loader knows about a binary: enough to rebase its samples."""

from dataclasses import dataclass

PAGE_SIZE = 4096
"""The smallest page. Bases round down to it, whatever a segment's alignment says."""
KERNEL_SPACE = 0xFF00_0000_0000_0000
"""No program has an address from here on, whatever the architecture and its paging."""


def page_start(address: int) -> int:
    return address - address % PAGE_SIZE


@dataclass(frozen=True, slots=True)
class Segment:
    """One PT_LOAD program header."""

    address: int
    file_offset: int
    file_size: int
    memory_size: int
    executable: bool


@dataclass(frozen=True, slots=True)
class Layout:
    """A binary's identity and segments. It has at least one executable segment."""

    names: tuple[str, ...]
    """Base names it may be mapped under: the one given, then those its symlinks lead to."""
    segments: tuple[Segment, ...]
    relocatable: bool
    """A PIE or a shared object."""
    build_id: bytes | None = None
    anchors: tuple[tuple[str, int], ...] = ()
    """A kernel's `_text` and `_stext`, by one of which perf says where it was loaded."""
    module: str | None = None
    """The name of the kernel module that it is."""

    @property
    def is_kernel(self) -> bool:
        """vmlinux or a module."""
        return any(segment.address >= KERNEL_SPACE for segment in self.code_segments)

    @property
    def code_segments(self) -> tuple[Segment, ...]:
        return tuple(segment for segment in self.segments if segment.executable)

    @property
    def base(self) -> int:
        """The preferred address: the first page of the first executable segment."""
        return page_start(self.code_segments[0].address)

    @property
    def first_loadable_address(self) -> int:
        return page_start(self.segments[0].address)
