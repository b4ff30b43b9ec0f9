"""The fast path may give up anywhere and be right, so equal counts do not show that it ran."""

import os
from functools import cache
from unittest.mock import patch

import pytest

from profref import limits, parallel
from profref.diagnostics import Diagnostics
from profref.formats.perfscript.syntax import LONGEST_BRANCH
from profref.formats.trace import Trace, open_trace
from profref.model.trace import Exit, Mmap
from profref.profgen import bulk, pipeline
from profref.profgen.counting import SampleCounter
from profref.profgen.options import Options
from support import INPUTS

BINARY = INPUTS / "profgen" / "calls"
SAMPLES = BINARY.with_suffix(".perfscript").read_text().splitlines(keepends=True)[1:]


@cache
def image():
    return pipeline.open_image(BINARY, Options(), Diagnostics())


def load(pid, start, path="/calls"):
    return Mmap(pid, start, 0x1000, 0, path)


class Bench:
    """A fast path, and a plain one that is given the lines that the fast one takes."""

    def __init__(self, folder, *events):
        self.path = folder / "trace"
        self.sides = []
        for diagnostics in Diagnostics(), Diagnostics():
            counter = SampleCounter(image(), Options(), diagnostics)
            counter.with_stacks = False
            placer = pipeline.placer_for(Trace.of([], diagnostics), image(), Options(), diagnostics)
            self.sides.append((counter, placer))
        self.fast = bulk.BulkCounter(*self.sides[0])
        self.apply(*events)

    def apply(self, *events):
        for _, placer in self.sides:
            for event in events:
                placer.apply(event)

    def skip(self, lines, before=777):
        self.path.write_text("#" * before + "".join(lines))
        with self.path.open("rb") as file:
            size, count = self.fast.take(file.fileno(), before)
        assert size == len("".join(lines[:count]))
        return count

    def take(self, lines, before=777):
        """How many lines the fast path takes."""
        count = self.skip(lines, before)
        (fast, _), (plain, placer) = self.sides
        if count:
            self.path.write_text("".join(lines[:count]))
            for sample in open_trace(self.path, plain.diagnostics):
                if (bias := placer.place(sample)) is not None:
                    plain.add(sample, bias)
        assert fast.flat == plain.flat
        ours, theirs = fast.diagnostics.account, plain.diagnostics.account
        assert (ours.read, ours.used) == (theirs.read, theirs.used)
        assert dict(ours.dropped) == dict(theirs.dropped)
        return count


@pytest.fixture
def small(monkeypatch):
    for name, size in {"SMALLEST_REST": 10, "BLOCK_SIZE": 1500, "STRETCH_SIZE": 4000}.items():
        monkeypatch.setattr(bulk, name, size)
    monkeypatch.setattr(parallel, "usable_cores", lambda: 1)


@pytest.mark.parametrize("before", [0, 777, 50_001])
@pytest.mark.parametrize("lines", [1, 2, 13, 60])
def test_every_stretch_of_a_plain_trace_is_taken_once(small, tmp_path, before, lines):
    assert Bench(tmp_path, load(1, 0x201000)).take((SAMPLES * 3)[:lines], before) == lines


@pytest.mark.parametrize("place", [0, 1, 20, 59])
def test_it_stops_within_a_block_of_a_line_that_is_not_plain(small, tmp_path, place):
    lines = (SAMPLES * 3)[:60]
    lines[place] = lines[place].replace("  0x", "\t0x")
    assert place - 4 <= Bench(tmp_path, load(1, 0x201000)).take(lines) <= place


def line(ip, *records):
    return f"{ip:16x}" + "".join(f"  {a:#x}/{b:#x}/P/-/-/0" for a, b in records) + "\n"


