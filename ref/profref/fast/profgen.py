"""The stages of `profgen.pipeline` that have a quicker equal."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from profref.diagnostics import Staged, accounting
from profref.fast.counters import SampleCounter
from profref.fast.probes import ContextProfiler
from profref.fast.reading import BulkReading
from profref.fast.symbolizing import Source
from profref.formats.trace import Recording
from profref.image.binary import Image
from profref.model.counters import CounterProfile
from profref.model.trace import Mmap
from profref.profgen import pipeline
from profref.profgen.options import Options

if TYPE_CHECKING:
    from profref.fast.placing import BatchCounter

symbolize = partial(pipeline.symbolize, source=Source, profiler=ContextProfiler)


def count(
    recording: Recording,
    image: Image,
    options: Options,
    on_mmap: Callable[[Mmap], None] | None = None,
    *,
    keep_samples: bool = True,
) -> Staged[CounterProfile]:
    """Without `keep_samples`, the excerpt has only the other records."""

    def batches() -> "BatchCounter":
        from profref.fast.profgen_batches import FlatBatches

        return FlatBatches(counter)

    with accounting() as diagnostics:
        reading = BulkReading(recording, diagnostics, need_branches=True, takes_stacks=False)
        placer = pipeline.placer_for(reading.trace, image, options, diagnostics)
        if not keep_samples:
            placer.excerpt.keep_no_samples()
        counter = SampleCounter(image, options, diagnostics)
        with reading.count_with(placer, batches):
            for sample, bias in placer.samples(on_mmap):
                counter.add(sample, bias)
        return Staged(counter.finish(trace_has_stacks=reading.trace.has_stacks), diagnostics)
