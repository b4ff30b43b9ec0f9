"""Ask perf2bolt about every function of some binaries. Usage: PERF2BOLT OUTPUT BINARY...

Each function is asked about alone, since what BOLT decodes depends on what was sampled, and so
that the statistics say whether that one function is simple.
"""

import json
import lzma
import re
import subprocess
import sys
from itertools import pairwise, starmap
from pathlib import Path

REPORTED = re.compile(
    r"traces mismatching .*|out of range traces .*|\d+ (?:out of|functions? with) .*"
)
DIRECT = re.compile(r"(?:j|call|b|cb|tb)[^*]*\s0x([0-9a-f]+) <")
INDIRECT = re.compile(r"jmpq?\s+\*|br\s")
# If a jump goes where its table does not lead, perf2bolt's YAML may credit edges nearby. profref
# counts none, so these functions' jumps are not swept.
REROUTED = ("neighbour", "sized_table", "case_after_gap")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


def functions_of(binary):
    """Each sized function's instructions by address, with those of the padding after it."""
    listing = output_of("llvm-objdump-22", "-dz", "--no-show-raw-insn", binary)
    code = {int(a, 16): text for a, text in re.findall(r"(?m)^ *([0-9a-f]+):\s+(.*)", listing)}
    rows = map(str.split, output_of("llvm-nm-22", "-nS", binary).splitlines())
    sized = {int(r[0], 16): r for r in rows if len(r) == 4 and int(r[1], 16) and r[2] in "tTwW"}
    for start, following in pairwise([*sized, 2**64]):
        _, size, _, name = sized[start]
        end = min(following, start + int(size, 16) + 8)
        yield name, {address: text for address, text in code.items() if start <= address < end}


def steps(code):
    """In at the start, over each boundary, and to each instruction from outside."""
    records = [f"B 0 {min(code):x} 1 0"]
    records += [f"F {first:x} {second:x} 1" for first, second in pairwise(code)]
    records += [f"f {a:x} {a:x} 4\nr {a:x} {a:x} 16" for a in code]
    return "\n".join(records) + "\n"


def branches(name, code):
    """Into and out of each instruction, and from each branch to wherever it can go."""
    records = []
    for address, text in code.items():
        records += [f"B 0 {address:x} 32 1", f"B {address:x} 0 64 2"]
        if direct := DIRECT.match(text):
            records.append(f"B {address:x} {direct[1]} 128 4")
        elif INDIRECT.match(text) and name not in REROUTED:
            records += [f"B {address:x} {target:x} 256 8" for target in code]
    return "\n".join(records) + "\n"


def ask(tool, binary, flags, records, form="fdata"):
    Path("records").write_text(records)
    log = output_of(
        tool, binary, "--pa", "-p", "records", "-o", "out", f"--profile-format={form}", *flags
    )
    return {
        "binary": binary,
        "flags": flags,
        "records": records,
        form: Path("out").read_text(),
        "report": REPORTED.findall(log),
    }


def cases(tool, binary):
    functions = list(functions_of(binary))
    for flags in [[]] if binary.endswith(".plain") else [[], ["--strict=0"]]:
        for _, code in functions:
            yield ask(tool, binary, flags, steps(code))
        yield ask(tool, binary, flags, "".join(steps(code) for _, code in functions))
        yield ask(tool, binary, flags, "".join(starmap(branches, functions)), "yaml")


if __name__ == "__main__":
    tool, output, *binaries = sys.argv[1:]
    answers = [case for binary in binaries for case in cases(tool, binary)]
    Path(output).write_bytes(lzma.compress(json.dumps(answers, indent=0).encode()))
