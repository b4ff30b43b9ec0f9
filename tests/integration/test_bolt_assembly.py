"""Shapes that hand-written assembly has, and compiled code has not, against the real perf2bolt."""

import pytest

from profaudit import api
from profaudit.results.check import Verdict
from support import INPUTS, build, require, run

START, ROOM = 0x210000, 0x20
"""Where the first function is, and how far apart they are."""
TABLE = "nop; 9: .long 0x01020304"

# For each function: its code, and what follows it outside its symbol.
SHAPES = {
    "own table": [("lea 9f(%rip),%rax", TABLE)],
    "own table by address": [("mov 9f(,%rax,4),%eax", TABLE)],
    "a neighbour's table": [("lea 9f(%rip),%rax", ""), ("", TABLE)],
    "a neighbour's table by address": [("mov $9f,%eax", ""), ("", TABLE)],
    "own code": [("jne 9f", "nop; 9: ret")],
    "unnamed code": [("", "nop; call _start; ret")],
    "unused table": [("", TABLE)],
    "traps": [(f"ud1 {operands}", "") for operands in ("1(%eax),%eax", "%ax,%ax", "%r8d,%r9d")],
    "into an instruction": [("jne 9f+1", ""), ("9: mov $0x90909090,%eax", "")],
}


def prepare(folder, text, version, flags, *, size, step=1):
    """A binary, and short runs from every address, which show every block boundary."""
    source, binary, records = folder / "shapes.s", folder / "shapes", folder / "records"
    source.write_text(text + "\n")
    common = "-nostdlib", "-fuse-ld=lld", f"-Wl,-Ttext={START:#x}"
    build("clang-22", *common, *flags, source, "-o", binary)
    with records.open("w") as out:
        for address in range(START, START + size, step):
            out.write(f"B 0 {address:x} 1 0\n")
            for length in range(step, 7, step):
                out.write(f"F {address:x} {address + length:x} 1\n")
    return binary, records, require(f"perf2bolt-{version}")


def check(folder, functions, version, link):
    lines = []
    for number, (code, after) in enumerate([*functions, ("", "")]):
        name = f"f{number}" if number else "_start"
        lines += [f".balign {ROOM}; .globl {name}; .type {name},@function", f"{name}:"]
        lines += ["test %edi,%edi; je 1f; inc %eax; 1: nop", code, "nop; ret"]
        lines += [f".size {name},.-{name}", after]
    # The call gives `.text` a relocation, by which BOLT knows that they were kept.
    text = "\n".join([*lines, ".type last,@function; last: call _start; ret"])
    flags = "-static", *link
    binary, records, tool = prepare(folder, text, version, flags, size=ROOM * len(functions))
    return api.check(binary, records, tool=tool, flags=["--pa"])


def assert_agrees(binary, records, tool, *flags):
    result = api.check(binary, records, tool=tool, flags=["--pa", *flags])
    assert result.verdict is Verdict.AGREE, api.report(result)


@pytest.mark.parametrize(("version", "link"), [(22, ["-Wl,-q"]), (22, []), (19, ["-Wl,-q"])])
def test_shapes(tmp_path, version, link):
    result = check(tmp_path, [f for shape in SHAPES.values() for f in shape], version, link)
    assert result.verdict is Verdict.AGREE, api.report(result)


def test_data_that_seems_to_branch_into_a_function_is_not_the_tools_fault(tmp_path):
    functions = [("jne 9f+1; .byte 6", ""), ("9: mov $0x90909090,%eax", "")]
    result = check(tmp_path, functions, 19, ["-Wl,-q"])
    assert result.verdict is Verdict.INCONCLUSIVE, api.report(result)
    assert "may not read as code" in api.report(result)


def test_the_loader_makes_no_entry_in_a_function_with_no_symbol(tmp_path):
    text = """
    .cfi_startproc; inc %eax; 1: inc %eax; ret; .cfi_endproc
    .globl _start; .type _start,@function; _start: inc %eax; 2: inc %eax; ret; .size _start,5
    .data; .quad 1b, 2b
    """
    assert_agrees(*prepare(tmp_path, text, 22, ["-pie"], size=10))


@pytest.mark.parametrize("version", [19, 22])
def test_yaml_has_no_branch_from_where_none_is(tmp_path, version):
    text = """
    .globl _start; .type _start,@function
    _start: test %edi,%edi; 1: inc %eax; inc %eax; jne 1b; ret; .size _start,.-_start
    """
    binary, records, tool = prepare(tmp_path, text, version, ["-static"], size=1)
    with records.open("a") as out:
        out.writelines(f"B {START + n:x} {START + 2:x} {2**n} 0\n" for n in range(3, 8))
    result = api.check(binary, records, tool=tool, flags=["--pa", "--profile-format=yaml"])
    # Such records are no recording of this binary.
    assert result.verdict is Verdict.BAD_RECORDING, api.report(result)
    assert {stage.state for stage in result.deciding.stages} == {"agree"}


def test_a_call_whose_relocation_lld_has_misplaced(tmp_path):
    """With this flag, lld writes the call as the last input section + 4, which is inside `b`."""
    text = """
    .globl _start; .type _start,@function; _start: nop; .Lcallee: ret; .size _start,8
    .section .text.c,"ax"; .type c,@function; c: bl .Lcallee; ret; .size c,8
    .section .text.b,"ax"; .type b,@function; b: nop; nop; nop; ret; .size b,16
    """
    flags = "--target=aarch64-linux-gnu", "-static", "-Wl,-q,--fix-cortex-a53-843419"
    assert_agrees(*prepare(tmp_path, text, 22, flags, size=32, step=4))


@pytest.mark.parametrize("version", [19, 22])
def test_samples_in_code_that_has_no_symbol_and_no_unwind_entry(tmp_path, version):
    require("qemu-x86_64")
    source, binary, trace = tmp_path / "run.s", tmp_path / "run", tmp_path / "trace"
    source.write_text("""
    .globl run; .type run,@function
    run: mov $300,%ecx; 1: call 2f; dec %ecx; jne 1b; xor %eax,%eax; ret; .size run,.-run
    nop; 2: jmp leaf
    .type leaf,@function; leaf: inc %eax; ret; .size leaf,.-leaf
    """)
    flags = "-O2", "-nostdlib", "-static", "-fuse-ld=lld"
    build("clang-22", *flags, source, INPUTS / "start.c", "-o", binary)
    run("profaudit", "record", "-o", trace, "--period", "29", "--", binary, check=True)
    for flags in ([], ["-w", "yaml"]):
        result = api.check(binary, trace, tool=require(f"perf2bolt-{version}"), flags=flags)
        assert result.verdict is Verdict.AGREE, api.report(result)
