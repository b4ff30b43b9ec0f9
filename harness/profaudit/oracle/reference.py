"""Every relation, on what the reference makes of a trace."""

from dataclasses import replace
from pathlib import Path

from profaudit.converters.profgen import COUNTER_FLAGS
from profaudit.oracle.counters import judge_counters
from profaudit.oracle.edges import judge_fdata
from profaudit.oracle.entries import judge_entry_counts
from profaudit.oracle.relation import Relation
from profaudit.truth.truthfile import Truth
from profref.bolt.options import Options as BoltOptions
from profref.cli.profgen_flags import parse_options
from profref.diagnostics import Diagnostics
from profref.fast import bolt as fast
from profref.formats.trace import Recording
from profref.image.binary import Image
from profref.profgen import pipeline as profgen


def judge_reference_profgen(truth: Truth, image: Image, trace: Path) -> list[Relation]:
    """Its counters, with contexts if the trace has stacks, and its flat profile's entry counts."""
    options, diagnostics = parse_options(COUNTER_FLAGS), Diagnostics()
    counters = profgen.count(Recording(trace), image, options).into(diagnostics)
    relations = judge_counters(truth, image, counters)
    if counters.context_sensitive:
        options = replace(options, ignore_stack_samples=True)
        counters = profgen.count(Recording(trace), image, options).into(diagnostics)
    profile = profgen.symbolize(counters, image, options).into(diagnostics)
    profile = profgen.finish(profile, counters, image, options).into(diagnostics)
    return [*relations, judge_entry_counts(truth, image, profile)]


def judge_reference_perf2bolt(truth: Truth, image: Image, trace: Path) -> list[Relation]:
    conversion = fast.convert(image.elf.path, trace, BoltOptions(), Diagnostics())
    return judge_fdata(truth, image, conversion.fdata)
