"""Trace a difference back to a source line, to addresses, and to a sample that ran them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from profaudit.check.reference import Reference
from profaudit.check.result import Witness
from profaudit.compare.bolt_profile import entry_locations
from profaudit.compare.comparison import Comparison
from profaudit.compare.counters import entry_addresses
from profaudit.compare.table import Entry, Kind
from profref.addrspace import PlacedSample
from profref.diagnostics import Diagnostics, ProfrefError
from profref.formats.detect import TRACES, FileKind, detect
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Range
from profref.model.trace import BranchRecord
from profref.profgen import discriminators

if TYPE_CHECKING:
    from profaudit.check.perf2bolt import Perf2boltReference
    from profaudit.check.profgen import ProfgenReference

ADDRESSES_SHOWN = 8

Matcher = Callable[[int, int], bool]


def profgen_witness(reference: "ProfgenReference", comparison: Comparison) -> Witness | None:
    from profref.profgen.pipeline import place

    entry, image = _largest(comparison), reference.image
    if entry is None:
        return None
    is_branch: Matcher = _never
    is_run: Matcher = _never
    if entry.kind in (Kind.RANGE, Kind.BRANCH):
        ends = entry_addresses(entry)
        addresses = [address for address in ends if address != EXTERNAL]
        if entry.kind is Kind.BRANCH:
            is_branch = _branch_between(*ends)
        else:
            is_run = _run_over(*ends, reference)
    else:
        addresses = _sampled_addresses(reference, entry)
        is_run = _run_over(addresses[0], addresses[0], reference) if addresses else _never
    sample = "", ""
    if addresses and detect(reference.case.trace) in TRACES:
        quiet = Diagnostics()
        placed = place(reference.open_trace(quiet), image, reference.options, quiet)
        sample = _first_sample(reference, placed, is_branch, is_run)
    source = _source(image, addresses[0]) if addresses else ""
    return Witness(entry.innermost, source, tuple(addresses[:ADDRESSES_SHOWN]), *sample)


def perf2bolt_witness(reference: "Perf2boltReference", comparison: Comparison) -> Witness | None:
    from profref.bolt import offsets

    entry, program = _largest(comparison), reference.program
    if entry is None:
        return None
    # After BOLT, the profile's offsets are the original binary's, which we do not have.
    starts = (
        {} if program.bat else {function.name: function.address for function in program.functions}
    )
    addresses = [starts[name] + offset for name, offset in entry_locations(entry) if name in starts]
    if not addresses:
        return Witness(entry.function)
    sample = "", ""
    if detect(reference.case.trace) in TRACES:
        quiet, first, last = Diagnostics(), addresses[0], addresses[-1]
        trace = reference.open_trace(quiet, need_branches=False)
        function = program.functions.containing(first) or ()

        def is_branch(source: int, target: int) -> bool:
            return {first, last} <= {source, target}

        def is_fall_through(start: int, end: int) -> bool:
            return start <= first < last <= end and start in function and end in function

        placed = offsets.placed(offsets.placer_for(trace, program, reference.options, quiet))
        sample = _first_sample(reference, placed, is_branch, is_fall_through)
    try:
        source = _source(Image(reference.case.binary, Diagnostics()), addresses[0])
    except ProfrefError:  # perf2bolt needs no debug info, so it may be in any state.
        source = ""
    return Witness(entry.function, source, tuple(addresses), *sample)


def _largest(comparison: Comparison) -> Entry | None:
    named = (function for function in comparison.functions if function.function)
    entry = next(named, comparison.functions[0]).differences[0].entry
    return entry if entry.function or entry.kind in (Kind.RANGE, Kind.BRANCH) else None


def _source(image: Image, address: int) -> str:
    found = image.source_at(address)
    return f"{found[0]}:{found[1]}" if found else ""


def _sampled_addresses(reference: "ProfgenReference", entry: Entry) -> list[int]:
    """The sampled code that an entry of a profile counts, in its own function if any is."""
    contexts = reference.counters.contexts.values() if reference.counters else ()
    spans = {span for counted in contexts for span in counted.ranges}
    found = {
        address
        for span in spans
        for address, function, place in _counted_places(reference.image, span)
        if function == entry.innermost and entry.place in ("", place)
    }
    own = {address for address in found if reference.function_at(address) == entry.function}
    return sorted(own or found)


def _counted_places(image: Image, span: Range) -> Iterator[tuple[int, str, str]]:
    if image.probes:
        for probe in image.probes.in_range(*span):
            suffix = f".{probe.discriminator}" if probe.discriminator else ""
            yield probe.address, probe.node.name, f"{probe.index}{suffix}"
        return
    for instruction in image.code.between(*span):
        for function, raw in image.frames_at(instruction.address)[-1:]:
            location = discriminators.decode(raw, image.flow_sensitive).location
            yield instruction.address, function, str(location)


def _never(_start: int, _end: int) -> bool:
    return False


def _branch_between(source: int, target: int) -> Matcher:
    return lambda start, end: source in (start, EXTERNAL) and end == target


def _run_over(first: int, last: int, reference: "ProfgenReference") -> Matcher:
    """A range of the counters may be part of a run, where inlining cuts that in pieces."""
    part = reference.image.functions.range_at(first)
    low, high = (part.start, max(part.end, last + 1)) if part else (first, last + 1)
    return lambda start, end: low <= start <= first and last <= end < high


def _first_sample(
    reference: Reference, placed: Iterable[PlacedSample], is_branch: Matcher, is_run: Matcher
) -> tuple[str, str]:
    """Where the first sample with such a branch or run is, and its records that show it."""
    for sample, bias in placed:
        records = sample.branches
        ends = [((r.source - bias) % 2**64, (r.target - bias) % 2**64) for r in records]
        shown = [records[i : i + 1] for i, branch in enumerate(ends) if is_branch(*branch)]
        shown += [
            records[i : i + 2]
            for i, (newer, older) in enumerate(pairwise(ends))
            if is_run(older[1], newer[0])
        ]
        if shown:
            return _place_text(reference, sample.place), " ".join(map(_record_text, shown[0]))
    return "", ""


def _place_text(reference: Reference, place: int) -> str:
    trace = reference.case.trace
    return f"{trace} at byte {place}" if detect(trace) is FileKind.PERF_DATA else f"{trace}:{place}"


def _record_text(record: BranchRecord) -> str:
    return f"{record.source:#x}/{record.target:#x}"
