"""Where LLVM is wrong by policy, `check` agrees with it, and says by how much both are off."""

import pytest

from profaudit import api
from support import INPUTS, require, run

PROGRAM = """
.text
.globl _start, descend, maybe, other
.type _start,@function
_start:
  call descend
  call maybe
  ud2
.size _start,.-_start

.type descend,@function
descend:
  dec %edi          # +0
  je 1f             # +2
  call descend      # +4
1:ret               # +9
.size descend,.-descend

.type maybe,@function
maybe:
  jne other
  inc %eax
  ret
.size maybe,.-maybe

.type other,@function
other:
  ret
.size other,.-other
"""


def output_of(*command):
    done = run(*command)
    assert done.returncode == 0, done.stderr
    return done.stdout


def symbols(binary):
    rows = map(str.split, output_of(require("llvm-nm-22"), binary).splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def notes_of(binary, trace, tool):
    result = api.check(binary, trace, tool=require(tool))
    assert result
    return {note.code: note.text for note in result.deciding.notes}


@pytest.fixture
def program(tmp_path):
    (tmp_path / "program.s").write_text(PROGRAM)
    flags = ["-nostdlib", "-static", "-fuse-ld=lld", "-Wl,-q"]
    output_of(require("clang-22"), *flags, tmp_path / "program.s", "-o", tmp_path / "program")
    return tmp_path / "program"


def test_calls_credited_twice(tmp_path):
    # 100 times, ping calls pong from a line with a discriminator, and pong calls ping.
    stack = "".join(f"\t{address:16x}\n" for address in (0x201334, 0x20131B, 0x20133D, 0x20137A))
    trace, binary = tmp_path / "trace", INPUTS / "profgen" / "recursion"
    trace.write_text(f"{stack} 0x201316/0x201330/P/-/-/0 0x201338/0x201310/P/-/-/0\n\n" * 100)
    flags = ["--format=text", "--csspgo-preinliner=0", "--gen-cs-nested-profile=0", "--output=-"]
    profile = output_of(
        require("llvm-profgen-22"), f"--binary={binary}", f"--perfscript={trace}", *flags
    )
    assert "pong:200" in profile
    assert " 100 " in notes_of(binary, trace, "llvm-profgen-22")["calls-credited-twice"]


def test_the_fall_through_after_a_self_call(program, tmp_path):
    start, trace = symbols(program)["descend"], tmp_path / "trace"
    call, back = f"T {start + 4:x} {start:x} {start + 2:x} 7", f"{start + 9:x}"
    trace.write_text(f"{call}\nT {back} {back} {back} 5\n")
    assert " 5 " in notes_of(program, trace, "perf2bolt-22")["lost-after-self-calls"]
    trace.write_text(f"{call}\n")
    assert "lost-after-self-calls" not in notes_of(program, trace, "perf2bolt-22")


def test_the_fall_through_into_a_block_that_bolt_added(program, tmp_path):
    # Told that the tail call is the hot way, BOLT gives it a block of its own, next in line.
    (tmp_path / "fdata").write_text("1 _start 5 1 maybe 0 0 90\n1 maybe 0 1 other 0 0 90\n")
    bolted, trace = tmp_path / "bolted", tmp_path / "trace"
    flags = ["--enable-bat", "--reorder-blocks=ext-tsp", "--simplify-conditional-tail-calls=0"]
    output_of(
        require("llvm-bolt-22"), program, "-o", bolted, f"--data={tmp_path / 'fdata'}", *flags
    )
    start = symbols(bolted)["maybe"]
    trace.write_text(f"F {start:x} {start + 2:x} 6\n")
    output_of(require("perf2bolt-22"), bolted, "--pa", "-p", trace, "-o", tmp_path / "fdata")
    assert "1 maybe 0 1 maybe 0 0 6" in (tmp_path / "fdata").read_text()
    assert " 6 " in notes_of(bolted, trace, "perf2bolt-22")["invented-self-calls"]
