"""Where the binary was loaded: by a given offset, by kallsyms, or by the mmap records."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from profref.addrspace import PlacedSample, Placer
from profref.bolt.options import Options
from profref.bolt.program.binary import Program
from profref.diagnostics import Diagnostics, Drop, InputError
from profref.formats.source import read_lines
from profref.formats.trace import Trace
from profref.image.symbols import STB_LOCAL
from profref.model.fdata import OUTSIDE, Aggregate, Run
from profref.model.trace import Event, Mmap


def signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def given_bias(program: Program, options: Options, diagnostics: Diagnostics) -> int | None:
    """The bias that the command line sets for every sample, if it does."""
    if options.custom_offset is not None:
        return -options.custom_offset
    if options.kallsyms is None:
        return None
    slide = slide_from_kallsyms(options.kallsyms, program)
    _report_slide(slide, str(options.kallsyms), diagnostics)
    return slide


def shifted(aggregate: Aggregate, bias: int) -> Aggregate:
    """Pre-aggregated records, moved to ELF addresses."""

    def moved(address: int) -> int:
        return address if address == OUTSIDE else (address - bias) % 2**64

    runs = {
        Run(
            moved(source) if isinstance(source, int) else source,
            moved(start),
            None if end is None else moved(end),
        ): taken
        for (source, start, end), taken in aggregate.runs.items()
    }
    hits = {moved(address): count for address, count in aggregate.hits.items()}
    return replace(
        aggregate, runs=runs, returns=frozenset(map(moved, aggregate.returns)), hits=hits
    )


def placer_for(
    trace: Trace, program: Program, options: Options, diagnostics: Diagnostics
) -> Placer:
    """What finds each sample's bias."""
    bias = given_bias(program, options, diagnostics)
    if bias is not None:
        return Placer(trace, program.layout, diagnostics, options.pid, bias=bias)
    if options.ignore_build_id:
        events = (without_other_build_id(event, program) for event in trace)
        trace = Trace.of(events, Diagnostics(), path=trace.path)
    return Placer(trace, program.layout, diagnostics, options.pid, program.is_kernel)


def placed(placer: Placer) -> Iterator[PlacedSample]:
    """Each sample that may have run in the binary, with its bias."""
    is_vmlinux = placer.kernel and not placer.layout.module
    return _placed_in_kernel(placer) if is_vmlinux else placer.samples()


def limit(
    placed: Iterator[PlacedSample], most: int, diagnostics: Diagnostics
) -> Iterator[PlacedSample]:
    """Keep to the recording's first samples. Those of other programs count too."""
    account = diagnostics.account
    for sample, bias in placed:
        kept = min(max(most - account.used - account.dropped.total(), 0), sample.weight)
        if kept:
            yield sample._replace(weight=kept), bias
        if kept < sample.weight:
            account.dropped[Drop.BEYOND_MAX_SAMPLES] += sample.weight - kept


def slide_from_kallsyms(path: Path, program: Program) -> int:
    """The distance by which the kernel's code symbols have all moved."""
    ours = {
        named.symbol.name: named.symbol.address
        for named in program.symbols
        if named.section and named.section.executable and named.symbol.binding != STB_LOCAL
    }
    theirs = {name: address for name, address in _read_kallsyms(path) if name in ours}
    slides = {signed(address - ours[name]): name for name, address in theirs.items()}
    if theirs and not any(theirs.values()):
        cause, remedy = "every address is zero", "copy /proc/kallsyms as root"
    elif len(slides) == 1:
        return next(iter(slides))
    else:
        examples = ", ".join(f"{name} by {slide:#x}" for slide, name in list(slides.items())[:2])
        cause = (
            f"its symbols have moved by different distances: {examples}"
            if slides
            else f"it has none of the global functions of {program.elf.path.name}"
        )
        remedy = "give the /proc/kallsyms of the boot that was recorded, and that kernel's vmlinux"
    raise InputError(path, cause, remedy=remedy)


def _read_kallsyms(path: Path) -> Iterator[tuple[str, int]]:
    """The global code symbols of the kernel itself. A fourth field names a module."""
    for number, line in enumerate(read_lines(path), 1):
        match line.split():
            case []:
                pass
            case [address, kind, name, *module] if not address.strip("0123456789abcdefABCDEF"):
                if kind in ("T", "W") and not module:
                    yield name, int(address, 16)
            case _:
                raise InputError(
                    path,
                    f"expected `ADDRESS TYPE NAME`, found {line[:60]!r}",
                    remedy="give a copy of /proc/kallsyms",
                    line=number,
                )


def without_other_build_id(event: Event, program: Program) -> Event:
    """Our own id still identifies the binary under another name."""
    if isinstance(event, Mmap) and event.build_id != program.layout.build_id:
        return replace(event, build_id=None)
    return event


def _placed_in_kernel(placer: Placer) -> Iterator[PlacedSample]:
    """perf2bolt needs no mmap record for a kernel. Without one, the kernel has not moved."""
    slides = {0}
    try:
        for sample, slide in placer.samples():
            if slide not in slides:
                slides.add(slide)
                _report_slide(slide, "the kernel's mmap record", placer.diagnostics)
            yield sample, slide
    except InputError as error:
        if error.code != "no-kernel-mmap":
            raise


def _report_slide(slide: int, source: str, diagnostics: Diagnostics) -> None:
    diagnostics.warn(
        "kernel-slide",
        f"the kernel is slid by {signed(slide):#x} (KASLR), according to {source}; "
        f"this equals --custom_offset={signed(-slide)}",
        slide=signed(slide),
    )
