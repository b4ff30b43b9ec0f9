"""The recorder, against counts derived from the source and stacks that a program walks itself."""

import io
import json
import re
import shutil
import struct
from pathlib import Path

import pytest

from profaudit import truth
from profaudit.truth import Sampling, Stacks
from profaudit.truth.truthfile import truth_of
from support import INPUTS, require, run
from support.recording import ARCHITECTURES, compiled, recorded, symbols

BASIC = INPUTS / "basic"


def record_command(*arguments, **options):
    require("qemu-x86_64")
    return run("profaudit", "record", *arguments, **options)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("link", ["-static", "-pie -Wl,--no-dynamic-linker"])
def test_every_taken_branch_and_nothing_else(architecture, link):
    binary = compiled("truth/counted.c", architecture, f"-nostdlib {link}")
    execution, _ = recorded(binary)
    at = symbols(binary)
    call, back = (at["again"], at["leaf"]), (at["leaf"], at["back"])
    loop, hop = (at["loop"], at["again"]), (at["hop"], at["next"])

    # Neither the repeated store nor the system call is a branch. A jump over nothing is one.
    steps = [execution.steps[index] for index in execution.history]
    taken = [(step.source - execution.bias, step.target - execution.bias) for step in steps]
    assert taken == [call, back, loop, call, back, loop, call, back, hop]
    assert bool(execution.bias) == ("pie" in link)

    counts = truth_of(execution, Sampling(1)).instruction_counts()
    expected = {"_start": 1, "again": 3, "loop": 3, "leaf": 3, "fill": 1, "hop": 1, "last": 1}
    assert {name: counts[at[name]] for name in expected} == expected


@pytest.mark.parametrize(
    ("architecture", "flags"),
    [
        ("x86_64", "-O2 -xc++"),
        ("x86_64", "-O0 -static"),
        ("aarch64", "-O2 -xc++"),
        ("aarch64", "-O1 -static"),
    ],
)
def test_stacks_are_those_that_the_frame_pointer_gives(architecture, flags):
    binary = compiled("truth/walk.c", architecture, flags)
    execution, output = recorded(binary)
    (marker,) = (a + execution.bias for name, a in symbols(binary).items() if "reported" in name)
    real = [[int(word, 16) for word in line.split()] for line in output.splitlines()]
    every_branch = truth.samples(execution, Sampling(1, 1, Stacks.WALKED))
    ours = [list(sample.stack[1:]) for sample in every_branch if sample.ip == marker]

    assert len(real) >= 7
    # The program stops walking where libc's frames begin.
    assert [stack[: len(walked)] for stack, walked in zip(ours, real, strict=True)] == real
    assert len(execution.stacks.unwinds) == (4 if "c++" in flags else 1)


def test_a_walk_hides_the_caller_of_a_frameless_function_but_an_exact_stack_does_not():
    binary = compiled("truth/walk.c", "x86_64", "-O0 -static")
    execution, _ = recorded(binary)
    at = symbols(binary)
    walked, exact = (
        next(
            s.stack for s in truth.samples(execution, Sampling(1, 1, k)) if s.ip == at["frameless"]
        )
        for k in (Stacks.WALKED, Stacks.EXACT)
    )
    assert at["main"] < exact[1] < at["main"] + 200
    assert walked[:2] == (exact[0], exact[2])


@pytest.mark.parametrize("name", ["line", "probe-pie", "probe-aarch64"])
def test_a_recording_repeats_byte_for_byte(name, tmp_path):
    flags = ["--period=31", "--depth=16", "--stacks", "--mmap-dir=/fixtures"]
    result = record_command("-o", tmp_path / "trace", *flags, "--", BASIC / name)
    assert result.returncode == 0, result.stderr
    assert "emulated" in result.stderr
    assert (tmp_path / "trace").read_bytes() == (BASIC / f"{name}.stacks.perfscript").read_bytes()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_address_is_mapped_before_it_is_sampled(architecture):
    execution, output = recorded(compiled("truth/misbehave.c", architecture, "-O1"), "dlopen")
    out = io.BytesIO()
    truth.write_perfscript(execution, Sampling.whole_run(), out)
    mapped = {}
    for line in out.getvalue().decode().splitlines():
        if mmap := re.search(r"\[0x(\w+)\(0x(\w+)\) @ \w+ .*\]: r-xp .*/(\w+)", line):
            mapped[mmap[3]] = range(int(mmap[1], 16), int(mmap[1], 16) + int(mmap[2], 16))
        else:
            for address in re.findall(r"0x\w+", line):
                assert any(int(address, 16) in pages for pages in mapped.values())
    assert list(mapped) == ["misbehave", "ld", "libc", "anon", "libm"]
    assert int(output, 16) in mapped["libm"]


