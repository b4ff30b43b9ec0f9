"""perf2bolt's fast paths change nothing."""

from functools import cache
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profref.bolt import pipeline
from profref.bolt.counting import BranchCounter
from profref.bolt.options import Options
from profref.cli.perf2bolt_flags import parse_options
from profref.diagnostics import Diagnostics
from profref.dialect import for_llvm
from profref.fast import bolt as fast
from profref.fast import overlap
from profref.image.arch import Kind
from profref.image.elf import Elf
from profref.model.fdata import Aggregate, Arrival, Run, Taken
from profref.model.trace import Mmap, Sample
from support import traces as t
from support.bolt import FIXTURES, events_of
from support.fast import counted_singly, outcome, small_sizes


def read(stages, binary, path, flags, **sizes):
    """All that reading gives, and how many samples were counted one by one."""
    options = parse_options(flags, for_llvm(22))
    program = stages.open_program(FIXTURES / binary, options, Diagnostics())
    with small_sizes(**sizes), counted_singly(BranchCounter) as singly:
        return outcome(stages.read_input, path, program, options), singly.call_count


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
    expected, samples = read(pipeline, binary, FIXTURES / name, flags)
    result, singly = read(fast, binary, FIXTURES / name, flags)
    assert result == expected
    assert (singly < samples) == is_sifted


@pytest.mark.parametrize(
    ("binary", "name"),
    [("walk", "repeats.data"), ("vmlinux", "kaslr.data"), ("walk", "other_build.data")],
)
def test_a_forked_copy_counts_and_refuses_the_same(binary, name):
    expected, _ = read(pipeline, binary, FIXTURES / name, [])
    with patch.object(overlap, "SMALLEST_TRACE", 0):
        assert read(fast, binary, FIXTURES / name, [])[0] == expected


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
        expected, _ = read(pipeline, binary, path, flags)
        assert read(fast, binary, path, flags, **sizes)[0] == expected


FOREIGN = ["ba"]
"""This sample is of another process."""
SHAPES = ["ab", "oo", "ak", "ab ab", "ab ka ab ba", "oo oo", "oo oo ab", "ab ab oo", "ak ao oa"]


@pytest.mark.parametrize(("binary", "most"), [("walk", 2), ("bat", 50)])
def test_only_samples_that_may_cause_a_warning_are_counted_singly(tmp_path, binary, most):
    """They are the first, and in a BOLTed binary those near one of 32 records, until one has 32."""
    entry = Elf(FIXTURES / binary).entry
    places = {"a": entry, "b": entry + 1, "o": 8, "k": 2**64 - 8}

    def record(sample):
        stack = b"".join(t.u64(places[ends[0]], places[ends[1]], 2) for ends in sample)
        pid = 2 if sample == FOREIGN else 1
        return t.record(9, t.u64(0) + t.i32(pid, pid) + t.u64(len(sample)) + stack)

    shapes = [*map(str.split, SHAPES), FOREIGN, *[["oo"]] * 9]
    deep = [["ab", "ba", "oa"] * 10 + ["bb"] * extra for extra in (1, 3, 2, 2)]
    samples = [*shapes * 9, *deep, *shapes * 9]
    attribute = t.attribute(t.IP | t.TID | t.BRANCH_STACK, flags=0, branch_type=8)
    (tmp_path / "in").write_bytes(t.perf_file([attribute], list(map(record, samples))))
    arguments = binary, tmp_path / "in", ["--custom_offset=0", "--pid=1"]
    (expected, every), (found, singly) = (
        read(s, *arguments, batch_size=20) for s in (pipeline, fast)
    )
    assert found == expected
    assert singly <= most < every == len(samples) - samples.count(FOREIGN)


@cache
def program_of(binary, version):
    return fast.open_program(FIXTURES / binary, Options(for_llvm(version)), Diagnostics())


@pytest.mark.parametrize(
    "binary", ["blocks", "jumps", "jumps.plain", "arm", "shapes", "walk", "bat", "../followed/self"]
)
@given(seed=st.integers(0, 2**32), version=st.sampled_from([16, 19, 22]), exact=st.booleans())
def test_edges_are_counted_alike(binary, seed, version, exact):
    random, program = Random(seed), program_of(binary, version)
    options = Options(for_llvm(version), exact=exact, strict=random.random() < 0.5)
    bodies = [program.body(f).instructions for f in program.functions if not f.is_stub]
    bodies = [
        [i.address for i in body] + [body[-1].end, body[0].address + 1] for body in bodies if body
    ]
    returns = [
        i.address
        for f in program.functions
        for i in program.body(f).branches
        if i.kind is Kind.RETURN
    ]
    runs, counts = {}, [0, 1, 2, random.choice([2**30] * 4 + [2**63])]
    for _ in range(150):
        here, there = random.choices(bodies, k=2)
        start, end = sorted(random.choices(here, k=2))
        source = random.choice(
            [0, *Arrival, *(random.choice(x) for x in (here, there, returns) * 2)]
        )
        end = random.choice([end] * 8 + [None, start - 1, random.choice(there)])
        runs[Run(source, start, end)] = Taken(random.choice(counts), random.randrange(2))
    stated = frozenset(random.choices(random.choice(bodies), k=2))
    arguments = Aggregate(runs, stated), program, options
    with small_sizes():
        assert outcome(fast.attribute, *arguments) == outcome(pipeline.attribute, *arguments)


def test_runs_inside_a_function_are_counted_without_the_rule():
    program, options = program_of("walk", 22), Options(for_llvm(22))
    body = program.body(program.functions.containing(program.elf.entry))
    first, *later = (instruction.address for instruction in body.instructions[:3])
    arguments = Aggregate({Run(0, first, end): Taken(1) for end in later}), program, options
    expected = outcome(pipeline.attribute, *arguments)
    with small_sizes(), patch("profref.bolt.edges.add_run") as rule:
        assert outcome(fast.attribute, *arguments) == expected
    rule.assert_not_called()
