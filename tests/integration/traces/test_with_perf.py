"""The readers and writers against perf, the kernel's header, llvm-profgen and perf2bolt."""

import re
import subprocess
from pathlib import Path

import pytest

import support
from profaudit.cli.main import main
from profref.formats.forms import Form, forms_met
from profref.formats.perfdata import abi
from profref.model.trace import Sample
from support import traces as t
from support.traces import i32, read, record, samples_of, u64

BASIC = support.INPUTS / "basic"
BINARY = BASIC / "line-pie"
FLAT, STACKS = BASIC / "line-pie.perfscript", BASIC / "line-pie.stacks.perfscript"


def perf_script(data, *flags):
    shown = ("--show-mmap-events", "--show-task-events", "--show-lost-events")
    result = support.run(support.require("perf"), "script", "-f", "-i", data, *shown, *flags)
    assert result.returncode == 0, result.stderr
    text = data.with_suffix(".txt")
    text.write_text(result.stdout)
    return text


def rich_recording(path, trace):
    """The trace as a second thread's samples, with every field that perf prints as a column."""
    events = read(trace)[0]
    mapping, samples = events[0], samples_of(events)
    samples[0], samples[3] = (samples[n]._replace(branches=()) for n in (0, 3))
    fields = t.IP | t.TID | t.TIME | t.CPU | t.PERIOD | t.BRANCH_STACK
    fields |= t.CALLCHAIN if samples[0].stack else 0

    def trailer(time):
        return i32(42, 43) + u64(time) + i32(1, 0)

    place = mapping.start, mapping.size, mapping.file_offset
    records = [
        record(3, i32(42, 42) + t.string("Web Content") + trailer(1), 1 << 13),
        t.mmap2(42, *place, str(BINARY), trailer=trailer(2)),
        record(7, i32(42, 42, 43, 42) + u64(3) + trailer(3)),
        record(2, u64(1, 37) + trailer(4)),
    ]
    for time, sample in reversed(list(enumerate(samples, 10**9))):
        chain = u64(len(sample.stack) + 1, t.USER_CONTEXT, *sample.stack) if sample.stack else b""
        body = u64(sample.ip) + trailer(time) + u64(1000) + chain + t.branch_stack(sample.branches)
        records.append(record(9, body))
    path.write_bytes(t.perf_file([t.attribute(fields, flags=t.SAMPLE_ID_ALL | 0x100060)], records))
    return samples


def essence(events):
    return [(sample.branches, sample.stack, sample.weight) for sample in samples_of(events)]


@pytest.mark.parametrize("trace", [FLAT, STACKS], ids=["flat", "stacks"])
@pytest.mark.parametrize(
    "fields",
    [
        "+brstack",
        "ip,dso,brstack",
        "pid,ip,dso,brstack",
        "pid,tid,ip,dso,brstack",
        "comm,ip,sym,dso,brstack",
        "period,ip,dso,brstack",
        "comm,tid,period,ip,dso,brstack",
        "event,ip,sym,symoff,dso,brstack",
        "comm,pid,tid,cpu,time,period,event,ip,sym,symoff,dso,brstack",
    ],
)
def test_what_perf_prints_reads_as_the_recording(tmp_path, trace, fields):
    expected = essence(rich_recording(tmp_path / "data", trace))
    assert essence(read(tmp_path / "data")[0]) == expected
    printed = read(perf_script(tmp_path / "data", "-F", fields, "--header"))[0]
    assert essence(printed) == expected
    has_id = re.search(r"\+|[pt]id", fields)
    assert {sample.pid for sample in samples_of(printed)} == {42 if has_id else None}


@pytest.mark.parametrize("fields", ["ip,brstack", "brstack", "pid,brstack", "period,brstack"])
def test_few_columns(tmp_path, fields):
    expected = [s.branches for s in rich_recording(tmp_path / "data", FLAT) if s.branches]
    printed = samples_of(read(perf_script(tmp_path / "data", "-F", fields))[0])
    assert [(s.branches, s.weight) for s in printed if s.branches] == [(b, 1) for b in expected]