BACK, MOVED, THIRD = ((0x13FA + base, 0x13E0 + base) for base in (0x200000, 0x300000, 0x400000))
OUTSIDE, CONTESTED = (8, 16), (0x5013FA, 0x5013E0)


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        (line(8, OUTSIDE), True),
        (line(8, OUTSIDE, BACK, (8, BACK[1]), (BACK[0], 8)), True),
        (line(MOVED[1], MOVED, OUTSIDE, MOVED), True),
        (line(8, (0x2013E1, 0x2013E1), BACK), True),
        (line(BACK[1], MOVED), False),
        *((line(8, one, other), False) for one, other in ((BACK, MOVED), (THIRD, MOVED))),
        (line(8, (BACK[0], MOVED[1])), False),
        (line(8, CONTESTED), False),
        (line(CONTESTED[0], BACK), False),
        (line(8, BACK).lstrip(), False),
        (line(8, BACK).replace("/0\n", "/0 1040\n"), False),
        (line(8, BACK).replace("/P/", "/?!/"), False),
        (line(8, BACK).replace("/0x", "/0xg"), False),
        (line(8, BACK).replace("/0\n", "/" + "0" * LONGEST_BRANCH + "\n"), False),
        (line(8, BACK).replace("/0\n", "/0/" + "-" * LONGEST_BRANCH + "\n"), False),
    ],
)
def test_a_line_is_plain_if_its_addresses_are_of_one_load(small, tmp_path, text, is_plain):
    loads = [load(pid, 0x101000 + pid * 0x100000) for pid in (1, 2, 3)]
    bench = Bench(tmp_path, *loads, load(4, 0x501000), load(5, 0x501000, "/other"), Exit(5))
    assert bench.take([line(8, BACK), line(8, MOVED), line(8, THIRD)]) == 3
    assert bench.take([text, text]) == 2 * is_plain


def test_a_line_with_too_many_records_is_not_plain(small, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BRANCHES", 4)
    bench = Bench(tmp_path, load(1, 0x201000))
    assert [bench.take([line(8, *[BACK] * n)]) for n in (3, 4)] == [1, 0]


@pytest.mark.parametrize("start", [0x300000, 0x301000, 0x302000, 0x303000])
def test_what_a_word_means_is_forgotten_when_its_page_is_mapped(small, tmp_path, start):
    bench = Bench(tmp_path, load(1, 0x201000))
    assert bench.take([line(8, BACK), line(8, MOVED)]) == 2
    bench.apply(load(2, start))
    with patch.object(
        bench.sides[0][1], "sure_bias_at", wraps=bench.sides[0][1].sure_bias_at
    ) as at:
        assert bench.take([line(8, BACK), line(8, MOVED)]) == 2
    assert not at.called or start < 0x302000


def test_it_needs_a_flat_trace_and_a_known_load(small, tmp_path):
    bench = Bench(tmp_path)
    assert bench.take(SAMPLES) == 0
    bench.apply(load(1, 0x201000))
    for bench.sides[0][0].with_stacks in None, True:
        assert bench.take(SAMPLES) == 0


def test_the_sizes_are_megabytes_for_a_trace_and_one_for_a_block(tmp_path, monkeypatch):
    """A short trace is not worth NumPy's import, and one stretch is not worth a fork."""
    monkeypatch.setattr(parallel, "usable_cores", lambda: 1)
    bench, unit = Bench(tmp_path, load(1, 0x201000)), line(8, BACK)[:-1].ljust(999) + "\n"
    assert bench.skip([unit] * 3000, before=2_000_000) == 0
    with (
        patch.object(os, "pread", wraps=os.pread) as reads,
        patch.object(parallel, "forked_map", wraps=parallel.forked_map) as forks,
    ):
        assert bench.skip([unit] * 6000) == 6000
    ((first, end),) = forks.call_args.args[1]
    assert (1_000_000 < first < 3_000_000, end) == (True, 6_000_777)
    assert 500_000 < max(call.args[1] for call in reads.call_args_list) < 2_000_000


def test_many_distinct_branches_and_many_dropped_samples(small, tmp_path):
    code = [instruction.address for instruction in image().code.between(0x201340, 0x20149A)]
    lines = [line(8, (address, code[0]), (code[0], address)) for address in code]
    lines += [line(8, OUTSIDE)] * 300
    bench = Bench(tmp_path, load(1, 0x201000))
    assert bench.take(lines) == len(lines)
    bench = Bench(tmp_path, load(1, 0x201000))
    assert bench.take(lines[: len(code)] * 3) == 3 * len(code)


def test_a_stretch_ends_at_the_first_line_after_its_size(small, tmp_path):
    unit = line(8, BACK)[:-1].ljust(99) + "\n"
    with patch.object(parallel, "forked_map", wraps=parallel.forked_map) as forks:
        assert Bench(tmp_path, load(1, 0x201000)).skip([unit] * 100, before=1020) == 100
    # The first is an eighth of the others: 500 bytes, and so six lines.
    assert forks.call_args.args[1] == [(1620, 5720), (5720, 9720), (9720, 11020)]
