"""Derive the recordings that an emulator cannot make: `recordings.py KIND BINARY TRACE OUTPUT`."""

import sys
from dataclasses import replace
from pathlib import Path

from profref.diagnostics import Diagnostics
from profref.formats.perfdata import write_perfdata
from profref.formats.trace import open_trace
from profref.image.elf import Elf
from profref.model.trace import KERNEL_PID, BranchRecord, Mmap, Sample

SLIDE = 0x2E00000
INTERRUPT_HANDLER = 0xFFFF800000000000
HEAP = 0x7F0000001000

kind, binary, trace, output = sys.argv[1:]
elf = Elf(Path(binary))
events = list(open_trace(Path(trace), Diagnostics()))
mapping = next(e for e in events if isinstance(e, Mmap) and e.executable)
samples = [e._replace(pid=mapping.pid) for e in events if isinstance(e, Sample)]
bias = mapping.start - elf.layout.base


def address(name):
    return elf.symbol_table.named(name)[0].address + bias


def moved(sample, distance):
    branches = [BranchRecord(b.source + distance, b.target + distance) for b in sample.branches]
    return sample._replace(ip=sample.ip + distance, branches=tuple(branches))


def kernel(slide=0):
    """The same code, linked as a kernel."""
    start = elf.layout.base + slide
    yield Mmap(KERNEL_PID, start, 0x1000, start, "[kernel.kallsyms]_text")
    yield from (moved(sample, start - mapping.start) for sample in samples)


def kaslr():
    return kernel(SLIDE)


def unmapped():
    """Everything is 4096 bytes higher than the mmap record says."""
    yield mapping
    yield from (moved(sample, 0x1000) for sample in samples)


def mispredicted():
    """The newest record of every sample."""
    yield mapping
    for sample in samples:
        newest, *older = sample.branches
        yield sample._replace(branches=(newest._replace(mispredicted=True), *older))


def interrupts():
    yield mapping
    for sample in samples:
        newest, *older = sample.branches
        back = BranchRecord(INTERRUPT_HANDLER + 8, newest.source)
        away = BranchRecord(newest.source, INTERRUPT_HANDLER)
        yield sample._replace(branches=(newest, back, away, *older))


def repeats():
    """Every fourth sample repeats its newest record."""
    yield mapping
    for number, sample in enumerate(samples):
        yield sample._replace(branches=sample.branches[: number % 4 == 0] + sample.branches)


def processes():
    """Process 1 does not map the binary. Processes 2 and 3 do, and share the samples."""
    yield Mmap(1, 0x1000, 0x1000, 0, "/fixtures/other")
    yield replace(mapping, pid=2)
    yield replace(mapping, pid=3, start=mapping.start + 0x100000)
    yield moved(samples[0], 0x200000)._replace(pid=1)
    for number, sample in enumerate(samples):
        yield moved(sample, number % 2 * 0x100000)._replace(pid=2 + number % 2)


def basic():
    yield mapping
    yield from (s._replace(branches=(), event="cpu-clock") for s in samples)
    yield samples[0]._replace(ip=HEAP, branches=(), event="cpu-clock")


def loads():
    """Loads of `table`, of `sink` and of the heap; one from unknown code; and a store."""
    yield mapping
    load = Sample(ip=address("leaf") + 4, pid=mapping.pid, event="cpu/mem-loads/P")
    for data in (*[address("table") + 4] * 2, address("table") + 31, address("sink"), HEAP):
        yield load._replace(data_address=data)
    yield load._replace(ip=HEAP, data_address=address("table"))
    yield load._replace(event="cpu/mem-stores/P", data_address=address("table"))


def other_build():
    yield replace(mapping, build_id=bytes(range(1, 21)))
    yield from samples


def renamed():
    yield replace(mapping, path="/fixtures/old-name", build_id=elf.build_id)
    yield from samples


with Path(output).open("wb") as out:
    write_perfdata(globals()[kind](), out)
