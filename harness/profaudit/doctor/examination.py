"""One conversion of the trace by the reference, under observation."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

from profaudit.check.audit import reference_for
from profaudit.check.case import Case
from profaudit.check.reference import Reference
from profaudit.doctor.code import Code
from profaudit.doctor.tap import Tap
from profaudit.explain.effect import Events
from profaudit.tools import ToolKind
from profref.addrspace import Placer
from profref.addrspace.mappings import build_ids_agree
from profref.diagnostics import Diagnostics, InputError
from profref.formats.trace import Trace, open_trace
from profref.image.elf import Elf
from profref.model.fdata import Fdata
from profref.model.profile import Profile
from profref.model.trace import Event, Mmap

if TYPE_CHECKING:
    from profaudit.check.perf2bolt import Perf2boltReference
    from profaudit.check.profgen import ProfgenReference

Mend = Callable[[Events], Events]
"""Makes the events what they would be without a fault that has been found."""


@dataclass
class Examination:
    reference: Reference
    code: Code
    tap: Tap
    refusal: InputError | None = None
    """Why the reference gave up once it had read the trace."""

    @property
    def wants_branches(self) -> bool:
        if self.reference.kind is ToolKind.PROFGEN:
            return True
        return not cast("Perf2boltReference", self.reference).options.basic

    @property
    def is_empty(self) -> bool:
        if self.refusal:
            return True
        product = self.reference.compute(self.reference.product)
        if isinstance(product, Profile):
            return not any(function.total for function in product.functions.values())
        return not (
            product.total if isinstance(product, Fdata) else self.reference.samples().weight
        )

    @cached_property
    def heat(self) -> dict[int, float]:
        """By ELF address, the share of the binary's branch records that start there."""
        counts: Counter[int] = Counter()
        for (source, _, bias), weight in self.records.items():
            if self.code.holds(source - bias):
                counts[source - bias] += weight
        total = counts.total()
        return {address: count / total for address, count in counts.items()}

    @cached_property
    def records(self) -> Counter[tuple[int, int, int]]:
        """The source, target and bias of the placed specimens' branches."""
        counts: Counter[tuple[int, int, int]] = Counter()
        for sample, bias, _ in self.tap.specimens:
            if bias is not None:
                for source, target, _ in sample.branches:
                    counts[source, target, bias] += sample.weight
        return counts


def examine(
    case: Case,
    kind: ToolKind,
    llvm_version: int,
    code: Code,
    mend: Mend = iter,
    *,
    hide_others: bool = False,
) -> Examination:
    """Raises only if the binary cannot be opened, or the trace cannot be read."""
    reference, reader = reference_for(case, kind, llvm_version), Diagnostics()
    placer = _twin_placer(reference, code.elf)
    events = mend(_read(reference.case, reader))
    if kind is ToolKind.PERF2BOLT and cast("Perf2boltReference", reference).options.ignore_build_id:
        events = without_other_build_ids(events, code.elf)
    tap = Tap(events, reference.diagnostics.account, placer, hide_others=hide_others)
    examination, reference.events = Examination(reference, code, tap), tap
    try:
        reference.compute(reference.product)
    except InputError as error:
        if not tap.finished or error.path != str(case.trace):
            raise
        examination.refusal = error
    if tap.held_back and not hide_others:
        return examine(case, kind, llvm_version, code, mend, hide_others=True)
    reference.events = None
    reference.diagnostics.warnings += reader.warnings
    reference.diagnostics.account.tallies.update(reader.account.tallies)
    reference.diagnostics.account.dropped.update(reader.account.dropped)
    return examination


def without_other_build_ids(events: Events, elf: Elf) -> Iterator[Event]:
    for event in events:
        is_other = isinstance(event, Mmap) and build_ids_agree(event, elf.layout) is False
        yield replace(event, build_id=None) if isinstance(event, Mmap) and is_other else event


def _read(case: Case, diagnostics: Diagnostics) -> Iterator[Event]:
    """A recording with records but no samples is a patient. A file with neither is no trace."""
    is_recording = False
    try:
        for event in open_trace(case.trace, diagnostics, salvage=case.salvage, need_branches=False):
            is_recording = True
            yield event
    except InputError as error:
        if not (is_recording and error.cause == "holds no samples"):
            raise


def _twin_placer(reference: Reference, elf: Elf) -> Placer:
    rest = Trace.of((), Diagnostics(), reference.case.trace), elf.layout, Diagnostics()
    if reference.kind is ToolKind.PROFGEN:
        profgen = cast("ProfgenReference", reference).options
        return Placer(*rest, profgen.pid, profgen.kernel)
    from profref.bolt.offsets import given_bias

    bolt = cast("Perf2boltReference", reference)
    anchors = {s.name: s.address for n in ("_text", "_stext") for s in elf.symbol_table.named(n)}
    bias = given_bias(bolt.program, bolt.options, Diagnostics())
    return Placer(*rest, bolt.options.pid, bolt.program.is_kernel, anchors, bias)