def test_every_event_is_as_perf_prints_it(tmp_path):
    rich_recording(tmp_path / "data", FLAT)
    printed = perf_script(tmp_path / "data", "-F", "pid,tid,event,ip,brstack")
    assert read(printed)[0] == read(tmp_path / "data")[0]


def test_perf_injects_a_pipe(tmp_path):
    expected = essence(rich_recording(tmp_path / "data", STACKS))
    words = [support.require("perf"), "inject", "-f", "-i", tmp_path / "data", "-o", "-"]
    piped = subprocess.run(words, capture_output=True, check=True, timeout=60).stdout
    (tmp_path / "pipe").write_bytes(piped)
    events, diagnostics = read(tmp_path / "pipe")
    assert (essence(events), forms_met(diagnostics.account)) == (expected, [Form.PIPE_MODE])


def test_spe_branches_are_those_that_perf_decodes(tmp_path):
    packets = b"".join(
        t.spe_record(0x1000 + 8 * n, 0x2000 + 4 * n, thread=42, missed=True) for n in range(5)
    )
    event = t.attribute(t.IP | t.TID | t.ADDR | t.IDENTIFIER, kind=8, flags=t.SAMPLE_ID_ALL)
    named = record(3, i32(42, 42) + t.string("p") + i32(42, 42) + u64(1))
    announcement, buffer = t.aux_trace(4, packets, thread=42)
    (tmp_path / "data").write_bytes(t.perf_file([event], [announcement, named, buffer]))
    lines = perf_script(tmp_path / "data", "--itrace=b", "-F", "pid,addr,ip").read_text()
    decoded = re.findall(r"(?m)^ *(\d+) +([0-9a-f]+) (?:=>)? +([0-9a-f]+)$", lines)
    ours = [(s.pid, {*s.branches[0][:2]}) for s in samples_of(read(tmp_path / "data")[0])]
    assert ours == [(int(pid), {int(a, 16), int(b, 16)}) for pid, a, b in decoded]
    assert len(ours) == 5


def test_our_numbers_are_the_kernels(tmp_path):
    ours = {f"PERF_SAMPLE_{field.name}": field for field in abi.Field}
    ours |= {f"PERF_FORMAT_{form.name}": form for form in abi.ReadFormat}
    ours |= {f"PERF_RECORD_{kind.name}": kind for kind in abi.Record if kind < 64}
    ours |= {f"PERF_SAMPLE_BRANCH_{b.name}": b for b in abi.BranchType if b.name != "COUNTERS"}
    ours |= {f"PERF_RECORD_{n}": v for n, v in vars(abi).items() if n.startswith("MISC_")}
    ours |= {f"PERF_{n}": v for n, v in vars(abi).items() if n.startswith("CONTEXT_")}
    del ours["PERF_RECORD_MISC_BUILD_ID_SIZE"], ours["PERF_RECORD_MISC_LOST_SAMPLES_BPF"]  # perf's.
    # Newer than Debian 12's header.
    del ours["PERF_RECORD_CALLCHAIN_DEFERRED"], ours["PERF_CONTEXT_USER_DEFERRED"]
    old_flags = [flag for flag in abi.AttributeFlag if flag.name != "DEFER_CALLCHAIN"]
    checks = [f'_Static_assert({name} == {int(v)}ull, "{name}");' for name, v in ours.items()]

    # Let the compiler lay out an attribute and a branch, and read them back with our layouts.
    flags = "".join(f".{flag.name.lower()} = 1, " for flag in old_flags)
    (tmp_path / "abi.c").write_text(f"""
        #include <linux/perf_event.h>
        #include <stdio.h>
        {"".join(checks)}
        struct perf_event_attr a = {{
            .type = 1, .size = 2, .config = 3, .sample_period = 4, .sample_type = 5,
            .read_format = 6, {flags} .precise_ip = 3, .branch_sample_type = 7,
            .sample_regs_user = 8, .sample_regs_intr = 9}};
        struct perf_branch_entry b[] = {{{{1, 2, .mispred = 1}}, {{3, 4, .predicted = 1}}}};
        int main(void) {{ fwrite(b, sizeof b, 1, stdout); fwrite(&a, sizeof a, 1, stdout); }}
    """)
    support.build("gcc", tmp_path / "abi.c", "-o", tmp_path / "abi")
    data = subprocess.run([tmp_path / "abi"], capture_output=True, timeout=60).stdout
    assert list(abi.BRANCH.iter_unpack(data[:48])) == [
        (1, 2, abi.MISPREDICTED),
        (3, 4, abi.PREDICTED),
    ]
    all_flags = sum(old_flags) | 3 << abi.PRECISE_IP_SHIFT
    assert abi.ATTRIBUTE.unpack_from(data, 48) == (1, 2, 3, 4, 5, 6, all_flags, 7, 8, 9)