def test_a_mapping_leads_to_the_bytes_that_ran():
    from profaudit.truth.x86_64 import decode

    execution, _ = recorded(compiled("truth/misbehave.c", "x86_64", "-O1"), "dlopen")
    for step in execution.steps[::20]:
        mapping = execution.mapping_at(step.start, len(execution.history))
        if mapping.path == "//anon":
            continue
        with Path(mapping.path).open("rb") as file:
            file.seek(step.start - mapping.start + mapping.file_offset)
            code = file.read(step.instructions[-1].end - step.start)
        assert tuple(decode(code, step.start)) == step.instructions


@pytest.mark.parametrize(
    ("deed", "flags", "status", "message"),
    [
        ("fault", [], 3, "handles SIGSEGV"),
        ("close", [], 3, "log ends before the program does"),
        ("coroutine", ["--stacks"], 3, "cannot follow its call stack"),
        ("die", [], 2, "killed by signal 15"),
        ("spin", ["--timeout=1"], 2, "still running after 1 seconds"),
        ("fail", ["--period=100000000"], 2, "no samples"),
    ],
)
def test_what_cannot_be_recorded_rightly_is_refused(deed, flags, status, message, tmp_path):
    binary = compiled("truth/misbehave.c", "x86_64", "-O1 -static")
    (tmp_path / "trace").write_text("an older trace")
    period = [] if deed == "fail" else ["--period=7"]
    result = record_command("-o", tmp_path / "trace", *period, *flags, "--", binary, deed)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert "Traceback" not in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["an older trace"]


@pytest.mark.parametrize(
    ("deed", "flags", "message"),
    [
        ("coroutine", [], "samples"),
        ("ignore", ["--stacks"], "samples"),
        ("fail", [], "exited with status 7"),
        ("spin", ["--max-branches=7000", "--stacks"], "1000 emulated samples of 7000"),
    ],
)
def test_what_looks_similar_is_recorded(deed, flags, message):
    binary = compiled("truth/misbehave.c", "x86_64", "-O1 -static")
    result = record_command("-o", "-", "--period=7", *flags, "--", binary, deed)
    assert (result.returncode, message in result.stderr) == (0, True), result.stderr
    assert result.stdout.startswith("PERF_RECORD_MMAP2 ")


def test_bad_programs_and_bad_usage(tmp_path):
    program = shutil.copy(BASIC / "line", tmp_path / "program")
    elf = bytearray(program.read_bytes())
    (tmp_path / "cut").write_bytes(elf[:100])
    struct.pack_into("<H", elf, 18, 243)
    (tmp_path / "riscv").write_bytes(elf)
    for words, status, message in [
        ("-o t -- ./missing", 2, "No such file"),
        (f"-o t -- {BASIC}/basic.c", 2, "not an ELF executable"),
        ("-o t -- ./cut", 2, "not an ELF executable"),
        ("-o t -- ./riscv", 3, "EM_RISCV"),
        ("-o program -- ./program", 2, "also an input"),
        ("-o t --truth t -- ./program", 2, "the same file"),
        ("-o t --whole-run --depth 1 -- ./program", 2, "--depth 2"),
        ("-o t", 2, "no program"),
    ]:
        result = record_command(*words.split(), cwd=tmp_path)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut", "program", "riscv"]


def test_the_truth_file_says_how_often_each_function_ran(tmp_path):
    flags = ["--whole-run", "--truth", tmp_path / "truth"]
    assert record_command("-o", tmp_path / "t", *flags, "--", BASIC / "line-pie").returncode == 0
    counts = dict(json.loads((tmp_path / "truth").read_text())["instructions"])
    at = symbols(BASIC / "line-pie")

    def fibonacci_calls(n):
        return 1 if n < 2 else 1 + fibonacci_calls(n - 1) + fibonacci_calls(n - 2)

    # Of 150 rounds, 38 call fibonacci, the others checksum, and 30 also forward to checksum.
    assert counts[at["forward"]] == 30
    assert counts[at["checksum"]] == 112 + 30
    assert counts[at["fibonacci"]] == sum(fibonacci_calls(r % 7) for r in range(0, 150, 4))
    assert at["never_called"] not in counts
