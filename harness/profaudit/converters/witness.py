"""Trace a difference back to a source line, to addresses, and to a sample that ran them."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, pairwise

from profaudit.compare.comparison import Comparison
from profaudit.compare.counters import entry_addresses
from profaudit.compare.table import Entry, Kind
from profaudit.converters.reference import Reference
from profaudit.results.check import Witness
from profref.addrspace import PlacedSample
from profref.diagnostics import Diagnostics, InputError, ProfrefError
from profref.formats.detect import TRACES, FileKind, detect
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, Range
from profref.model.trace import BranchRecord
from profref.profgen import discriminators

ADDRESSES_SHOWN = 8

Matcher = Callable[[int, int], bool]
SampledCode = Mapping[str, list[Range]]
"""The ranges that ran, by the function whose code they are in."""


def source_witness(
    reference: Reference, comparison: Comparison, image: Image, code: SampledCode
) -> Witness | None:
    """For a sample profile, or for counters."""
    entry = largest_difference(comparison)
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
            is_run = _run_over(*ends, image)
    else:
        addresses = _sampled_addresses(entry, image, code)
        is_run = _run_over(addresses[0], addresses[0], image) if addresses else _never
    sample = _first_sample(reference, is_branch, is_run) if addresses else ("", "")
    source = _source(image, addresses[0]) if addresses else ""
    return Witness(entry.innermost, source, tuple(addresses[:ADDRESSES_SHOWN]), *sample)


def code_witness(
    reference: Reference, entry: Entry, addresses: list[int], function: Container[int]
) -> Witness:
    """For an edge or a place of machine code, in `function`."""
    first, last = addresses[0], addresses[-1]

    def is_branch(source: int, target: int) -> bool:
        return {first, last} <= {source, target}

    def is_fall_through(start: int, end: int) -> bool:
        return start <= first < last <= end and start in function and end in function

    sample = _first_sample(reference, is_branch, is_fall_through)
    return Witness(entry.function, code_source(reference, first), tuple(addresses), *sample)


def code_source(reference: Reference, address: int) -> str:
    try:
        return _source(reference.code_image, address)
    except ProfrefError:  # The converter needs no debug info, so it may be in any state.
        return ""


def source_of(entry: Entry, image: Image, code: SampledCode) -> str:
    """The `file:line` of an entry of a sample profile, or of counters."""
    if entry.kind in (Kind.RANGE, Kind.BRANCH):
        addresses = [address for address in entry_addresses(entry) if address != EXTERNAL]
    else:
        addresses = _sampled_addresses(entry, image, code)
    return _source(image, addresses[0]) if addresses else ""


def largest_difference(comparison: Comparison) -> Entry | None:
    named = (function for function in comparison.functions if function.function)
    entry = next(named, comparison.functions[0]).differences[0].entry
    return entry if entry.function or entry.kind in (Kind.RANGE, Kind.BRANCH) else None


def _source(image: Image, address: int) -> str:
    found = image.source_at(address)
    return f"{found[0]}:{found[1]}" if found else ""


def _sampled_addresses(entry: Entry, image: Image, code: SampledCode) -> list[int]:
    """The sampled code that an entry of a profile counts, in its own function if any is."""

    def among(spans: Iterable[Range]) -> list[int]:
        found = {
            address
            for span in spans
            for address, function, place in _counted_places(image, span)
            if function == entry.innermost and entry.place in ("", place)
        }
        return sorted(found)

    own = among(code.get(entry.function, ()))
    return own or among(chain.from_iterable(code.values()))


def _counted_places(image: Image, span: Range) -> Iterator[tuple[int, str, str]]:
    if image.probes:
        for probe in image.probes.in_range(*span):
            suffix = f".{probe.discriminator}" if probe.discriminator else ""
            yield probe.address, probe.node.name, f"{probe.index}{suffix}"
        return
    for instruction in image.code.between(*span):
        for function, raw in image.frames_at(instruction.address)[-1:]:
            location = discriminators.decode(raw, image.flow_sensitive, image.probe_marks).location
            yield instruction.address, function, str(location)


def _never(_start: int, _end: int) -> bool:
    return False


def _branch_between(source: int, target: int) -> Matcher:
    return lambda start, end: source in (start, EXTERNAL) and end == target


def _run_over(first: int, last: int, image: Image) -> Matcher:
    """A range of the counters may be part of a run, where inlining cuts that in pieces."""
    part = image.functions.range_at(first)
    low, high = (part.start, max(part.end, last + 1)) if part else (first, last + 1)
    return lambda start, end: low <= start <= first and last <= end < high


def _first_sample(reference: Reference, is_branch: Matcher, is_run: Matcher) -> tuple[str, str]:
    """Where the first sample with such a branch or run is, and its records that show it."""
    for part, (sample, bias) in ((p, each) for p in reference.parts for each in _placed(p)):
        records = sample.branches
        ends = [((r.source - bias) % 2**64, (r.target - bias) % 2**64) for r in records]
        shown = [records[i : i + 1] for i, branch in enumerate(ends) if is_branch(*branch)]
        shown += [
            records[i : i + 2]
            for i, (newer, older) in enumerate(pairwise(ends))
            if is_run(older[1], newer[0])
        ]
        if shown:
            return _place_text(part, sample.place), " ".join(map(_record_text, shown[0]))
    return "", ""


def _placed(reference: Reference) -> Iterator[PlacedSample]:
    if detect(reference.case.trace) in TRACES:
        with suppress(InputError):  # A kernel with no mmap record is refused only at the end.
            yield from reference.placer(reference.open_trace(), Diagnostics()).samples()


def _place_text(reference: Reference, place: int) -> str:
    trace = reference.case.trace
    return f"{trace} at byte {place}" if detect(trace) is FileKind.PERF_DATA else f"{trace}:{place}"


def _record_text(record: BranchRecord) -> str:
    return f"{record.source:#x}/{record.target:#x}"
