"""The stages of `bolt.pipeline` that have a quicker equal."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from profref.bolt import counting, offsets, pipeline
from profref.bolt.options import Options
from profref.bolt.program.binary import Program
from profref.diagnostics import Account, Diagnostics, Staged, accounting
from profref.fast.overlap import count_while_studying
from profref.fast.reading import BulkReading
from profref.fast.referrers import ScannedProgram
from profref.fast.remember import remembered
from profref.formats.memo import BulkMemo
from profref.formats.source import is_stream
from profref.formats.trace import Recording
from profref.model.fdata import Aggregate
from profref.model.trace import BranchRecord

if TYPE_CHECKING:
    from profref.fast.placing import BatchCounter

WORTH_ARRAYS = 2000
"""Fewer runs are counted by the rule in less time than it takes to import NumPy."""
_MOST_LOADS = 256
_MOST_RECORDS = 1 << 20

open_program = partial(pipeline.open_program, kind=ScannedProgram)


def attribute(
    aggregate: Aggregate, program: Program, options: Options, samples: Account | None = None
) -> Staged[pipeline.Conversion]:
    if len(aggregate.runs) < WORTH_ARRAYS:
        return pipeline.attribute(aggregate, program, options, samples)

    from profref.fast.edges import count_edges
    from profref.fast.plain_functions import Analysis

    return pipeline.attribute(aggregate, program, options, samples, count_edges, Analysis)


class BranchCounter(counting.BranchCounter):
    def branches_of(self, records: Sequence[BranchRecord], bias: int) -> list[counting.Branch]:
        return list(filter(None, self._branches_at(bias).of(records)))

    @partial(remembered, most=_MOST_LOADS)
    def _branches_at(self, bias: int) -> BulkMemo[BranchRecord, counting.Branch | None]:
        return BulkMemo(lambda record: self.branch_of(record, bias), _MOST_RECORDS)


def convert(
    binary: Path,
    path: Path,
    options: Options,
    diagnostics: Diagnostics,
    others: Sequence[Path] = (),
) -> pipeline.Conversion:
    """Every stage in turn, with their accounts summed in `diagnostics`."""
    program = open_program(binary, options, diagnostics)
    aggregate = read_inputs([path, *others], program, options, diagnostics)
    return attribute(aggregate, program, options, diagnostics.account).into(diagnostics)


def read_inputs(
    paths: Sequence[Path], program: Program, options: Options, diagnostics: Diagnostics
) -> Aggregate:
    """Each is a recording of its own, with its own processes and `--max-samples`."""
    counted = (
        read_input(each, program, options, keep_samples=False).into(diagnostics) for each in paths
    )
    if len(paths) == 1:
        return next(counted)

    from profref.merge import merge_aggregates

    return merge_aggregates(counted)


def read_input(
    path: Path, program: Program, options: Options, *, keep_samples: bool = True
) -> Staged[Aggregate]:
    if options.preaggregated:
        return pipeline.read_input(path, program, options)
    stage = partial(
        count, Recording(path, options.salvage), program, options, keep_samples=keep_samples
    )
    if options.kallsyms and is_stream(options.kallsyms):  # It cannot be read a second time.
        return stage()
    return count_while_studying(path, stage, program)


def count(
    recording: Recording, program: Program, options: Options, *, keep_samples: bool = True
) -> Staged[Aggregate]:
    if options.basic or options.max_samples is not None:
        return pipeline.count(recording, program, options)
    biases: set[int] = set()

    def batches() -> "BatchCounter":
        from profref.fast.bolt_batches import BranchBatches

        # The first sample at each of a kernel's slides reports it.
        return BranchBatches(counter, biases if placer.kernel else None)

    with accounting() as diagnostics:
        reading = BulkReading(recording, diagnostics, need_branches=False, takes_stacks=True)
        placer = offsets.placer_for(reading.trace, program, options, diagnostics)
        if not keep_samples:
            placer.excerpt.keep_no_samples()
        counter = pipeline.branch_counter(program, options, diagnostics, BranchCounter)
        with reading.count_with(placer, batches):
            for sample, bias in offsets.placed(placer):
                biases.add(bias)
                counter.add(sample, bias)
        rest = recording.path, program, options, diagnostics
        return Staged(pipeline.aggregate_of(counter.finish(), *rest), diagnostics)
