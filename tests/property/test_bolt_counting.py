"""perf2bolt's fast paths change nothing."""

from collections import Counter
from itertools import pairwise
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref import parallel
from profref.bolt import bulk, neighbours, overlap, pipeline
from profref.bolt.counting import BranchCounter
from profref.cli.perf2bolt_flags import parse_options
from profref.diagnostics import Diagnostics, ProfrefError
from profref.dialect import for_llvm
from profref.formats import array_memo, trace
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


def outcome(binary, path, flags, in_bulk, *, batch_size=3, slot_bits=2):
    """All that reading gives, and how many samples were counted one by one."""
    options, diagnostics = parse_options(flags, for_llvm(22)), Diagnostics()
    program = pipeline.open_program(FIXTURES / binary, options, diagnostics)
    with (
        patch.object(trace, "SIFTING_SIZE", 0 if in_bulk else 2**62),
        patch.object(bulk, "BATCH_SIZE", batch_size),
        patch.object(array_memo, "SLOT_BITS", slot_bits),
        patch.object(BranchCounter, "add", autospec=True, side_effect=BranchCounter.add) as plain,
    ):
        try:
            result = pipeline.read_input(path, program, options).into(diagnostics)
        except ProfrefError as error:
            return str(error), 0
    return (result, diagnostics), plain.call_count


@pytest.mark.parametrize(
    ("binary", "name", "flags", "is_sifted"),
    [
        ("walk", "mispredicted.data", [], True),
        ("walk", "interrupts.data", [], True),
        ("walk", "interrupts.data", ["--ignore-interrupt-lbr=0"], True),
        ("walk", "repeats.data", [], True),
        ("walk", "renamed.data", [], True),
        ("walk", "unmapped.data", ["--custom_offset=-4096"], True),
        ("walk", "other_build.data", ["--ignore-build-id"], True),
        ("pie", "processes.data", ["--impute-trace-fall-through"], True),
        ("pie", "processes.data", ["--pid=3"], True),
        ("vmlinux", "kaslr.data", [], True),
        ("bat-arm", "bat-arm.data", [], True),
        ("bat", "bat.deep.data", [], True),
        ("pie", "pie-loads.data", [], False),
        ("walk-arm", "walk-arm.spe.data", ["--spe"], True),
        ("pie", "processes.data", ["--pid=99", "--custom_offset=0"], False),
        ("walk", "basic.data", ["--ba"], False),
        ("walk", "basic.data", [], False),
        ("walk", "other_build.data", [], False),
        ("pie", "processes.data", ["--max-samples=3"], False),
    ],
)
def test_a_recording_counts_the_same_in_bulk(binary, name, flags, is_sifted):
    expected, samples = outcome(binary, FIXTURES / name, flags, in_bulk=False)
    result, counted_singly = outcome(binary, FIXTURES / name, flags, in_bulk=True)
    assert result == expected
    assert (counted_singly < samples) == is_sifted


@pytest.mark.parametrize(
    ("binary", "name"),
    [("walk", "repeats.data"), ("vmlinux", "kaslr.data"), ("walk", "other_build.data")],
)
def test_a_forked_copy_counts_and_refuses_the_same(binary, name):
    expected, _ = outcome(binary, FIXTURES / name, [], in_bulk=False)
    with (
        patch.object(overlap, "SMALLEST_TRACE", 0),
        patch.object(parallel, "usable_cores", lambda: 2),
    ):
        assert outcome(binary, FIXTURES / name, [], in_bulk=False) == (expected, 0)


def records_near(name, binary):
    """The binary's mapping, and branches inside it, outside it and of interrupts."""
    events = events_of(name)
    mapping = next(e for e in events if isinstance(e, Mmap) and e.executable and binary in e.path)
    samples = (event for event in events if isinstance(event, Sample))
    inside = sorted({branch[:2] for sample in samples for branch in sample.branches})[:5]
    here, kernel = inside[0][1], 0xFFFF_FFFF_8100_0000
    return mapping, [*inside, (8, here), (here, 8), (8, 16), (0, 0), (here, kernel), (kernel, here)]


NEAR = {"pie": records_near("pie.data", "pie"), "bat": records_near("bat.deep.data", "bat")}
FLAGS = [0, 1, 2, 3, 1 | 77 << 4, 2 | 9 << 4]  # Predicted or not, some with cycles.


def recording(binary, random):
    """Times are in no order, so which mapping a sample meets depends on the other samples."""
    mapping, branches = NEAR[binary]
    stacks, weights, index = (random.randrange(2) for _ in range(3))
    fields = t.IP | t.TID | t.TIME | t.BRANCH_STACK | t.CALLCHAIN * stacks | t.WEIGHT * weights
    kinds = ["sample"] * 30 + ["mmap"] * 4 + ["round"] * 3 + ["exec", "lost", "unknown"]
    records = []
    for kind in random.choices(kinds, k=120):
        pid = random.randint(1, 2)
        who_and_when = t.i32(pid, pid) + t.u64(random.randint(0, 40))
        if kind == "sample":
            ends = random.choices(branches, k=random.randrange(6))
            ends += random.choices(branches[:5], k=random.choice([0, 0, 0, 0, 28, 30]))
            stack = t.u64(len(ends)) + t.u64(7) * index
            stack += b"".join(t.u64(*pair, random.choice(FLAGS)) for pair in ends)
            head = t.u64(0) + who_and_when + t.u64(2, 8, 16) * stacks
            records.append(t.record(9, head + stack + t.u64(9) * weights))
        elif kind == "mmap":
            start = mapping.start + random.choice([0, 0, 1 << 20])
            place = start, mapping.size, mapping.file_offset
            records.append(t.mmap2(pid, *place, mapping.path, trailer=who_and_when))
        elif kind == "exec":
            records.append(t.record(3, t.i32(pid, pid) + t.string("sh") + who_and_when, 1 << 13))
        elif kind == "lost":
            records.append(t.record(2, t.u64(1, 5) + who_and_when))
        else:
            records.append(t.record(68 if kind == "round" else 5))
    if random.random() < 0.2:
        damaged = t.record(9, bytes(24) + t.u64(random.choice([1, 2**63])) * 2)
        records.insert(random.randrange(len(records)), damaged)
    timed = random.choice([t.SAMPLE_ID_ALL] * 3 + [0])
    attribute = t.attribute(fields, flags=timed, branch_type=8 | index << 17)
    return random.choice([t.perf_file, t.perf_pipe])([attribute], records)


@pytest.mark.parametrize("binary", NEAR)
@given(seed=st.integers(0, 2**32))
def test_bulk_equals_one_by_one(tmp_path_factory, binary, seed):
    random = Random(seed)
    path = tmp_path_factory.getbasetemp() / "sifted.data"
    path.write_bytes(recording(binary, random))
    sizes = {"batch_size": random.choice([1, 4, 1000]), "slot_bits": random.choice([1, 3, 12])}
    for flags in (["--salvage"], [random.choice(["--impute-trace-fall-through", "--pid=1"])]):
        expected, _ = outcome(binary, path, flags, in_bulk=False)
        assert outcome(binary, path, flags, in_bulk=True, **sizes)[0] == expected
