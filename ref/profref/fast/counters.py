"""The rules that count one sample at a time, with memos. A recording repeats the same records."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from profref.diagnostics import Diagnostics
from profref.fast.remember import remembered
from profref.fast.symbolizing import Source, SourceContexts
from profref.fast.unwinding import Unwinder
from profref.formats.memo import BulkMemo
from profref.image.binary import Image
from profref.model.counters import Branch, Range
from profref.model.trace import BranchRecord
from profref.profgen import counting, samples
from profref.profgen.options import Options

_MOST_LOADS = 256
_MOST_RECORDS = 1 << 20
_MOST_STACKS = 1 << 16


@dataclass
class FlatCounter(counting.FlatCounter):
    batch_ranges: dict[Range, int] = field(default_factory=dict)
    batch_branches: dict[Branch, int] = field(default_factory=dict)
    """Those of the samples that were counted in batches."""

    def all_ranges(self) -> dict[Range, int]:
        return _sum(self.batch_ranges, super().all_ranges())

    def all_branches(self) -> dict[Branch, int]:
        return _sum(self.batch_branches, super().all_branches())

    def add(self, branches: list[Branch], weight: int) -> None:
        if weight == 1:
            self.newest[branches[0]] += 1
            self.pairs.update(pairwise(branches))
        else:
            super().add(branches, weight)


def _sum(many: dict[Range, int], few: dict[Range, int]) -> dict[Range, int]:
    return many | {key: count + many.get(key, 0) for key, count in few.items()}


class SampleCounter(counting.SampleCounter):
    flat: FlatCounter

    address_of = remembered(counting.SampleCounter.address_of, _MOST_STACKS)
    callers_of = remembered(counting.SampleCounter.callers_of, _MOST_STACKS)
    call_before = remembered(counting.SampleCounter.call_before, _MOST_STACKS)
    distrusts = remembered(counting.SampleCounter.distrusts)

    def __init__(self, image: Image, options: Options, diagnostics: Diagnostics) -> None:
        super().__init__(image, options, diagnostics)
        self.flat = FlatCounter()
        self.unwinder = Unwinder(image)
        self.source_contexts = SourceContexts(Source(image), options)

    def branches_of(self, records: Sequence[BranchRecord], bias: int) -> list[Branch]:
        return list(filter(None, self._branches_at(bias).of(records)))

    @partial(remembered, most=_MOST_LOADS)
    def _branches_at(self, bias: int) -> BulkMemo[BranchRecord, Branch | None]:
        return BulkMemo(lambda record: samples.elf_branch(record, bias, self.image), _MOST_RECORDS)
