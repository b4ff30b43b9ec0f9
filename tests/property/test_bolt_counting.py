"""perf2bolt's fast paths change nothing."""

import os
from collections import Counter
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref.bolt import neighbours, pipeline, shares
from profref.cli.perf2bolt_flags import parse_options
from profref.diagnostics import Diagnostics, ProfrefError
from profref.dialect import for_llvm
from profref.model.trace import Mmap, Sample
from support import traces as t
from support.bolt import FIXTURES, events_of

NUMBERS = st.sampled_from([1, 2, 3, 2**16, 2**31, 2**32 - 1])


@given(
    sequences=st.lists(st.tuples(st.lists(NUMBERS, max_size=6), st.sampled_from([1, 1, 1, 2**70]))),
    batch_size=st.sampled_from([1, 2, 7, 20, neighbours.BATCH_SIZE]),
)
def test_neighbours_are_the_same_in_any_batches(sequences, batch_size):
    expected, counted = Counter(), neighbours.Neighbours()
    with patch.object(neighbours, "BATCH_SIZE", batch_size):
        for sequence, weight in sequences:
            counted.add(sequence, weight)
            for pair in pairwise([neighbours.START, *sequence]):
                expected[pair] += weight
        assert counted.counts() == expected


def outcome(binary, path, flags, cores):
    """All that reading gives, and whether one reader had to do it."""
    options, diagnostics = parse_options(flags, for_llvm(22)), Diagnostics()
    program = pipeline.open_program(FIXTURES / binary, options, diagnostics)
    with (
        patch.multiple(shares, SMALLEST_FILE=0, usable_cores=lambda: cores),
        patch.object(pipeline, "open_trace", wraps=pipeline.open_trace) as plain,
    ):
        try:
            result = pipeline.read_input(path, program, options, diagnostics)
        except ProfrefError as error:
            result = str(error)
    return (result, diagnostics), plain.called


@pytest.mark.parametrize(
    ("binary", "trace", "flags", "is_shared"),
    [
        ("walk", "mispredicted.data", [], True),
        ("walk", "interrupts.data", [], True),
        ("walk", "repeats.data", [], True),
        ("walk", "renamed.data", [], True),
        ("walk", "unmapped.data", ["--custom_offset=-4096"], True),
        ("walk", "other_build.data", ["--ignore-build-id"], True),
        ("pie", "pie-loads.data", [], True),
        ("pie", "processes.data", ["--impute-trace-fall-through"], True),
        ("pie", "processes.data", ["--pid=3"], True),
        ("vmlinux", "kaslr.data", [], True),
        ("walk-arm", "walk-arm.spe.data", ["--spe"], True),
        ("bat-arm", "bat-arm.data", [], True),
        ("bat", "bat.deep.data", [], False),
        ("walk", "basic.data", ["--ba"], False),
        ("walk", "basic.data", [], False),
        ("walk", "other_build.data", [], False),
        ("pie", "processes.data", ["--max-samples=3"], False),
    ],
)
@pytest.mark.parametrize("cores", [2, 3])
def test_shares_of_a_recording_add_up(binary, trace, flags, is_shared, cores):
    expected, _ = outcome(binary, FIXTURES / trace, flags, 1)
    assert outcome(binary, FIXTURES / trace, flags, cores) == (expected, not is_shared)


def test_a_pipe_of_kallsyms_is_read_once():
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write("ffffffff81000000 T _text\n")
    with os.fdopen(reading):
        flags = [f"--kallsyms=/dev/fd/{reading}"]
        (aggregate, _), _ = outcome("vmlinux", FIXTURES / "kernel.data", flags, 2)
    assert aggregate == outcome("vmlinux", FIXTURES / "kernel.data", [], 1)[0][0]


PIE = events_of("pie.data")
MAPPING = next(e for e in PIE if isinstance(e, Mmap) and e.executable and e.path.endswith("pie"))
STACKS = [event.branches[:3] for event in PIE if isinstance(event, Sample)][:4]


@st.composite
def recordings(draw):
    """Times are in no order, so which mapping a sample meets depends on the other samples."""
    counters = draw(st.booleans())
    fields = t.IP | t.TID | t.TIME | t.BRANCH_STACK | t.READ * counters
    records = []
    kinds = ["sample"] * 12 + ["mmap"] * 4 + ["round"] * 6 + ["lost", "unknown"]
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=10, max_size=40)):
        pid = draw(st.integers(1, 2))
        who_and_when = t.i32(pid, pid) + t.u64(draw(st.integers(0, 20)))
        if kind == "sample":
            counter = t.u64(draw(st.integers(0, 2)), 1) if counters else b""
            stack = t.branch_stack(draw(st.sampled_from([(), *STACKS])))
            records.append(t.record(9, t.u64(0) + who_and_when + counter + stack))
        elif kind == "mmap":
            start = MAPPING.start + draw(st.sampled_from([0, 0, 1 << 20]))
            place = start, MAPPING.size, MAPPING.file_offset
            records.append(t.mmap2(pid, *place, MAPPING.path, trailer=who_and_when))
        elif kind == "lost":
            records.append(t.record(2, t.u64(1, 5) + who_and_when))
        else:
            records.append(t.record(68 if kind == "round" else 5))
    if draw(st.sampled_from([False] * 5 + [True])):
        records.insert(draw(st.integers(0, len(records))), t.record(9, bytes(24)))
    attribute = t.attribute(fields, flags=t.SAMPLE_ID_ALL, read_format=4 * counters)
    return draw(st.sampled_from([t.perf_file, t.perf_pipe]))([attribute], records)


@given(content=recordings(), cores=st.integers(2, 4), flags=st.sampled_from([[], ["--salvage"]]))
def test_shares_equal_one_reader(tmp_path_factory, content, cores, flags):
    path = tmp_path_factory.getbasetemp() / "shared.data"
    path.write_bytes(content)
    assert outcome("pie", path, flags, cores)[0] == outcome("pie", path, flags, 1)[0]
