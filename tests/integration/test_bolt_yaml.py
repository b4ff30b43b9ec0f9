"""YAML and perf2bolt's reports, against perf2bolt 22 and llvm-bolt 22."""

import re

import pytest

from profaudit import api
from support import INPUTS, build, require, run
from support.bolt import FIXTURES

RECORDED = {
    "x86-64": (INPUTS / "basic/line", INPUTS / "basic/line.perfscript"),
    "aarch64": (INPUTS / "basic/line-aarch64", INPUTS / "basic/line-aarch64.perfscript"),
}

# `first` and `second` share a resolver, so each has a PLT entry, and both have one name.
SOURCE = """
volatile int sink;
static void work(void) { sink++; }
static void *resolve(void) { return work; }
void first(void) __attribute__((ifunc("resolve")));
void second(void) __attribute__((ifunc("resolve")));
int main(int count, char **words) {
  for (int i = 0; i < 2000; i++) words[1][0] == '1' ? first() : second();
  return 0;
}
"""


def test_a_call_through_either_of_two_plt_entries_of_one_name_agrees(tmp_path):
    require("qemu-aarch64")
    program, trace = tmp_path / "program", tmp_path / "trace"
    flags = "--target=aarch64-linux-gnu -O0 -static -fuse-ld=lld -Wl,-q -xc -"
    build("clang-22", *flags.split(), "-o", program, input=SOURCE)
    for entry in "12":
        sampling = "--period", "97", "--depth", "16"
        run("profaudit", "record", "-o", trace, *sampling, "--", program, entry, check=True)
        case = "--binary", program, "--trace", trace, "--tool", require("perf2bolt-22")
        result = run("profaudit", "check", *case, "--", "--profile-format=yaml")
        assert result.returncode == 0, result.stdout + result.stderr


# The first jump's table is loaded in an earlier block, so BOLT lets it go to every table's cases.
TWO_TABLES = """
        .globl  main
        .type   main, @function
main:   lea     first(%rip), %rdx
        and     $1, %edi
        jz      .Lc
.Lone:  movslq  (%rdx,%rdi,4), %rax
        add     %rdx, %rax
        jmp     *%rax
.La:    ret
.Lb:    lea     second(%rip), %rcx
        movslq  (%rcx,%rdi,4), %rax
        add     %rcx, %rax
        jmp     *%rax
.Lc:    ret
.Ld:    xor     %eax, %eax
        ret
        .size   main, . - main
        .section .rodata
first:  .long   .La - first, .Lb - first
second: .long   .Lc - second, .Ld - second
"""

# llvm-bolt moves `main`. It cannot decode `opaque`, which is then without blocks.
ENTRY_INTO_OPAQUE = """
        .globl  main, opaque, inside
        .type   main, @function
main:   call    inside
        ret
        .size   main, . - main
        .type   opaque, @function
opaque: nop
inside: xor     %eax, %eax
        ret
        .byte   0x06, 0x06
        .size   opaque, . - opaque
"""


@pytest.mark.parametrize(
    ("source", "is_bolted"),
    [(TWO_TABLES, False), (ENTRY_INTO_OPAQUE, True)],
    ids=["table", "entry"],
)
def test_code_that_bolt_understands_in_part_agrees(source, is_bolted, tmp_path):
    require("qemu-x86_64")
    program, trace = tmp_path / "program", tmp_path / "trace"
    flags = "-fuse-ld=lld -no-pie -Wl,-q -xassembler -"
    build("clang-22", *flags.split(), "-o", program, input=source)
    if is_bolted:
        original = program.rename(tmp_path / "original")
        build("llvm-bolt-22", original, "-o", program, "--enable-bat", "--lite=0")
    run("profaudit", "record", "-o", trace, "--period=1", "--depth=2", "--", program, check=True)
    flags = ["--profile-format=yaml"]
    result = api.check(program, trace, tool=require("perf2bolt-22"), flags=flags)
    assert [stage.state for stage in result.deciding.stages] == ["agree", "agree"]


def converted(tool, binary, trace, folder, *flags):
    """The YAML, and what the tool said."""
    data, profile = folder / "perf.data", folder / "profile.yaml"
    run("profaudit", "convert", "--trace", trace, "--to", "perfdata", "-o", data, check=True)
    done = run(tool, binary, "-p", data, "-o", profile, "--profile-format=yaml", *flags, check=True)
    return profile, done.stdout + done.stderr


def optimized(binary, profile, *flags):
    """llvm-bolt's code, and what it said."""
    out, layout = profile.with_name("bolted"), ("--reorder-blocks=ext-tsp", "--split-functions")
    command = require("llvm-bolt-22"), binary, "-o", out, f"--data={profile}", *layout, *flags
    done = run(*command, check=True)
    return out.read_bytes(), done.stdout + done.stderr


@pytest.mark.parametrize("machine", RECORDED)
def test_llvm_bolt_makes_the_same_code_from_our_yaml(machine, tmp_path):
    binary, trace = RECORDED[machine]
    flags = ["--profile-ignore-hash"] * (machine == "aarch64")
    theirs, _ = converted(require("perf2bolt-22"), binary, trace, tmp_path)
    expected, _ = optimized(binary, theirs, *flags)
    ours, said = converted("profref-perf2bolt", binary, trace, tmp_path)
    assert ("--profile-ignore-hash" in said) == bool(flags)
    assert optimized(binary, ours, *flags)[0] == expected
    ours.write_text(re.sub(r"cnt: \d+", "cnt: 0", ours.read_text()))
    assert optimized(binary, ours, *flags)[0] != expected


@pytest.mark.parametrize(
    ("field", "is_stale"),
    [(r"    nblocks: +", True), (r"    hash: +", True), (r" +insns: +", False)],
)
def test_a_wrong_shape_fails(field, is_stale, tmp_path):
    case = RECORDED["x86-64"]
    profile, _ = converted(require("perf2bolt-22"), *case, tmp_path)
    assert api.check(*case, profile=profile)
    profile.write_text(re.sub(rf"(?m)^({field})\w+", r"\g<1>99", profile.read_text()))
    assert api.check(*case, profile=profile).verdict is api.Verdict.NEW_DIVERGENCE
    assert ("stale" in optimized(case[0], profile)[1]) == is_stale


def test_a_verdict_on_hashes_that_are_not_known_is_not_exact(tmp_path):
    profile, _ = converted(require("perf2bolt-22"), *RECORDED["aarch64"], tmp_path)
    result = api.check(*RECORDED["aarch64"], profile=profile)
    assert result
    assert "hashes were not verified" in result.summary
    assert "exactly" not in result.summary


@pytest.mark.parametrize("name", ["walk", "bat"])
def test_the_density_and_the_fragments_are_reported_as_by_perf2bolt(name, tmp_path):
    def reports(tool):
        files = FIXTURES / name, "-p", FIXTURES / f"{name}.data", "-o", tmp_path / "out"
        done = run(tool, *files, "-v=1", "--show-density", check=True)
        wanted = r"density >= .*|with [\d.]+x more samples|marking .* as a fragment of .*"
        return sorted(re.findall(wanted, done.stdout + done.stderr))

    theirs = reports(require("perf2bolt-22"))
    assert theirs
    assert reports("profref-perf2bolt") == theirs
