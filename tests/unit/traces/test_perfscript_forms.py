"""Every ordinary way to print or save a trace gives the samples of the plain form."""

import bz2
import gzip
import lzma
import re

import pytest
import zstandard

from profref.formats.forms import Form, forms_met
from profref.model.trace import Comm, Exit, Fork, Lost, Mmap, Sample
from support.traces import codes, read, samples_of

MMAP = "PERF_RECORD_MMAP2 42/42: [0x401000(0x1000) @ 0x1000 08:01 77 0]: r-xp /a/p\n"
MAPPING = Mmap(42, 0x401000, 0x1000, 0x1000, "/a/p")
BR = " 0x401055/0x401040/P/-/-/3/  0x4010aa/0x401050/M/-/-/12/ "
BRANCHES = ((0x401055, 0x401040, False, 0), (0x4010AA, 0x401050, True, 0))
IP = "           401044"
FRAMES = "\t          401044\n\t          4010a6\n\t          401100\n"
STACK = (0x401044, 0x4010A6, 0x401100)
FLAT = f"{MMAP}{IP}{BR}\n{IP}{BR}\n"
STACKS = f"{MMAP}\n{FRAMES}{BR}\n\n{FRAMES}{BR}\n"


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "trace ü"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return load


def test_the_plain_forms_need_no_remark(load):
    for text, stack in (FLAT, ()), (STACKS, STACK):
        events, diagnostics = load(text)
        assert events == [MAPPING, *[Sample(BRANCHES, stack, 0x401044)] * 2]
        assert (diagnostics.warnings, diagnostics.account.tallies) == ([], {})
        assert diagnostics.account.read == 2


SAVED = {
    "crlf": (lambda t: t.replace("\n", "\r\n"), Form.CARRIAGE_RETURNS),
    "cr": (lambda t: t.replace("\n", "\r"), Form.CARRIAGE_RETURNS),
    "mixed line ends": (lambda t: t.replace("\n", "\r\n", 2), Form.CARRIAGE_RETURNS),
    "trailing spaces": (lambda t: t.replace("\n", "  \n"), Form.TRAILING_SPACES),
    "bom": (lambda t: "\ufeff" + t, None),
    "no final newline": (lambda t: t[:-1], None),
    "squeezed": (lambda t: re.sub(" +", " ", t), None),
    "all white space squeezed": (lambda t: re.sub("[ \t]+", " ", t), None),
    "trimmed": (lambda t: re.sub(" +\n", "\n", t), None),
    "tabs expanded": (lambda t: t.expandtabs(), None),
    "tabs expanded to 4": (lambda t: t.expandtabs(4), None),
    "no blank lines": (lambda t: t.replace("\n\n", "\n"), None),
    "indentation lost": (lambda t: re.sub(r"(?m)^[ \t]+", "", t), ...),
    "all indented": (lambda t: re.sub(r"(?m)^(?=.)", "    ", t), ...),
    "double-spaced": (lambda t: t.replace("\n", "\n\n"), ...),
    "tabs between entries": (lambda t: t.replace("/  0x", "/\t0x"), Form.TABS_BETWEEN_BRANCHES),
    "upper case": (lambda t: t.replace("aa", "AA").replace("a6", "A6"), None),
    "utf-16": (lambda t: t.encode("utf-16"), Form.UTF16),
    "utf-16 big-endian, no bom": (lambda t: t.encode("utf-16-be"), Form.UTF16),
    "gzip": (lambda t: gzip.compress(t.encode()), Form.COMPRESSED),
    "xz": (lambda t: lzma.compress(t.encode()), Form.COMPRESSED),
    "bzip2": (lambda t: bz2.compress(t.encode()), Form.COMPRESSED),
    "zstd": (lambda t: zstandard.compress(t.encode()), Form.COMPRESSED),
    "zstd in two frames": (
        lambda t: zstandard.compress(t[:99].encode()) + zstandard.compress(t[99:].encode()),
        Form.COMPRESSED,
    ),
    "gzip of utf-16 with crlf": (
        lambda t: gzip.compress(t.replace("\n", "\r\n").encode("utf-16")),
        ...,
    ),
}


