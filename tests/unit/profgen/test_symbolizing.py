"""From counters to lines and probes. Expectations follow each rule's statement."""

from collections import Counter
from functools import cache
from itertools import product
from types import SimpleNamespace

import pytest

from profref.diagnostics import Diagnostics, UnsupportedError
from profref.dialect import for_llvm
from profref.image.probes.marks import ProbeMarks
from profref.model.counters import CounterProfile, Counters
from profref.model.profile import Frame, FunctionProfile, Location
from profref.profgen import (
    discriminators,
    functions,
    pipeline,
    probes,
)
from profref.profgen.functions import entry_count
from profref.profgen.options import Options
from profref.profgen.source import Source
from support import INPUTS

# In `calls`: `_start` calls `run`, which calls `walk`, whose loop calls `even`.
EVEN, WALK, LOOP, BACK_EDGE = 0x201340, 0x2013B0, 0x2013E0, 0x2013FA
EVEN_RETURNS = 0x201353


@cache
def image(name="calls"):
    return pipeline.open_image(INPUTS / "profgen" / name, Options(), Diagnostics())


def test_zeros_fill_a_function_to_its_last_byte():
    counters = Counters(Counter({(EVEN + 1, EVEN + 4): 1}))
    assert functions.ranges_to_zero_fill(counters, image(), Options()) == [(EVEN, EVEN_RETURNS)]


@pytest.mark.parametrize(("name", "context"), [("calls", (1,)), ("calls-probe", (Frame("f"),))])
def test_contexts_of_the_wrong_kind_are_refused(name, context):
    counters = CounterProfile({context: Counters()}, context_sensitive=True)
    with pytest.raises(UnsupportedError, match="as this binary needs"):
        pipeline.symbolize(counters, image(name), Options())


@pytest.mark.parametrize("version", [16, 19, 22])
def test_the_dialect_says_whether_a_frame_keeps_its_suffix(version):
    dialect = for_llvm(version)
    name = pipeline.reading_for(Options(dialect=dialect)).line_name("f.llvm.7")
    assert name == ("f.llvm.7" if dialect.frames_keep_suffixes else "f")


def test_an_inline_chain_ends_at_a_call_that_has_no_probe():
    top = SimpleNamespace(parent=None, call_site=0)
    lost = SimpleNamespace(parent=top, call_site=0)
    leaf = SimpleNamespace(parent=lost, call_site=1)
    assert probes.inline_chain(leaf) == [lost, leaf]


def test_a_range_is_cut_on_both_sides_of_code_with_no_debug_info():
    stacks = [(Frame("f"),), (Frame("f"),), (), (), (Frame("f"),)]
    code = SimpleNamespace(between=lambda *_: [SimpleNamespace(address=at) for at in range(5)])
    fake = SimpleNamespace(code=code, frames_at=stacks.__getitem__)
    assert Source(fake).split_at_inlining((0, 4)) == [(0, 1), (2, 2), (3, 3), (4, 4)]


def packed(*fields):
    """As clang writes them, lowest bit first."""
    text = ""
    for value in fields:
        bits = f"{value:012b}"[::-1]
        text += "1" if value == 0 else f"0{bits[:5]}" + ("0" if value < 32 else f"1{bits[5:]}")
    return int(text[::-1], 2)


def test_every_bit_of_a_line_discriminator():
    values = [0, *(1 << bit for bit in range(12)), 31, 33, 4095]
    for base, factor, copy in product(values, values, (1, 31)):
        raw = Location(3, packed(base, factor, copy))
        assert discriminators.decode(raw, False) == (Location(3, base), factor or 1)


def test_every_bit_of_a_probe_discriminator():
    for index, rest in product([*(1 << bit for bit in range(16)), 0xFFFF], (0, 0x1FF, 0xDFF)):
        value = int(f"{rest:013b}{index:016b}111", 2)
        assert ProbeMarks.INDEX_AND_BASE.index(value) == index
        assert discriminators.decode(Location(3, value), False) == (Location(3, index), 1)
    for index, base, rest in product((1, 0x1000, 0x1FFF), range(8), (0, 0x1FF)):
        value = int(f"1{rest:09b}{base:03b}{index:013b}111", 2)
        assert ProbeMarks.INDEX_AND_BASE.index(value) == index
        assert discriminators.decode(Location(3, value), False) == (Location(3, base), 1)


@pytest.mark.parametrize(
    ("body", "site", "total", "count"),
    [
        ({2: 5, 3: 9}, None, 9, 5),
        ({2: 5}, 3, 9, 5),
        ({2: 5}, 2, 9, 30),
        ({2: 5}, 1, 9, 30),
        ({}, 1, 9, 30),
        ({2: 0}, None, 9, 1),
        ({}, None, 9, 1),
        ({}, None, 0, 0),
    ],
)
def test_without_a_head_the_first_location_gives_the_entry_count(body, site, total, count):
    function = FunctionProfile("f", total, body={Location(line): n for line, n in body.items()})
    if site:
        function.inlinee(Location(site), "g").head = 10
        function.inlinee(Location(site), "h").head = 20
    assert entry_count(function) == count
