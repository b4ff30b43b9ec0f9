"""The fast path equals the plain one: in counters, in the account, in warnings and in errors."""

from functools import cache
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profref.diagnostics import Diagnostics
from profref.fast import profgen as fast
from profref.fast import unwinding
from profref.formats.trace import Recording
from profref.model.counters import EXTERNAL
from profref.profgen import pipeline
from profref.profgen.contexts import by_call_sites
from profref.profgen.counting import SampleCounter
from profref.profgen.options import Options
from profref.profgen.ranges import can_fall_through
from profref.profgen.unwinder import Unwinder
from support import INPUTS
from support.fast import counted_singly, outcome, small_sizes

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


def assert_equal(path, options=None, image=None):
    """Returns the share of the samples that the fast path counted one by one."""
    options = options or Options()
    arguments = Recording(path, options.salvage), image or fixture()[0], options
    with counted_singly(SampleCounter) as plain:
        expected = outcome(pipeline.count, *arguments)
    with small_sizes(), counted_singly(SampleCounter) as singly:
        assert outcome(fast.count, *arguments) == expected
    return singly.call_count / max(plain.call_count, 1)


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
    assert_equal(path, options)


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
    assert_equal(path)


@pytest.mark.parametrize("edit", EDITS)
def test_and_after_each_edit(tmp_path, edit):
    lines = two_loads()
    lines[30] = edit(lines[30])
    (path := tmp_path / "trace").write_text("\n".join(lines) + "\n")
    assert_equal(path)


def test_a_plain_trace_takes_the_fast_path(tmp_path):
    (path := tmp_path / "trace").write_text("\n".join(two_loads()) + "\n")
    assert assert_equal(path) < 0.5


def line(ip, *records):
    return f"{ip:16x}" + "".join(f"  {a:#x}/{b:#x}/P/-/-/0" for a, b in records)


BACK, MOVED, THIRD, CONTESTED = ((0x13FA + n * 2**20, 0x13E0 + n * 2**20) for n in (2, 3, 4, 5))
OUTSIDE = 8, 16
LOADS = [MMAP.format(pid, 0x101000 + pid * 0x100000, "calls") for pid in (1, 2, 3, 4)]
LOADS.append(MMAP.format(5, 0x501000, "other"))


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        (line(8, OUTSIDE, BACK, (8, BACK[1]), (BACK[0], 8)), True),
        (line(MOVED[1], MOVED, OUTSIDE, MOVED), True),
        (line(8, (0x2013E1, 0x2013E1), BACK), True),
        (line(BACK[1], MOVED), True),
        (line(8, THIRD, MOVED), True),
        (line(8, (BACK[0], MOVED[1])), True),
        (line(8, BACK, CONTESTED), True),
        (line(8, BACK).lstrip(), False),
        (line(8, BACK).replace("  0x", "\t0x"), False),
    ],
)
def test_which_lines_are_counted_in_batches(tmp_path, text, is_plain):
    """The fast path may give up anywhere and be right, so equal counts do not show that it ran."""
    (path := tmp_path / "trace").write_text("\n".join([*LOADS, *[text] * 200, ""]))
    assert (assert_equal(path) < 0.3) == is_plain


def test_a_record_that_is_cut_short_after_long_tails(tmp_path):
    long = line(8, BACK) + "/COND/NON_SPEC_CORRECT_PATH".ljust(45)
    lines = [*LOADS, *[long] * 200, f"{8:16x}  0x10", ""]
    (path := tmp_path / "trace").write_text("\n".join(lines))
    assert_equal(path)