@pytest.mark.parametrize("plain", [FLAT, STACKS], ids=["flat", "stacks"])
@pytest.mark.parametrize("name", SAVED)
def test_ways_of_saving(load, plain, name):
    save, form = SAVED[name]
    events, diagnostics = load(save(plain))
    assert events == load(plain)[0]
    if form is not ...:
        assert forms_met(diagnostics.account) == ([form] if form else [])


@pytest.mark.parametrize(
    ("name", "form"),
    [("indentation lost", Form.CHANGED_INDENTATION), ("double-spaced", Form.SPLIT_SAMPLES)],
)
def test_some_edits_harm_llvm_only_with_stacks(load, name, form):
    save = SAVED[name][0]
    assert forms_met(load(save(FLAT))[1].account) == []
    assert forms_met(load(save(STACKS))[1].account) == [form]


@pytest.mark.parametrize(
    ("columns", "ip", "pid", "event"),
    [
        ("", None, None, ""),
        ("   42 ", None, 42, ""),
        (" 4242 ", None, None, ""),
        ("      1000 ", None, None, ""),
        (f"        42 {IP}", 0x401044, None, ""),  # A period that happens to be a pid.
        (f"3 {IP}", 0x401044, None, ""),  # From `uniq -c`, but it looks like a pid.
        (f"   42/43    {IP}", 0x401044, 42, ""),
        (f"  777/778   {IP}", 0x401044, 777, ""),
        (f"     Web Content    42/43    [001]     1.000003:       1000 cycles:u: {IP}",
         0x401044, 42, "cycles:u"),
        (f"        Thread 7    42     1.000003: cpu/event=0xc4,umask=0x20/upp: {IP}",
         0x401044, 42, "cpu/event=0xc4,umask=0x20/upp"),
        (f"     kworker/0:1    42 {IP}", 0x401044, 42, ""),
        (f"           sshd:    42     1.000003: {IP}", 0x401044, 42, ""),
        (f"       #1 worker    42     1.000003: {IP}", 0x401044, 42, ""),
        (f"              dd {IP}", 0x401044, None, ""),
        ("Web Content 42/43 [001] 1.000003: 1000 cycles:u: 401044", 0x401044, 42, "cycles:u"),
        (f"{IP} left+0x10", 0x401044, None, ""),
        (f"{IP} f<(1 > 2 )>", 0x401044, None, ""),
        (f"{IP} face (/a/p)", 0x401044, None, ""),
        (f"{IP} std::array<int, 3>::operator/(int, char const*) const+0x1 (/my app/p (deleted))",
         0x401044, None, ""),
        (f"{IP} [unknown] ([kernel.kallsyms])", 0x401044, None, ""),
        (f"{IP} -[Greeter greet:] (/a/p)", 0x401044, None, ""),
    ],
)  # fmt: skip
def test_columns(load, columns, ip, pid, event):
    events, _ = load(f"{MMAP}{columns}{BR}\n")
    assert events == [MAPPING, Sample(BRANCHES, (), ip, pid, event=event)]


def test_llvm_allows_one_number_before_the_branches(load):
    assert forms_met(load(f"{MMAP} 4242 {BR}\n")[1].account) == []
    assert forms_met(load(f"{MMAP} 4242 {IP}{BR}\n")[1].account) == [Form.EXTRA_COLUMNS]


def test_a_thread_id_stands_for_its_process(load):
    events, _ = load(f"{MMAP}PERF_RECORD_FORK(42:43):(42:42)\n p    43  1.000003: {IP}{BR}\n")
    assert events == [MAPPING, Sample(BRANCHES, (), 0x401044, 42)]


