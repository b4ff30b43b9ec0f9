"""Each code of `doctor`'s, and each that `check` adds, is still given for what it was given for.

Whether a cause is a problem or a note is a judgement, which a later version may correct.
"""

import re
import struct
from textwrap import fill

import pytest

from contract.runs import converter, profaudit
from profaudit import api
from support import INPUTS, require, run

BINARY = INPUTS / "profgen/calls-pie"
MMAP, _, SAMPLES = (INPUTS / "profgen/calls-pie.perfscript").read_text().partition("\n")
MMAP += "\n"
STACKS = (INPUTS / "profgen/calls-pie.stacks.perfscript").read_text()
OTHER_BUILD = MMAP.replace("00:00 0 0", f"<{'ab' * 20}>")
STRANGER = MMAP.replace("1000/1000", "7/7").replace("calls-pie", "stranger")
ELSEWHERE = "7f0000000000 0x7f0000000008/0x7f0000000000/P/-/-/0\n"


def each_sample(change):
    """`change` takes a sample's branch records, and gives others."""
    lines = (line.split() for line in SAMPLES.splitlines())
    return "".join(f" {ip} {' '.join(change(records))}\n" for ip, *records in lines)


def of_process(pid):
    return re.sub(r"(?m)^ ", f" {pid}/{pid} ", SAMPLES)


def codes(binary, trace, **options):
    result = api.doctor(binary, trace, **options)
    return {cause.code for cause in (*result.problems, *result.notes)}


TRACES = {
    "no-samples": MMAP,
    "lost-events": f"{MMAP}PERF_RECORD_LOST lost 50\n{SAMPLES}",
    "wrapped-lines": MMAP + "".join(fill(line, 200) + "\n" for line in SAMPLES.splitlines()),
    "wrong-build-id": OTHER_BUILD + SAMPLES,
    "namesake": OTHER_BUILD.replace("1000/1000", "7/7") + MMAP + of_process(1000),
    "wrong-name": MMAP.replace("calls-pie", "old") + SAMPLES,
    "no-mmap": SAMPLES,
    "late-mmap": SAMPLES + MMAP + SAMPLES,
    "inconsistent-mmap": MMAP.replace("@ 0 ", "@ 0x9000 ") + SAMPLES,
    "slide": MMAP + SAMPLES.replace("4000001", "4000002"),
    "code-mismatch": MMAP + each_sample(lambda records: ["0x4000001441/0x4000001451/P/-/-/0"] * 9),
    "impossible-runs": MMAP + each_sample(reversed),
    "impossible-repeat": MMAP + each_sample(lambda records: [records[0], *records]),
    "ambiguous-process": MMAP + STRANGER + SAMPLES,
    "outside-binary": MMAP + SAMPLES + f" {ELSEWHERE}" * 9,
    "nothing-usable": MMAP + f" {ELSEWHERE}" * 9,
    "other-process": MMAP + STRANGER + of_process(1000) + of_process(7),
    "no-branches": MMAP + SAMPLES + " 40000014d0\n\n" * 9,
    "no-stack": STACKS + SAMPLES,
    "broken-stacks": re.sub(r"(?m)^(\t.*\n)(\t.*\n)+", r"\1", STACKS),
    "frameless-leaves": re.sub(r"\n\n(\t.*\n)\t.*\n\t", r"\n\n\1\t", STACKS),
    "file-offset-frames": re.sub(r"(?m)^(\t +)4000001", r"\1", STACKS),
}


@pytest.mark.parametrize("code", TRACES)
def test_a_fault_of_the_trace_keeps_its_code(tmp_path, code):
    (tmp_path / "trace").write_text(TRACES[code])
    assert code in codes(BINARY, tmp_path / "trace")


