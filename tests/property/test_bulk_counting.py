"""The fast path equals the plain one: in counters, in the account, in warnings and in errors."""

from functools import cache
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profref import parallel
from profref.diagnostics import Diagnostics, InputError
from profref.formats import array_memo, source
from profref.formats.trace import open_trace
from profref.profgen import bulk, pipeline
from profref.profgen.options import Options
from support import INPUTS

ELSEWHERE = "0x7f0000001000/0x7f0000002000/P/-/-/0"
MMAP = "PERF_RECORD_MMAP2 {}/1: [{:#x}(0x1000) @ 0 00:00 0 0]: r-xp /{}"
EDITS = [
    lambda line: line.replace("  0x", f"  {ELSEWHERE}  0x", 3),
    lambda line: f"{line[:17]} {ELSEWHERE}",
    lambda line: line.replace("/P/", "/M/").replace("/0 ", "/17 "),
    lambda line: line.replace("/P/-/-/0", "", 1),
    lambda line: line.replace("/P/-/-/0", "/P/-/-/3/COND/-"),
    lambda line: line.replace("/P/-/-/0", "/P/-/-/x", 1),
    lambda line: line.replace("/P/-/-/0", "/P/-/-/" + "1" * 180, 1),
    lambda line: line.replace("/0x", "/0y", 1),
    lambda line: line.replace("  0x", "\t0x"),
    lambda line: line.replace("  0x", " 1040 0x", 1),
    lambda line: line.replace("/0 ", "/0\0 ", 1),
    lambda line: line.replace("/0 ", "/0\r ", 1),
    lambda line: line.replace("/0 ", "/0\u00a0", 1),
    lambda line: line.replace("/0 ", "/" + "0" * 300 + " ", 1),
    lambda line: line.lstrip(),
    lambda line: line[:17],
    lambda line: line[:-9],
    lambda line: line[:-12],
    lambda line: f"3\n{line}",
    lambda line: f"\t{line.split()[0]}\n{line[17:]}",
    lambda line: f"{line}\n",
    lambda line: f"{line}\n{MMAP.format(1000, 0x202000, 'calls')}",
    lambda line: f"{line}\n{MMAP.format(2, 0x301000, 'calls')}",
    lambda line: f"{line}\n{MMAP.format(2, 0x201000, 'other')}",
    lambda line: f"{line}\n{MMAP.format(3, 0x301000, 'other')}",
    lambda line: f"{line}\nPERF_RECORD_EXIT(2:2):(1:1)",
    lambda line: line.replace("0x201", "0x301", 1),
    lambda line: line.replace("0x201", "0x301", 2),
    lambda line: line.replace(" 201", " 301"),
]


@cache
def fixture():
    binary = INPUTS / "profgen" / "calls"
    mmap, *samples = binary.with_suffix(".perfscript").read_text().splitlines()
    return pipeline.open_image(binary, Options(), Diagnostics()), mmap, samples


def outcome(path, options, smallest_rest):
    diagnostics = Diagnostics()
    with (
        patch.multiple(bulk, SMALLEST_REST=smallest_rest, BLOCK_SIZE=1500, STRETCH_SIZE=4000),
        patch.object(array_memo, "SLOT_BITS", 4),
        patch.object(source, "BLOCK_SIZE", 512),
        patch.object(parallel, "usable_cores", lambda: 2),
    ):
        try:
            trace = open_trace(path, diagnostics, salvage=options.salvage)
            return pipeline.count(trace, fixture()[0], options).into(diagnostics), diagnostics
        except InputError as error:
            return str(error)


@settings(max_examples=100)
@given(
    st.dictionaries(st.integers(0, 29), st.sampled_from(EDITS), max_size=3),
    st.booleans(),
    st.builds(Options, salvage=st.booleans(), pid=st.sampled_from([None, None, None, 2])),
)
def test_the_fast_path_equals_the_plain_one(tmp_path_factory, edits, with_mmap, options):
    _, mmap, samples = fixture()
    lines = [edits.get(n, str)(samples[n % len(samples)]) for n in range(30)]
    path = tmp_path_factory.getbasetemp() / "bulk.perfscript"
    path.write_text("\n".join([mmap] * with_mmap + lines) + "\n")
    assert outcome(path, options, 0) == outcome(path, options, 10**9)


def two_loads(second_from=0):
    """Two processes that run by turns, the second a megabyte higher."""
    _, mmap, samples = fixture()
    lines = [samples[n % len(samples)] for n in range(60)]
    lines[1::2] = [line.replace("0x201", "0x301").replace(" 201", " 301") for line in lines[1::2]]
    lines.insert(second_from, mmap.replace("0x201000", "0x301000").replace("1000/1000", "2/2"))
    return [mmap, *lines]


@given(st.dictionaries(st.integers(2, 59), st.sampled_from(EDITS), max_size=2), st.integers(0, 40))
def test_so_it_does_with_two_loads(tmp_path_factory, edits, second_from):
    lines = [edits.get(n, str)(line) for n, line in enumerate(two_loads(second_from))]
    path = tmp_path_factory.getbasetemp() / "loads.perfscript"
    path.write_text("\n".join(lines) + "\n")
    assert outcome(path, Options(), 0) == outcome(path, Options(), 10**9)


@pytest.mark.parametrize("edit", EDITS)
def test_and_after_each_edit(tmp_path, edit):
    lines = two_loads()
    lines[30] = edit(lines[30])
    (path := tmp_path / "trace").write_text("\n".join(lines) + "\n")
    assert outcome(path, Options(), 0) == outcome(path, Options(), 10**9)


def test_a_plain_trace_takes_the_fast_path(tmp_path):
    (path := tmp_path / "trace").write_text("\n".join(two_loads()) + "\n")
    with patch.object(pipeline.SampleCounter, "add", autospec=True) as add:
        add.side_effect = lambda counter, *_: setattr(counter, "with_stacks", False)
        _, diagnostics = outcome(path, Options(), 0)
    assert add.call_count < diagnostics.account.read / 2
