"""The perf2bolt rules that are arithmetic on addresses. Expectations follow docs/perf2bolt.md."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from profref.bolt import offsets, pipeline
from profref.bolt.counting import BranchCounter, count_hits
from profref.bolt.imputation import impute_runs
from profref.bolt.loads import name_loads
from profref.bolt.options import Options
from profref.bolt.program.binary import Program
from profref.bolt.program.discovery import section_at
from profref.bolt.program.functions import Function, Functions
from profref.bolt.program.names import name_symbols
from profref.bolt.repeats import can_run
from profref.bolt.statistics import statistics_line, unoptimizable_line
from profref.diagnostics import Diagnostics, Drop, InputError
from profref.image.elf import Elf
from profref.image.symbols import STB_GLOBAL, STT_OBJECT, Symbol
from profref.model.fdata import Aggregate, Arrival, Run, Statistics, Taken
from profref.model.layout import Layout, Segment
from profref.model.trace import BranchRecord, Lost, Mmap, Sample
from support.bolt import FIXTURES, convert, convert_events, events_of, with_addresses
from support.bolt_tables import DATA, NULL, Binary

TOP, INTERRUPTS = 2**64, 0xFFFF_8000_0000_0000
SEGMENTS = Segment(0x1300, 0, 0x100, 0x100, True), Segment(0x1700, 0, 0, 0x333, False)


def layout_at(base):
    return Layout(("prog",), tuple(replace(s, address=s.address + base) for s in SEGMENTS), False)


def counted(*samples, bias=0, base=0, **options):
    diagnostics = Diagnostics()
    counter = BranchCounter(layout_at(base), diagnostics, **options)
    for sample in samples:
        counter.add(sample, bias)
    return counter.finish(), diagnostics


def branches(*records, **fields):
    return Sample(tuple(BranchRecord(*record) for record in records), **fields)


@pytest.mark.parametrize("base", [0, INTERRUPTS])
@pytest.mark.parametrize("bias", [0, 0x777, -0x1800, 2**63 + 5])
def test_the_binary_runs_from_its_first_segment_to_its_last(base, bias):
    wanted = {base + 0x1300: 2, base + 0x1A32: 2}
    ends = 0x12FF, 0x1300, 0x1A32, 0x1A33, 0x1300 + 2**63, 0x1300 + 2**32
    placed = [(Sample(ip=(base + end + bias) % TOP, weight=2), bias) for end in ends]
    diagnostics = Diagnostics()
    assert count_hits(placed, layout_at(base), diagnostics).aggregate.hits == wanted
    assert (diagnostics.account.used, diagnostics.account.dropped) == (4, {Drop.OUTSIDE_BINARY: 8})


@pytest.mark.parametrize("other", [INTERRUPTS - 1, INTERRUPTS, INTERRUPTS + 1])
def test_an_end_in_the_kernel_makes_an_interrupt(other):
    for record, run in ((other, 0x1300), Run(0, 0x1300)), ((0x1300, other), Run(0x1300, 0)):
        result, _ = counted(branches(record))
        assert list(result.aggregate.runs) == [run] * (other < INTERRUPTS)
    inside = INTERRUPTS + 0x1300, INTERRUPTS + 0x1301
    assert list(counted(branches(inside), base=INTERRUPTS)[0].aggregate.runs) == [Run(*inside)]


def test_a_source_that_is_kept_apart_never_looks_like_one_of_ours():
    bias = 0x10000
    records = [
        (source, bias + 0x1300) for source in (0x12FF, 0x1300, 0x1A32, 0x1A33, bias + 0x1301)
    ]
    result, _ = counted(*map(branches, records), bias=bias, keep_outside_sources=True)
    sources = {run.source: taken.times for run, taken in result.aggregate.runs.items()}
    assert sources == {0x12FF: 1, 0: 2, 0x1A33: 1, 0x1301: 1}


@pytest.mark.parametrize("depth", [31, 32, 33])
def test_only_a_depth_of_32_shows_skylake(depth):
    deep, shallow = (branches(*[(0x1301, 0x1300)] * n) for n in (depth, 5))
    result, diagnostics = counted(shallow, deep, deep, shallow, distrust_skylake=True)
    total = sum(taken.times for taken in result.aggregate.runs.values())
    assert total == 10 + 2 * depth - 3 * 2 * (depth == 32)
    assert len(diagnostics.warnings) == (depth == 32)
    assert counted(deep)[1].warnings == []


def test_only_the_two_newest_records_make_a_repeat():
    one, lower, higher = (0x1305, 0x1301), (0x1305, 0x1300), (0x1305, 0x1302)
    samples = branches(one, one, weight=3), branches(one, one, lower), branches(one)
    others = branches(one, lower, lower), branches(one, higher, one)
    assert counted(*samples, *others)[0].repeats == {Run(*one, one[0]): 4}


def test_a_load_needs_an_instruction_of_ours():
    def load(ip, data, event="cpu/mem-loads/"):
        return Sample(ip=ip, data_address=data, event=event, weight=2)

    samples = load(0x1307, 0x1707), load(0x1307, 9), load(0x1307, None), load(9, 0x1707)
    result, diagnostics = counted(*samples, load(0x1307, 9, "cycles"), load(None, 9), bias=7)
    assert result.aggregate.loads == {(0x1300, 0x1700): 2, (0x1300, 9): 2}
    assert diagnostics.account.used == 4


def test_an_event_is_named_only_by_a_sample_that_has_an_address():
    samples = Sample(stack=(0x1300, 9), event="a"), Sample(ip=9, event="b"), Sample(event="c")
    placed = [(sample, 0) for sample in (*samples, Sample(ip=0x1301))]
    aggregate = count_hits(placed, layout_at(0), Diagnostics()).aggregate
    assert (aggregate.hits, aggregate.events) == ({0x1300: 1, 0x1301: 1}, {"a:", "b:"})


def test_signed_is_twos_complement():
    for value in 0, 1, -1, 2**62, 2**63 - 1, -(2**63):
        assert [offsets.signed(value + n * TOP) for n in (-1, 0, 1)] == [value] * 3


@pytest.mark.parametrize(("bias", "low", "high"), [(7, TOP - 4, TOP - 10), (-7, 10, 4)])
def test_shifting_wraps_and_leaves_outside_alone(bias, low, high):
    def aggregate(low, high):
        runs = Run(low, high), Run(0, low, high), Run(Arrival.BY_RETURN, high, 0)
        return Aggregate(dict.fromkeys(runs, Taken(2, 1)), frozenset({low}), {high: 5})

    assert offsets.shifted(aggregate(3, TOP - 3), bias) == aggregate(low, high)


@pytest.mark.parametrize("most", [0, 1, 999, 1000, 1001, 1700, 1701, 2700, 9999])
def test_a_limit_counts_every_earlier_sample_and_may_cut_a_weight(most):
    diagnostics, kept = Diagnostics(), []
    account = diagnostics.account
    account.dropped[Drop.OTHER_PROCESS] = 700
    for sample, _ in offsets.limit(iter([(Sample(weight=1000), 0)] * 2), most, diagnostics):
        account.used += sample.weight
        kept.append(sample.weight)
    wanted = [len(range(start, min(start + 1000, most))) for start in (700, 1700)]
    assert kept == list(filter(None, wanted))
    beyond = {Drop.BEYOND_MAX_SAMPLES: 2000 - sum(wanted)} if most < 2700 else {}
    assert dict(account.dropped) == {Drop.OTHER_PROCESS: 700, **beyond}


@pytest.fixture
def kallsyms(tmp_path):
    """The slide, given how far each of three global functions has moved, and other lines."""
    program = Program(Elf(FIXTURES / "blocks"))

    def slide(distances, more=""):
        lines = [
            f"{program.elf.symbol_table.named(name)[0].address + distance:x} T {name}\n"
            for name, distance in zip(("leaf", "diamond", "caller"), distances, strict=False)
        ]
        (tmp_path / "kallsyms").write_text("".join(lines) + more)
        return offsets.slide_from_kallsyms(tmp_path / "kallsyms", program)

    return slide


@pytest.mark.parametrize("distance", [0, 0x1_2345, -0x1_2345])
def test_kallsyms_gives_the_distance_of_global_code(kallsyms, distance):
    others = "\n1 t last\n2 T last [module]\n3 T local_label\n4 T stranger\n"
    assert kallsyms([distance] * 3, others) == distance


@pytest.mark.parametrize(
    ("distances", "more", "message"),
    [
        ([1, 2], "", "distances: leaf by 0x1, diamond by 0x2\n"),
        ([1, 2, 3], "", "distances: leaf by 0x1, diamond by 0x2\n"),
        ([], "", "none of the global functions of blocks"),
        ([], "0 T leaf\n", "every address is zero"),
        ([1], "x" * 99, ":2: expected `ADDRESS TYPE NAME`, found 'x{60}'"),
    ],
)
def test_kallsyms_that_gives_no_one_distance_is_refused(kallsyms, distances, more, message):
    with pytest.raises(InputError, match=message):
        kallsyms(distances, more)


def test_each_slide_of_a_kernel_is_reported_once():
    for name, reports in ("kernel.data", 0), ("kaslr.data", 1):
        diagnostics = Diagnostics()
        convert_events("vmlinux", events_of(name), diagnostics=diagnostics)
        assert [notice.code for notice in diagnostics.warnings].count("kernel-slide") == reports


def test_ignoring_build_ids_keeps_our_own():
    events = [
        replace(event, path="/renamed", build_id=Elf(FIXTURES / "walk").layout.build_id)
        if isinstance(event, Mmap)
        else event
        for event in events_of("walk.data")
    ]
    diagnostics = Diagnostics()
    convert_events("walk", events, "--ignore-build-id", diagnostics=diagnostics)
    assert diagnostics.warnings == []


def test_an_imputed_length_is_the_mean_in_64_bits():
    """A run that leaves the binary has length 0, and one that goes backwards wraps."""
    high = TOP - 100
    runs = {Run(1, high, high + 30): Taken(3), Run(1, high, 0): Taken(7), Run(1, high): Taken(1)}
    runs |= {Run(2, 50, 40): Taken(2), Run(2, 50): Taken(1), Run(3, 0): Taken(1)}
    runs |= {Run(4, high, high - 7): Taken(1), Run(4, high): Taken(1)}
    imputed = impute_runs(Aggregate(runs), None).runs
    assert {run: n for run, (n, _) in imputed.items() if runs.get(run) != (n, 0)} == {
        Run(1, high, high + 9): 1,
        Run(2, 50, 50 + (TOP - 20) // 2): 1,
        Run(4, high, high - 7): 2,
    }


def test_a_run_is_possible_up_to_a_mebibyte_of_plain_code():
    program = Program(Elf(FIXTURES / "blocks"))
    call = int(with_addresses("<call>", "blocks"), 16)
    assert [can_run(program, call, call + n) for n in (-1, 0, 5)] == [False, True, False]
    assert [can_run(program, *ends) for ends in ((0, 0), (0, call), (call, 0))] == [1, 0, 0]
    program.elf = SimpleNamespace(read=lambda *_: b"")
    assert [can_run(program, 777, 777 + n) for n in (2**20, 2**20 + 1)] == [True, False]


# At an offset into the data, with a size: two nested objects, an alias, and labels.
OBJECTS = ("outer", 3, 9), ("alias", 3, 1), ("inner", 5, 2), ("in_outer", 9, 0), ("next", 12, 2)
OBJECTS += ("label", 14, 0), ("twin", 14, 0), ("byte", 17, 1), ("last", 19, 0), ("end", 20, 0)
OBJECTS += (("first", 1, 0),)
OWNERS = "- first? first? outer outer inner inner outer outer outer outer outer next next "
OWNERS += "label? label? label? byte - last? end?"


@pytest.mark.parametrize("keep_heap", [False, True])
def test_a_load_is_named_by_the_innermost_symbol_around_it(keep_heap):
    """A `?` marks a name that comes from a label; such a load and a nameless one are in doubt."""
    symbols = [
        Symbol(name, DATA + at, size, STT_OBJECT, STB_GLOBAL, 2) for name, at, size in OBJECTS
    ]
    binary = Binary([NULL, *symbols]).add(".later", bytes(9), address=DATA + 0x1000)
    program = Program.__new__(Program)
    program.symbols, program.section_at = name_symbols(binary), lambda at: section_at(binary, at)
    functions = Functions([Function(3, 9, None, ["f"])])
    analysis = SimpleNamespace(program=program, function_at=functions.containing)
    starts = {name: at for name, at, _ in OBJECTS}

    def named(data):
        loads = name_loads({(1, data): 5, (8, data): 2}, analysis, keep_heap)
        return {str(edge): count for edge, count in loads.counts.items()}, loads.unnamed

    for offset, owner in [*enumerate(OWNERS.split()), (0x1000, "-")]:
        name = owner.rstrip("?")
        wanted = {f"f+0x5 -> {name}+{offset - starts[name]:#x}": 2} if name in starts else {}
        assert named(DATA + offset) == (wanted, set() if owner in starts else {"f"}), offset
    assert named(9) == ({"f+0x5 -> [unknown]+0x9": 2} if keep_heap else {}, set())


@pytest.mark.parametrize(
    ("profiled", "functions", "share"),
    [(0, 0, "0.0"), (2, 3, "66.7"), (7, 7, "100.0"), (3, 2000, "0.2"), (23, 80, "28.8")],
)
def test_the_share_is_in_single_precision(profiled, functions, share):
    """As C's `printf("%.1f", n / (float)m * 100.0f)`. With doubles, the last two round down."""
    assert f"({share}%)" in statistics_line(Statistics(profiled, functions))


