"""From branch records to the runs between them."""

from types import SimpleNamespace

import pytest

from profref.bolt.counting import BranchCounter
from profref.bolt.imputation import doubtful_starts, impute_runs
from profref.bolt.options import Options
from profref.bolt.program.binary import Program
from profref.bolt.repeats import can_run
from profref.diagnostics import Diagnostics
from profref.image.elf import Elf
from profref.model.fdata import OUTSIDE, Aggregate, Run, Taken
from profref.model.layout import Layout, Segment
from profref.model.trace import BranchRecord, Sample
from support.bolt import FIXTURES


def test_an_imputed_length_is_rounded_down():
    runs = {Run(1, 100, 101): Taken(1), Run(1, 100, 102): Taken(2), Run(1, 100): Taken(10)}
    imputed = impute_runs(Aggregate(runs), Program(Elf(FIXTURES / "blocks")))
    assert imputed.runs == {Run(1, 100, 101): Taken(11), Run(1, 100, 102): Taken(2)}


def test_a_long_stretch_of_plain_code_can_run():
    program = Program(Elf(FIXTURES / "blocks"))
    program.elf = SimpleNamespace(read=lambda _, size: b"\x90" * size)
    assert can_run(program, 0x1000, 0x2000)
    assert not can_run(program, 0x1000, 0x1000 + 2**30)


def counted(*records, bias=0, **options):
    layout = Layout(("prog",), (Segment(0x1000, 0, 0x100, 0x100, True),), relocatable=False)
    sample = Sample(tuple(BranchRecord(*record) for record in records))
    counter = BranchCounter(layout, Diagnostics(), **options)
    counter.add(sample, bias)
    return counter.finish().aggregate.runs


def test_an_offset_may_carry_an_address_past_the_top():
    assert counted((2**64 - 8, 2**64 - 4), bias=-0x1010) == {Run(0x1008, 0x100C): Taken(1)}


def test_sources_in_libraries_are_told_apart_only_on_request():
    records = (0x7F00, 0x1000), (0x1008, 0x1004)
    inside = {Run(0x1008, 0x1004, 0): Taken(1)}
    assert counted(*records) == {Run(0, 0x1000): Taken(1), **inside}
    assert counted(*records, keep_outside_sources=True) == {Run(0x7F00, 0x1000): Taken(1), **inside}


def test_the_switches_that_are_on_by_default_are_perf2bolts():
    on = {name for name in Options.__slots__ if getattr(Options(), name) is True}
    assert on == {"ignore_interrupt_lbr", "parse_mem_profile", "filter_mem_profile", "strict"}


@pytest.mark.parametrize(
    ("source", "ends", "is_doubtful"),
    [
        (0x10, [0x24, 0x28], False),
        (0x10, [0x24, OUTSIDE], True),
        (OUTSIDE, [0x24], False),
        (OUTSIDE, [0x24, 0x28], True),
    ],
)
def test_a_guess_is_doubtful_if_addresses_outside_bear_on_it(source, ends, is_doubtful):
    runs = {Run(source, 0x20, end): Taken(1) for end in [*ends, None]}
    assert list(doubtful_starts(Aggregate(runs=runs))) == [0x20] * is_doubtful
