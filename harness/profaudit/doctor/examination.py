"""What a finished conversion has kept of its recording, ready to be held against the binary."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import filterfalse
from operator import attrgetter, itemgetter
from typing import NamedTuple

from profaudit.converters.reference import Reference
from profaudit.doctor.code import Code
from profaudit.doctor.hardware import has_false_repeat
from profaudit.doctor.origins import Origins
from profref.addrspace import mappings
from profref.diagnostics import Diagnostics, InputError
from profref.formats.trace import Trace
from profref.model.excerpt import Excerpt
from profref.model.trace import Mmap, Sample

_SOURCE, _TARGET, _ENDS = itemgetter(0), itemgetter(1), itemgetter(0, 1)
"""Of a branch record."""

OTHER_BUILD = "other-build"
INCONSISTENT_MMAP = "inconsistent-mmap"


class Specimen(NamedTuple):
    """A sample, with the weight of all those that it stands for."""

    sample: Sample
    bias: int | None
    """None if the reference does not take it for the binary's."""
    mapping: Mmap | None
    """The one that it was taken in."""
    after: int
    """How many records came before it."""

    @property
    def path(self) -> str | None:
        return self.mapping.path if self.mapping else None


class SetAside(NamedTuple):
    """A mapping at which the reference might have stopped. Its samples were left out instead."""

    mapping: Mmap
    reason: str
    text: str = ""


class Examination:
    """`refusal` says why the reference gave up, once it had read the trace."""

    def __init__(
        self,
        reference: Reference,
        code: Code,
        refusal: InputError | None = None,
        set_aside: Sequence[SetAside] = (),
    ) -> None:
        self.reference, self.code = reference, code
        self.refusal, self.set_aside = refusal, set_aside
        self.diagnostics = reference.diagnostics
        self.account = self.diagnostics.account
        self.is_recording = self.diagnostics.excerpt is not None
        """Counters and pre-aggregated input are not: they have branches, but no samples."""
        self.excerpt = self.diagnostics.excerpt or Excerpt()
        self.placer = reference.placer(Trace.of((), Diagnostics()), Diagnostics())
        """One that has seen no event: it tells the flags' choice of process, kernel and bias."""

    def warning(self, code: str) -> str:
        notice = self.diagnostics.first(code)
        return notice.text if notice else ""

    @cached_property
    def is_empty(self) -> bool:
        return bool(self.refusal) or self.reference.is_empty

    @cached_property
    def has_branches(self) -> bool:
        return any(each.sample.branches for each in self.specimens)

    @cached_property
    def mappings(self) -> list[Mmap]:
        """Those of code, of any file."""
        return [e for e in self.excerpt.records if isinstance(e, Mmap) and e.executable]

    @cached_property
    def own_mappings(self) -> list[Mmap]:
        return [each for each in self.mappings if mappings.is_of(each, self.placer.layout)]

    @cached_property
    def specimens(self) -> list[Specimen]:
        excerpt, origins, applied, found = self.excerpt, Origins(), 0, []
        kept = (*excerpt.placed.specimens(), *excerpt.unplaced.specimens())
        mapped_after = self._mapped_after()
        for sample, bias, after in sorted(kept, key=attrgetter("after")):
            for record in excerpt.records[applied:after]:
                origins.apply(record)
            applied, mapping = after, origins.mapping_of(sample)
            # It was held back at the preferred address, and turned out to be another file's.
            was_taken_back = after <= mapped_after and mapping is not None
            found.append(Specimen(sample, None if was_taken_back else bias, mapping, after))
        return found

    def _mapped_after(self) -> int:
        """How many records come before the binary's first mapping. Negative if there is none."""
        if self.excerpt.mapped and self.own_mappings:
            return self.excerpt.records.index(self.own_mappings[0])
        return -1

    @cached_property
    def branches(self) -> Counter[tuple[int, int]]:
        """The weights of the placed branches, by the ELF addresses of source and target."""
        if not self.is_recording:
            return self.reference.branch_counts()
        return self._weigh(lambda sample, _: map(_ENDS, sample.branches))

    @cached_property
    def runs(self) -> Counter[tuple[int, int]]:
        """Likewise of the ranges inside the binary. A false repeat is left out."""

        def runs_of(sample: Sample, bias: int) -> Iterable[tuple[int, int]]:
            records = sample.branches[has_false_repeat(sample, bias, self.code) :]
            return zip(map(_TARGET, records[1:]), map(_SOURCE, records), strict=False)

        counts = self._weigh(runs_of)
        held = set(filter(self.code.holds, set().union(*counts)))
        for run in list(filterfalse(held.issuperset, counts)):
            del counts[run]
        return counts

    def _weigh(
        self, pairs_of: Callable[[Sample, int], Iterable[tuple[int, int]]]
    ) -> Counter[tuple[int, int]]:
        """Pairs of the placed samples' addresses. Most repeat, so they are rebased last."""
        alike: defaultdict[tuple[int, int], Counter[tuple[int, int]]] = defaultdict(Counter)
        for sample, bias, _, _ in self.specimens:
            if bias is not None:
                alike[bias, sample.weight].update(pairs_of(sample, bias))
        counts: Counter[tuple[int, int]] = Counter()
        for (bias, weight), pairs in alike.items():
            counts.update({(a - bias, b - bias): n * weight for (a, b), n in pairs.items()})
        return counts

    @cached_property
    def heat(self) -> dict[int, float]:
        """By ELF address, the share of the binary's branch records that start there."""
        counts: Counter[int] = Counter()
        for (source, _), weight in self.branches.items():
            if self.code.holds(source):
                counts[source] += weight
        total = counts.total()
        return {address: count / total for address, count in counts.items()}