def test_one_function_is_singular():
    lines = [unoptimizable_line(Statistics(0, 9, count)) for count in (0, 1, 2)]
    assert [line.split()[2] for line in lines] == ["functions", "function", "functions"]


def attributed(aggregate, binary="blocks", diagnostics=None, **options):
    diagnostics = diagnostics or Diagnostics()
    program = pipeline.open_program(FIXTURES / binary, Options(**options), diagnostics)
    pipeline.attribute(aggregate, program, Options(**options), diagnostics.account).into(
        diagnostics
    )
    return {notice.code: notice.text for notice in diagnostics.warnings}


@pytest.mark.parametrize(("good", "warned"), [(26, True), (27, False), (28, False)])
def test_over_a_tenth_of_runs_must_be_mismatched_for_a_warning(good, warned):
    leaf = int(with_addresses("<leaf>", "blocks"), 16)
    runs = {Run(0, leaf, leaf): Taken(good), Run(0, leaf + 1, leaf): Taken(3)}
    assert ("mismatched-runs" in attributed(Aggregate(runs))) == warned


@pytest.mark.parametrize(
    ("aggregate", "used", "drop", "options", "ending"),
    [
        (Aggregate({Run(1, 2): Taken(1)}), 1, None, {"basic": True}, "leave out --ba"),
        (Aggregate(hits={1: 1}), 1, None, {}, "pass --ba"),
        (Aggregate(hits={1: 1}), 1, None, {"basic": True}, "the binary's functions"),
        (Aggregate({Run(1, 2): Taken(1)}), 1, Drop.NO_BRANCHES, {}, "the binary's functions"),
        (Aggregate(), 0, Drop.NO_BRANCHES, {}, "count the sampled addresses"),
        (Aggregate(), 0, Drop.OTHER_PID, {}, "(2 other-pid)"),
        (Aggregate(), 0, Drop.OTHER_PID, {"custom_offset": 0}, "--kallsyms"),
        (Aggregate(), 0, Drop.OTHER_PID, {"binary": "vmlinux"}, "--kallsyms"),
    ],
)
def test_an_empty_profile_has_its_cause(aggregate, used, drop, options, ending):
    diagnostics = Diagnostics()
    diagnostics.account.used, diagnostics.account.dropped = used, Counter({drop: 2} if drop else {})
    (text,) = attributed(aggregate, diagnostics=diagnostics, **options).values()
    assert text.endswith(ending)