@pytest.mark.parametrize(
    "entry",
    [
        "0x1/0x2",
        "0x1/0x2/P/-/-/3",
        "0x1/0x2/-/X/A/0",
        "0x1/0x2/PN/-/-/3/COND/-",
        "0x1/0x2/P/-/-/3/COND/NON_SPEC_CORRECT_PATH",
        "0x1/0x2/P/-/-/3//-",
        "0x1(/a/p)/0x2(/lib (old)/x y.so)/P/-/-/3/",
        "0x1 (/b/p)/0x2 ([kernel.kallsyms])/P/-/-/3/",
    ],
)
def test_spellings_of_a_branch(load, entry):
    events, _ = load(f"{IP} {entry}  {entry}\n")
    assert events == [Sample(((1, 2, False, int("COND" in entry)),) * 2, ip=0x401044)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("MMAP 42/42: [0x1000(0x2000) @ 0]: x /a/p", Mmap(42, 0x1000, 0x2000, 0, "/a/p")),
        ("MMAP -1/0: [0xf000(0x1000) @ 0xf000]: x [kernel.kallsyms]_text",
         Mmap(-1, 0xF000, 0x1000, 0xF000, "[kernel.kallsyms]_text")),
        ("MMAP2 42/43: [0x1000(0x2000) @ 0 08:01 7 0]: rw-p /a/p",
         Mmap(42, 0x1000, 0x2000, 0, "/a/p", executable=False, writable=True)),
        ("MMAP2 42/42: [0x1000(0x2000) @ 0x1000 <d27a>]: r-xp /a/p",
         Mmap(42, 0x1000, 0x2000, 0x1000, "/a/p", build_id=b"\xd2\x7a")),
        ("MMAP2 42/42: [0x7F000(0x2000) @ 0 00:00 0 0]: r-xp /my app/é]: p (deleted)",
         Mmap(42, 0x7F000, 0x2000, 0, "/my app/é]: p (deleted)")),
        ("COMM: a:b c:42/42", Comm(42, "a:b c")),
        ("COMM exec: p:42/42", Comm(42, "p", by_exec=True)),
        ("COMM: worker:42/43", None),
        ("FORK(43:43):(42:42)", Fork(43, 42)),
        ("FORK(42:43):(42:42)", None),
        ("EXIT(42:42):(1:1)", Exit(42)),
        ("EXIT(42:43):(1:1)", None),
        ("LOST lost 37", Lost(37)),
        ("LOST_SAMPLES lost 37", None),
        ("SWITCH OUT preempt", None),
        ("FINISHED_ROUND", None),
    ],
)  # fmt: skip
@pytest.mark.parametrize("columns", ["", "  Web Content    42 [001]     1.000003: "])
def test_records(load, columns, line, expected):
    events, _ = load(f"{columns}PERF_RECORD_{line}\n{IP}{BR}\n")
    assert events[:-1] == ([expected] if expected else [])


@pytest.mark.parametrize("plain", [FLAT, STACKS], ids=["flat", "stacks"])
def test_lines_that_are_no_records_are_skipped_and_counted(load, plain):
    noise = [
        "# ========",
        "# cmdline : perf record -b ./p PERF_RECORD_MMAP 0x1/0x2/P/-/-/0",
        "// 0x1/0x2/P/-/-/0 is a call",
        " ; a note",
        "Warning:",
        "5 out of order events recorded.",
        "Processed 1234 events and lost 2 chunks!",
        "Check IO/CPU overload!",
        "Failed to open /tmp/perf-42.map, continuing without symbols",
        "Bad",
    ]
    block = "\n".join(noise) + "\n"
    events, diagnostics = load(block + plain.replace(BR + "\n", BR + "\n" + block))
    assert events == load(plain)[0]
    assert diagnostics.account.tallies == {"skipped-lines": 3 * len(noise)}


@pytest.mark.parametrize("count", [3, 2**32, 2**53 + 1, 2**62, 2**63, 2**64 - 1])
@pytest.mark.parametrize("sample", [IP + BR, BR, FRAMES + BR], ids=["flat", "no ip", "stack"])
def test_counts_are_exact(load, count, sample):
    events, diagnostics = load(f"{MMAP}{count}\n{sample}\n\n{sample}\n")
    assert [sample.weight for sample in samples_of(events)] == [count, 1]
    assert diagnostics.account.read == count + 1


@pytest.mark.parametrize("text", [f"  3\n{IP}{BR}", f"3 \n{IP}{BR}", f"3\n401044{BR}"])
def test_a_count_that_was_moved(load, text):
    assert load(f"{MMAP}{text}\n")[0][1:] == [Sample(BRANCHES, ip=0x401044, weight=3)]


@pytest.mark.parametrize("ip", [IP, " 401044", "401044"])
def test_a_sample_without_branches_is_not_a_count(load, ip):
    events, _ = load(f"{MMAP}{ip}\n{ip}\n{ip}{BR}\n{ip}\n")
    lone = Sample(ip=0x401044)
    assert events[1:] == [lone, lone, Sample(BRANCHES, ip=0x401044), lone]


