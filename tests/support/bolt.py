"""Convert the perf2bolt fixtures in this process."""

import re

from profref.bolt import pipeline
from profref.cli.perf2bolt_flags import parse_options
from profref.diagnostics import Diagnostics
from profref.dialect import for_llvm
from profref.fast import bolt as fast
from profref.formats.trace import Recording, open_trace
from support import INPUTS

FIXTURES = INPUTS / "bolt"


def with_addresses(records, binary):
    """Replace each `<label>`, as the lit tests do with sed."""
    script = (FIXTURES / binary).with_suffix(".sed").read_text()
    for label, address in re.findall(r"s\|(<.*>)\|(\w+)\|g", script):
        records = records.replace(label, address)
    return records


def convert(binary, path, *flags, version=22, diagnostics=None):
    options = parse_options(flags, for_llvm(version))
    return fast.convert(FIXTURES / binary, FIXTURES / path, options, diagnostics or Diagnostics())


def events_of(name):
    return list(open_trace(FIXTURES / name, Diagnostics(), need_branches=False))


def convert_events(binary, events, *flags, diagnostics=None):
    diagnostics = diagnostics or Diagnostics()
    options = parse_options(flags, for_llvm(22))
    program = pipeline.open_program(FIXTURES / binary, options, diagnostics)
    aggregate = pipeline.count(Recording.of(events), program, options).into(diagnostics)
    return pipeline.attribute(aggregate, program, options, diagnostics.account).into(diagnostics)