def test_a_stripped_binary_is_refused_unless_allowed():
    with pytest.raises(InputError, match="stripped binaries"):
        attributed(Aggregate(), "names.stripped")
    assert "empty-profile" in attributed(Aggregate(), "names.stripped", allow_stripped=True)


def test_the_least_imputed_length_is_a_byte_if_the_first_instruction_can_go_on():
    program = Program(Elf(FIXTURES / "blocks"))
    lengths = {"<leaf>": 1, "<choice>": 1, "<call>": 0, "<leaf_ret>": 0, "9": 0}
    runs = [Run(1, int(with_addresses(label, "blocks"), 16)) for label in lengths]
    imputed = impute_runs(Aggregate(dict.fromkeys(runs, Taken(1))), program).runs
    assert [run.end - run.start for run in imputed] == list(lengths.values())


def test_a_repeats_run_is_read_to_its_last_byte_and_no_further():
    program = Program(Elf(FIXTURES / "blocks"))
    program.elf = SimpleNamespace(read=lambda _, size: b"\x90\x90\xc3"[:size])
    for start in 0x1000, 0x1007:
        assert [can_run(program, start, start + size) for size in (2, 3)] == [True, False]


def test_every_preaggregated_count_is_a_sample(tmp_path):
    (tmp_path / "in").write_text("B 1 2 3 0\nF 1 2 4\n")
    (tmp_path / "basic").write_text("S 1 3\nS 2 4\n")
    for name in "in", "basic":
        diagnostics = Diagnostics()
        convert("blocks", tmp_path / name, "--pa", diagnostics=diagnostics)
        assert (diagnostics.account.read, diagnostics.account.used) == (7, 7)


def test_no_usable_sample_is_an_error_only_if_the_binary_was_never_mapped():
    mappings = [event for event in events_of("walk.data") if isinstance(event, Mmap)]
    others = [Lost(1), branches((8, 9))]
    assert convert_events("walk", [*mappings, *others]).fdata.total == 0
    with pytest.raises(InputError, match="could not find a profile matching binary"):
        convert_events("walk", others[1:])
