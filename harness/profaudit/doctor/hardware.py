"""What a CPU adds to the branches of a program: how to tell it, and how to take it out."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from itertools import groupby

from profaudit.doctor.code import Code
from profaudit.text import counted
from profref.addrspace import PlacedSample
from profref.diagnostics import Diagnostics, Drop
from profref.model.layout import KERNEL_SPACE
from profref.model.trace import BranchRecord, Sample


class Artefact(StrEnum):
    PADDING = "padding"
    """Records and frames of zeros, where the CPU had fewer than its buffer holds."""
    INTERRUPTS = "interrupts"
    """Records of entering and leaving the kernel. An end that the user may not see is 0."""
    REPEATS = "repeats"
    """A second copy of the newest record."""
    SKID = "skid"
    """A call stack from some branches after the newest record."""


def is_padding(record: BranchRecord) -> bool:
    return not (record.source or record.target)


def is_interrupt(record: BranchRecord, bias: int, code: Code) -> bool:
    source, target = record.source, record.target
    if not (source and target):
        return not is_padding(record)
    if code.elf.layout.is_kernel:
        return min(source, target) < KERNEL_SPACE or code.is_interrupt(source - bias, target - bias)
    return max(source, target) >= KERNEL_SPACE


def has_false_repeat(sample: Sample, bias: int, code: Code) -> bool:
    """A tight loop repeats a record rightly. Of a branch outside the binary there is no telling."""
    if len(sample.branches) < 2 or sample.branches[0][:2] != sample.branches[1][:2]:
        return False
    end, start = (address - bias for address in sample.branches[0][:2])
    return (code.holds(start) or code.holds(end)) and not code.can_run(start, end)


def has_skidded(sample: Sample, bias: int, code: Code) -> bool:
    """Whether the stack was taken in another function than the newest record leads to.

    llvm-profgen gives the records that stack's callers all the same.
    """
    own = (r for r in sample.branches if not (is_padding(r) or is_interrupt(r, bias, code)))
    if not sample.stack or (newest := next(own, None)) is None:
        return False
    if sample.stack[0] >= KERNEL_SPACE and not code.elf.layout.is_kernel:
        return False
    start, end = newest.target - bias, sample.stack[0] - bias
    return code.function_at(start) != code.function_at(end) and not code.can_run(start, end)


def without(
    artefacts: Collection[Artefact],
    placed: Iterable[PlacedSample],
    code: Code,
    diagnostics: Diagnostics,
) -> Iterator[PlacedSample]:
    """A sample that loses all of its records is dropped."""
    chosen = [each for each in Artefact if each in artefacts]
    changed: Counter[Artefact] = Counter()
    for sample, bias in placed:
        parts = [sample]
        for artefact in chosen:
            before = parts
            parts = [new for old in before for new in _without(artefact, old, bias, code)]
            changed[artefact] += sample.weight * (parts != before)
        if sample.branches and not any(part.branches for part in parts):
            diagnostics.account.dropped[Drop.NO_BRANCHES] += sample.weight
        else:
            yield from ((part, bias) for part in parts)
    for artefact, count in (+changed).items():
        diagnostics.warn(f"without-{artefact}", f"{counted(count, 'sample')} had {artefact}")


def _without(artefact: Artefact, sample: Sample, bias: int, code: Code) -> list[Sample]:
    records = sample.branches
    match artefact:
        case Artefact.PADDING:
            records = tuple(record for record in records if not is_padding(record))
            sample = sample._replace(stack=sample.stack[:1] + tuple(filter(None, sample.stack[1:])))
        case Artefact.INTERRUPTS if code.elf.layout.is_kernel:
            return _split_at_interrupts(sample, bias, code)
        case Artefact.INTERRUPTS:  # The program goes on where it was stopped.
            records = tuple(r for r in records if not is_interrupt(r, bias, code))
        case Artefact.REPEATS if has_false_repeat(sample, bias, code):
            records = records[1:]
        case Artefact.SKID if has_skidded(sample, bias, code):
            records = ()
    return [sample._replace(branches=records)]


def _split_at_interrupts(sample: Sample, bias: int, code: Code) -> list[Sample]:
    """In a kernel the handler is part of the binary, so the records on either side are no
    neighbours. A call stack belongs to the newest records alone."""
    groups = groupby(sample.branches, lambda record: is_interrupt(record, bias, code))
    parts = [tuple(records) for is_one, records in groups if not is_one]
    if sample.stack:
        is_stacks = parts and parts[0][0] is sample.branches[0]
        parts = parts[:1] if is_stacks else []
    return [sample._replace(branches=records) for records in parts or [()]]