def test_a_decimal_leaf_indented_like_its_caller_is_a_frame(load):
    assert load(f"{MMAP}  999999\n  4010a6\n{BR}\n")[0][1].stack == (0x999999, 0x4010A6)


def test_a_stack_without_branches_does_not_join_the_next(load):
    events, _ = load(f"{MMAP}\n{FRAMES}\n\n{FRAMES}{BR}\n\n{FRAMES}\n")
    assert [(s.stack, s.branches) for s in events[1:]] == [
        (STACK, ()),
        (STACK, BRANCHES),
        (STACK, ()),
    ]


@pytest.mark.parametrize(
    ("header", "pid", "event"),
    [
        ("p    42 cycles: ", 42, "cycles"),
        ("cc1    42/43     1.000003:       1000 cycles:u: ", 42, "cycles:u"),
        ("cc1 ", None, ""),
        ("    7/8     ", 7, ""),
        ("   42 ", 42, ""),
        ("123456 ", None, ""),
        ("      1000 ", None, ""),
    ],
)
def test_columns_above_a_stack_are_not_a_count(load, header, pid, event):
    events, diagnostics = load(MMAP + f"{header}\n{FRAMES}{BR}\n" * 2)
    assert events[1:] == [Sample(BRANCHES, STACK, 0x401044, pid, event=event)] * 2
    assert "skipped-lines" not in diagnostics.account.tallies


def test_stacks_with_symbols_inlined_frames_and_source_lines(load):
    frames = (
        "\t          401044 helper+0x4 (inlined)\n  p.c:3 (inlined)\n"
        "\t          401044 ns::left(int, char)+0x4 (/a/p)\n  p.c:12\n"
        "\t          4010a6 [unknown] (/a/p)\n  p[10a6]\n\t          401100 main (/a/p)\n"
    )
    events, diagnostics = load(f"{MMAP}\n{frames}{BR}\n")
    assert events[1].stack == STACK
    assert Form.SYMBOLS_IN_STACKS in forms_met(diagnostics.account)


def test_file_offsets_are_resolved_in_the_process_that_ran(load):
    other = MMAP.replace("42/42", "50/50").replace("0x401000", "0x7f0000")
    frames = "\tffffffff81000010 ([kernel.kallsyms])\n\t 1044 (/a/p)\n\t 10a6 (/a/p)\n"
    events, diagnostics = load(f"{MMAP}{other}\n{frames}{BR}\n")
    assert events[2].stack == (0xFFFFFFFF81000010, 0x401044, 0x4010A6)
    assert Form.FILE_OFFSET_FRAMES in forms_met(diagnostics.account)
    assert diagnostics.warnings == []


@pytest.mark.parametrize("leaf", [0x401044, 0x801044])
def test_in_a_large_binary_the_newest_branch_tells_offsets_from_addresses(load, leaf):
    large = MMAP.replace("(0x1000)", "(0x900000)")
    events, _ = load(f"{large}\n\t{leaf:16x} (/a/p)\n 0x801055/0x801040/P/-/-/3/\n")
    assert events[1].stack == (0x801044,)


@pytest.mark.parametrize("mmap", [MMAP, ""], ids=["mapped", "no mmap"])
def test_file_offsets_without_the_dso_get_one_warning(load, mmap):
    _, diagnostics = load(mmap + f"\n{FRAMES.replace('401', '  1')}{BR}\n" * 2)
    assert codes(diagnostics) == ["file-offset-frames"]
    assert "ip,dso,brstack" in diagnostics.warnings[0].text


def test_basic_and_memory_samples(load):
    text = f"{MMAP}   42 cycles:u: {IP}\n   42 cpu/mem-loads/P:     7ffc00001230{IP}\n"
    events, _ = load(text, need_branches=False)
    assert events[1:] == [
        Sample(ip=0x401044, pid=42, event="cycles:u"),
        Sample(ip=0x401044, pid=42, data_address=0x7FFC00001230, event="cpu/mem-loads/P"),
    ]


def test_crlf_split_between_two_reads(load, monkeypatch):
    expected = load(STACKS)[0]
    for size in (1, 7):
        monkeypatch.setattr("profref.formats.source.BLOCK_SIZE", size)
        assert load(STACKS.replace("\n", "\r\n").encode("utf-16"))[0] == expected
