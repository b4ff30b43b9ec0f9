"""llvm-profgen's bugs in decoding instructions and in its counters."""

from collections.abc import Iterator
from dataclasses import replace

from profaudit.converters.profgen import ProfgenAlteration, ProfgenReference
from profaudit.ledger.effect import Effect, Study
from profref.addrspace.mappings import implied_bias, shows_start
from profref.diagnostics import Diagnostics
from profref.formats.detect import FileKind
from profref.image.arch import Instruction, Kind
from profref.image.arch.aarch64 import AArch64
from profref.image.binary import Image, Reading
from profref.image.elf import Machine
from profref.model.counters import CounterContext, CounterProfile, Counters, Range
from profref.model.layout import page_start
from profref.profgen import pipeline
from profref.profgen.counting import SampleCounter
from profref.profgen.functions import sampled_functions


def zero_means_unset(study: Study[ProfgenReference]) -> Effect | None:
    """The first loadable address is that of the first segment that is not in page 0."""
    options = study.reference.options
    if not (options.use_offset and options.use_first_loadable_segment_as_base):
        return None
    pages = (page_start(segment.address) for segment in study.layout.segments)
    error = next(filter(None, pages), 0) - study.layout.first_loadable_address
    reads, writes = study.kind is FileKind.COUNTERS, options.skip_symbolization
    if not error or reads == writes:
        return None
    return Effect(
        f"the first segment is at 0, and offsets are counted from {error:#x}",
        ProfgenAlteration(
            counters=lambda counters, _: _shifted(counters, error if reads else -error)
        ),
    )


def _shifted(profile: CounterProfile, distance: int) -> CounterProfile:
    def moved(addresses: tuple[int, ...]) -> tuple[int, ...]:
        return tuple((address + distance) % 2**64 for address in addresses)

    contexts: dict[CounterContext, Counters] = {}
    for context, counters in profile.contexts.items():
        sites = tuple(site for site in context if isinstance(site, int))
        shifted = contexts[moved(sites) or context] = Counters()
        for ours, theirs in (
            (counters.ranges, shifted.ranges),
            (counters.branches, shifted.branches),
        ):
            for pair, count in ours.items():
                first, last = moved(pair)
                theirs[first, last] = count
    return replace(profile, contexts=contexts)


def range_at_base(study: Study[ProfgenReference]) -> Effect | None:
    """Offset 0 stands for the unknown end of the newest range, and is taken for an instruction."""
    reference, base = study.reference, study.layout.base
    if not reference.counters or reference.counters.context_sensitive:
        return None
    if not any(target == base for _, target in reference.counters.contexts[()].branches):
        return None
    if study.kind is FileKind.COUNTERS:
        return None

    def with_range(_right: CounterProfile, prediction: ProfgenReference) -> CounterProfile:
        rest = prediction.image, prediction.options, Diagnostics()
        counter = SampleCounter(*rest)
        for sample, bias in pipeline.place(prediction.open_trace(), *rest):
            counter.add(sample, bias)
        counters = counter.finish()
        for (_, target), count in counter.flat.newest.items():
            if target == base:
                counters.contexts[()].ranges[base, base] += count
        return counters

    return Effect(
        f"branches go to the base address {base:#x}", ProfgenAlteration(counters=with_range)
    )


def run_time_offsets(study: Study[ProfgenReference]) -> Effect | None:
    """Counters that are not relative to the code's base get its run-time address added."""
    options = study.reference.options
    from_code = options.use_offset and not options.use_first_loadable_segment_as_base
    if from_code or not options.skip_symbolization or options.kernel:
        return None
    first = study.layout.code_segments[0]
    biases = [implied_bias(m, first) for m in study.mappings if shows_start(m, first)]
    if not biases or not biases[-1]:
        return None
    return Effect(
        f"the binary ran {biases[-1]:#x} above its preferred address",
        ProfgenAlteration(counters=lambda counters, _: _shifted(counters, biases[-1])),
    )


def armv8_only(study: Study[ProfgenReference]) -> Effect | None:
    """An instruction of any extension to Armv8.0 is no instruction at all."""
    image, counters = study.reference.image, study.reference.counters
    if image.elf.machine is not Machine.AARCH64 or counters is None:
        return None
    full = AArch64()
    for first, last in sorted(_sampled_code(counters, image)):
        for instruction in image.code.between(first, last):
            word = image.elf.read(instruction.address, instruction.size)
            if full.needs_extension(word):
                name = full.text(word, instruction.address).split()[0]
                trigger = f"a sampled function has `{name}` at {instruction.address:#x}"
                return Effect(trigger, ProfgenAlteration(image=_restricted))
    return None


def _sampled_code(counters: CounterProfile, image: Image) -> set[Range]:
    """Counters also cover code that is in no function: a static glibc has no debug info."""
    code = {(start, end - 1) for f in sampled_functions(counters, image) for start, end in f.ranges}
    for each in counters.contexts.values():
        code.update(each.ranges)
        code.update((end, end) for branch in each.branches for end in branch)
    return code


class _Armv8(AArch64):
    def decode(self, data: bytes, address: int) -> Iterator[Instruction]:
        for each in super().decode(data, address):
            word = data[each.address - address : each.end - address]
            known = each.kind is not Kind.INVALID and not self.needs_extension(word)
            yield each if known else Instruction(each.address, each.size, Kind.INVALID)


def _restricted(reading: Reading) -> Reading:
    return replace(reading, decoder=_Armv8())