ENDS = st.sampled_from([*BACK, *MOVED, *THIRD, *CONTESTED, *OUTSIDE, 0x2013E1, 2**64 - 1, 0])
SAMPLES = st.builds(
    lambda pid, ip, records: (pid, line(ip, *records)),
    st.integers(1, 6),
    ENDS,
    st.lists(st.tuples(ENDS, ENDS), min_size=1, max_size=4),
)
RECORDS = [*LOADS, MMAP.format(2, 0x301000, "other"), MMAP.format(6, 0x201000, "other")]
RECORDS += [f"PERF_RECORD_EXIT({pid}:{pid}):(1:1)" for pid in (2, 4, 5)]
RECORDS += ["PERF_RECORD_FORK(6:6):(2:2)", "PERF_RECORD_COMM exec: sh:3/3"]


@settings(max_examples=60)
@given(
    st.lists(SAMPLES, min_size=8, max_size=20),
    st.lists(st.lists(st.sampled_from(RECORDS), max_size=4), min_size=1, max_size=5),
    st.booleans(),
    st.sampled_from([None, None, 2]),
)
def test_samples_are_placed_alike_among_any_records(
    tmp_path_factory, samples, rounds, with_pids, pid
):
    def prefixed(pid, text):
        return f"{pid:7} {text}" if with_pids else text

    same = [prefixed(*sample) for sample in samples * 2]
    lines = [text for texts in rounds for text in (*(prefixed(1, t) for t in texts), *same)]
    path = tmp_path_factory.getbasetemp() / "records.perfscript"
    path.write_text("\n".join([*lines, ""]))
    assert_equal(path, Options(pid=pid))


def test_a_line_with_too_many_records_is_refused_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("profref.limits.MAX_BRANCHES", 4)
    for most in 4, 5:
        lines = [*LOADS, *[line(8, BACK)] * 50, *[line(8, *[BACK] * most)] * 20, ""]
        (path := tmp_path / "trace").write_text("\n".join(lines))
        assert_equal(path)


TRACES = sorted((INPUTS / "profgen").glob("*.perfscript"))


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_each_fixture_counts_and_symbolizes_alike(path):
    binary = path.with_name(path.name.partition(".")[0])
    for options in Options(), Options(exact=True, compress_recursion=1):
        image = pipeline.open_image(binary, options, Diagnostics())
        assert_equal(path, options, image)
        counters = pipeline.count(Recording(path), image, options).value
        arguments = counters, image, options
        assert outcome(fast.symbolize, *arguments) == outcome(pipeline.symbolize, *arguments)


@cache
def stacked(path):
    """The image, the trace's branches, and the call sites on its stacks."""
    image = pipeline.open_image(
        path.with_name(path.name.partition(".")[0]), Options(), Diagnostics()
    )
    counters = pipeline.count(Recording(path), image, Options()).value
    return image, sorted(counters.all_branches), sorted(counters.all_call_sites)


@pytest.mark.parametrize("name", ["inline-probe", "outlined", "recursion-probe", "tail-probe"])
@given(seed=st.integers(0, 2**32))
def test_any_records_under_any_stack_unwind_and_symbolize_alike(name, seed):
    image, branches, sites = stacked(INPUTS / "profgen" / f"{name}.stacks.perfscript")
    random, unwinders = Random(seed), [Unwinder(image), unwinding.Unwinder(image)]
    branches = [*branches, *((EXTERNAL, to) for _, to in branches[::5])]
    branches += [(source, EXTERNAL) for source, _ in branches[::7] if source != EXTERNAL]
    for _ in range(20):
        callers = tuple(random.choices([*sites, EXTERNAL], k=random.randrange(5)))
        records = [random.choice(branches)]
        for _ in range(random.randrange(12)):
            fitting = [b for b in branches if can_fall_through(b[1], records[-1][0], image)]
            records.append(
                random.choice(fitting if fitting and random.random() < 0.9 else branches)
            )
        weight = random.choice([1, 1, 3])
        for each in unwinders:
            each.unwind(callers, records, weight)
    expected, found = (each.finish() for each in unwinders)
    assert found == expected
    options = Options(compress_recursion=random.choice([-1, 0, 1]))
    arguments = by_call_sites(expected.counters, options), image, options
    assert outcome(fast.symbolize, *arguments) == outcome(pipeline.symbolize, *arguments)