def convert(trace, form, out, *flags):
    assert main(["convert", f"--trace={trace}", f"--to={form}", f"--output={out}", *flags]) == 0
    return out


def llvm_profile(tmp_path, trace, flag="--perfscript"):
    out = tmp_path / "llvm.prof"
    out.write_text("")
    tool = support.require("llvm-profgen-22")
    support.run(tool, f"--binary={BINARY}", f"{flag}={trace}", "--format=text", f"--output={out}")
    return out.read_text()


def first_without_branches(text):
    return re.sub(r"\n( +\w+) ", r"\n\1\n\1 ", text, count=1)


MISREAD = {
    Form.CARRIAGE_RETURNS: (FLAT, lambda text: text.replace("\n", "\r\n")),
    Form.TRAILING_SPACES: (STACKS, lambda text: text.replace("\n", " \n")),
    Form.EXTRA_COLUMNS: (FLAT, lambda text: text.replace("\n ", "\n p 1.000003: ")),
    Form.SYMBOLS_IN_STACKS: (STACKS, lambda text: re.sub(r"(\t.*)", r"\1 left", text)),
    Form.CHANGED_INDENTATION: (STACKS, lambda text: re.sub(r"(?m)^[ \t]+", "", text)),
    Form.SPLIT_SAMPLES: (STACKS, lambda text: text.replace("\n", "\n\n")),
    Form.TABS_BETWEEN_BRANCHES: (FLAT, lambda text: text.replace("0  0x", "0\t0x")),
    Form.DIGIT_BEFORE_MMAP: (FLAT, lambda text: "123456 " + text),
    Form.DELETED_FILE: (FLAT, lambda text: text.replace("line-pie\n", "line-pie (deleted)\n")),
    Form.LONE_ADDRESS_FIRST: (FLAT, first_without_branches),
}


@pytest.mark.parametrize("form", MISREAD, ids=lambda form: form.name)
def test_llvm_misreads_a_noted_form_and_reads_its_conversion(tmp_path, form):
    plain, edit = MISREAD[form]
    edited = tmp_path / "edited"
    edited.write_bytes(edit(plain.read_text()).encode())
    right = llvm_profile(tmp_path, plain)
    assert forms_met(read(edited)[1].account) == [form]
    assert llvm_profile(tmp_path, edited) != right
    for flags in [], [f"--binary={BINARY}"]:
        converted = convert(edited, "perfscript", tmp_path / "plain", *flags)
        assert llvm_profile(tmp_path, converted) == right
        assert forms_met(read(converted)[1].account) == []


def test_perf_and_llvm_profgen_read_our_perf_data(tmp_path):
    data = convert(FLAT, "perfdata", tmp_path / "data")
    printed = read(perf_script(data, "-F", "ip,brstack"))[0]
    assert printed == read(FLAT)[0]
    assert any(isinstance(event, Sample) for event in printed)
    assert llvm_profile(tmp_path, data, "--perfdata") == llvm_profile(tmp_path, FLAT) != ""


def test_perf2bolt_makes_one_profile_of_each_form(tmp_path):
    support.require("perf")
    tool = Path(support.require("llvm-bolt-22")).resolve().with_name("perf2bolt")

    def fdata(form, convert_flags, *flags):
        trace = convert(FLAT, form, tmp_path / "trace", *convert_flags)
        support.run(tool, BINARY, "-p", trace, "-o", tmp_path / "fdata", *flags, check=True)
        return sorted((tmp_path / "fdata").read_text().splitlines())

    direct = fdata("perfdata", [])
    assert len(direct) > 10
    assert fdata("perfdata", [f"--binary={BINARY}"]) == direct
    assert fdata("preagg", [f"--binary={BINARY}"], "--pa") == direct