@pytest.mark.parametrize(
    ("code", "binary", "trace", "options"),
    [
        ("no-branch-stacks", "bolt/walk", "bolt/basic.data", {}),
        ("damaged", "profgen/calls-pie", "profgen/calls-pie.damaged.perfdata", {"salvage": True}),
        ("stripped-binary", "bolt/names.stripped", "bolt/walk.data", {}),
        ("no-debug-info", "bolt/walk", "bolt/walk.data", {}),
        ("missing-dwo", "causes/lost-dwo", "causes/units.perfscript", {}),
        ("code-without-debug-info", "causes/bare-unit", "causes/units.perfscript", {}),
        ("no-probes", "causes/half-probed", "causes/half-probed.perfscript", {}),
        ("kernel", "profgen/vmlinux", "profgen/kernel-twin.perfscript", {}),
        ("known-bug:two-processes", "profgen/calls-pie", "causes/two-processes.perfscript", {}),
        ("prologue-or-epilogue", "profgen/calls", "profgen/calls.stacks.perfscript", {}),
        (
            "other-pid",
            "bolt/pie",
            "bolt/processes.data",
            {"converter": "perf2bolt", "flags": ["--pid=3"]},
        ),
        (
            "beyond-max-samples",
            "bolt/walk",
            "bolt/walk.data",
            {"converter": "perf2bolt", "flags": ["--max-samples=5"]},
        ),
    ],
)
def test_a_fault_of_a_fixture_keeps_its_code(code, binary, trace, options):
    assert code in codes(INPUTS / binary, INPUTS / trace, **options)


def test_a_recording_of_calls_only_has_filtered_branches(tmp_path):
    data = bytearray((INPUTS / "profgen/calls-pie.perfdata").read_bytes())
    (attribute,) = struct.unpack_from("<Q", data, 24)
    branch_sample_type, any_call = attribute + 72, 1 << 4
    struct.pack_into("<Q", data, branch_sample_type, any_call)
    (tmp_path / "perf.data").write_bytes(data)
    assert "filtered-branches" in codes(BINARY, tmp_path / "perf.data")


def test_a_stack_that_ends_in_code_without_debug_info_keeps_its_code(tmp_path):
    """The sample is in `spin`, which `bare-unit` has no debug info for."""
    records = "0x2013b8/0x2013b0/P/-/-/0  0x2013a3/0x2013b4/P/-/-/0  0x2012b0/0x201390/P/-/-/0"
    (tmp_path / "trace").write_text(f"\n\t          2013b0\n {records}\n")
    assert "frameless-libraries" in codes(INPUTS / "causes/bare-unit", tmp_path / "trace")


def test_a_caller_without_debug_info_keeps_its_code(tmp_path):
    clang, binary = require("clang-22"), tmp_path / "program"
    require("ld.lld-22")
    require("qemu-x86_64")
    flags = "--target=x86_64-linux-gnu", "-O1", "-fno-omit-frame-pointer", "-fno-inline"
    run(clang, *flags, "-c", INPUTS / "start.c", cwd=tmp_path, check=True)
    link = "-nostdlib", "-static", "-fuse-ld=lld", "start.o", "-o", binary
    run(clang, *flags, "-g", INPUTS / "basic/basic.c", *link, cwd=tmp_path, check=True)
    assert profaudit(tmp_path, "record -o trace --period 53 --stacks -- ./program").returncode == 0
    assert "caller-without-debug-info" in codes(binary, tmp_path / "trace")


def causes(binary, trace, **subject):
    return {cause.code for cause in api.check(binary, trace, **subject).judgements[-1].causes}


def test_check_keeps_its_codes_for_the_form_of_a_trace(folder):
    case = folder / "line", folder / "crlf"
    case[1].write_bytes((folder / "line.perfscript").read_bytes().replace(b"\n", b"\r\n"))
    assert "suspect-form" in causes(*case, profile=folder / "wrong.prof")
    choice = 'case "$*" in *crlf*) name=wrong;; *) name=right;; esac'
    converter(folder / "tool", 22, f'{choice}; cp "${{0%/*}}/$name.prof" "$out"')
    assert "misread-form" in causes(*case, tool=folder / "tool")


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("separate-debug-file", ["--strip-debug", "--add-gnu-debuglink=line.debug"]),
        ("zdebug-sections", ["--compress-debug-sections=zlib-gnu"]),
    ],
)
def test_check_keeps_its_codes_for_debug_info_that_llvm_does_not_read(folder, code, change):
    run(require("objcopy"), "--only-keep-debug", "line", "line.debug", cwd=folder, check=True)
    run("objcopy", *change, "line", cwd=folder, check=True)
    assert code in causes(
        folder / "line", folder / "line.perfscript", profile=folder / "wrong.prof"
    )
