"""Shapes that hand-written assembly has, and compiled code has not, against the real perf2bolt."""

import pytest

from profaudit import api
from profaudit.check.result import Verdict
from support import require, run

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
    "unused table": [("", TABLE)],
    "traps": [(f"ud1 {operands}", "") for operands in ("1(%eax),%eax", "%ax,%ax", "%r8d,%r9d")],
    "into an instruction": [("jne 9f+1", ""), ("9: mov $0x90909090,%eax", "")],
}


def check(folder, functions, version, link):
    """With a run over each two neighbouring bytes, so that every fall-through edge shows."""
    require("perf")
    lines = []
    for number, (code, after) in enumerate([*functions, ("", "")]):
        name = f"f{number}" if number else "_start"
        lines += [f".balign {ROOM}; .globl {name}; .type {name},@function", f"{name}:"]
        lines += ["test %edi,%edi; je 1f; inc %eax; 1: nop", code, "nop; ret"]
        lines += [f".size {name},.-{name}", after]
    source, binary, records = folder / "shapes.s", folder / "shapes", folder / "records"
    # The call gives `.text` a relocation, by which BOLT knows that they were kept.
    source.write_text("\n".join([*lines, ".type last,@function; last: call _start; ret\n"]))
    flags = "-nostdlib", "-static", "-fuse-ld=lld", f"-Wl,-Ttext={START:#x}", *link
    run(require("clang-22"), *flags, source, "-o", binary, check=True)
    addresses = range(START, START + ROOM * len(functions))
    runs = (f"B 0 {a:x} 1 0\nF {a:x} {a + size:x} 1\n" for a in addresses for size in range(1, 7))
    records.write_text("".join(runs))
    return api.check(binary, records, tool=require(f"perf2bolt-{version}"), flags=["--pa"])


@pytest.mark.parametrize(("version", "link"), [(22, ["-Wl,-q"]), (22, []), (19, ["-Wl,-q"])])
def test_shapes(tmp_path, version, link):
    result = check(tmp_path, [f for shape in SHAPES.values() for f in shape], version, link)
    assert result.verdict is Verdict.AGREE, api.report(result)


def test_data_that_seems_to_branch_into_a_function_is_not_the_tools_fault(tmp_path):
    functions = [("jne 9f+1; .byte 6", ""), ("9: mov $0x90909090,%eax", "")]
    result = check(tmp_path, functions, 19, ["-Wl,-q"])
    assert result.verdict is Verdict.INCONCLUSIVE, api.report(result)
    assert "may not read as code" in api.report(result)
