"""What one mmap record says: which file it maps, and at what bias."""

import re
from typing import NamedTuple

from profref.model.layout import Layout, Segment, page_start
from profref.model.trace import KERNEL_PID, Mmap, module_name

KERNEL_NAME = "[kernel.kallsyms]"
_RECORDED_BUILD_ID_SIZE = 20
_ANONYMOUS = re.compile(r"//anon|\[anon|/anon_hugepage|/memfd:|/SYSV|/dev/zero|.*/libhugetlbfs\.")


class Load(NamedTuple):
    """The binary, as one process has it mapped."""

    bias: int
    mapped_to: int
    """The end of its latest mapping."""


class InconsistentMappingError(Exception):
    """No load of the binary explains a mapping. The message is llvm-profgen's."""


def file_name(mapping: Mmap) -> str:
    return mapping.path.removesuffix(" (deleted)").rpartition("/")[2]


def is_anonymous(mapping: Mmap) -> bool:
    """Memory with no file. Programs copy their own code there to put it on huge pages."""
    return _ANONYMOUS.match(mapping.path) is not None


def build_ids_agree(mapping: Mmap, layout: Layout) -> bool | None:
    """None if either has no id. perf cuts an id to 20 bytes, and may pad it with zeros."""
    recorded = (mapping.build_id or b"").rstrip(b"\0")
    ours = (layout.build_id or b"")[:_RECORDED_BUILD_ID_SIZE].rstrip(b"\0")
    return recorded == ours if recorded and ours else None


def is_named(mapping: Mmap, layout: Layout, *, kernel: bool) -> bool:
    """Whether it has the binary's name. perf has names of its own for a kernel and its modules."""
    if layout.module:
        return mapping.pid == KERNEL_PID and module_name(mapping.path) == layout.module
    if mapping.path.startswith(KERNEL_NAME):
        return kernel
    return file_name(mapping) in layout.names and (mapping.pid == KERNEL_PID or not kernel)


def is_of(mapping: Mmap, layout: Layout, *, kernel: bool = False) -> bool:
    """Whether it maps the binary. Build ids decide where both sides have one; else names do."""
    agree = build_ids_agree(mapping, layout)
    return is_named(mapping, layout, kernel=kernel) if agree is None else agree


def kernel_name(layout: Layout) -> str:
    return f"[{layout.module}]" if layout.module else KERNEL_NAME + "_text"


def is_hidden(mapping: Mmap) -> bool:
    """To a user who may not see kernel addresses, /proc gives zeros, and perf records them."""
    return not (mapping.start or mapping.file_offset)


def kernel_bias(mapping: Mmap, layout: Layout) -> int:
    """The KASLR slide. perf appends a symbol to the kernel's name, and records the symbol's
    address in place of a file offset. Failing that, the mapping starts at the base."""
    symbol = dict(layout.anchors).get(mapping.path.removeprefix(KERNEL_NAME))
    if symbol is not None and mapping.start <= mapping.file_offset < mapping.start + mapping.size:
        return mapping.file_offset - symbol
    return mapping.start - layout.base


def implied_bias(mapping: Mmap, segment: Segment) -> int:
    """The bias, if `mapping` shows `segment`: each of them puts a file offset at an address."""
    return (mapping.start - mapping.file_offset) - (segment.address - segment.file_offset)


def shows(mapping: Mmap, segment: Segment) -> bool:
    """Whether `mapping` holds some of the file pages of `segment`."""
    return (
        mapping.file_offset < segment.file_offset + segment.file_size
        and page_start(segment.file_offset) < mapping.file_offset + mapping.size
    )


def shows_start(mapping: Mmap, segment: Segment) -> bool:
    return shows(mapping, segment) and mapping.file_offset <= segment.file_offset


def continues(mapping: Mmap, load: Load, layout: Layout) -> bool:
    """Whether `mapping` is where `load` puts that part of the file.

    Segments can share a file page, so the offset alone does not say which one is mapped.
    A mapping may run on past its segment's end, and old kernels map data as executable.
    """
    return any(
        implied_bias(mapping, segment) == load.bias
        and (segment.executable or mapping.writable)
        and (shows(mapping, segment) or mapping.start == load.mapped_to)
        for segment in layout.segments
    )


def load_after(mapping: Mmap, load: Load | None, layout: Layout) -> Load:
    """A process's load once it has made `mapping`, an executable mapping of the binary.

    The start of the first code segment begins a new load. Any other part must keep the bias.
    """
    end = mapping.start + mapping.size
    if load and continues(mapping, load, layout):
        return Load(load.bias, end)
    first = layout.code_segments[0]
    shown = [segment for segment in layout.code_segments if shows(mapping, segment)]
    if shows_start(mapping, first) or (shown and not load):
        return Load(implied_bias(mapping, shown[0]), end)
    if any(shows_start(mapping, segment) for segment in shown):
        raise InconsistentMappingError("Executable segments not loaded consecutively")
    if mapping.file_offset < first.file_offset:
        raise InconsistentMappingError("File offset not found")
    raise InconsistentMappingError("Segment not loaded by consecutive mmaps")
