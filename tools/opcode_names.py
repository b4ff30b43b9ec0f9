"""Measure what llvm-mc calls each x86-64 encoding, and print profref's table of opcode names.

    python tools/opcode_names.py llvm-mc-22 llvm-mc-19 llvm-mc-23 \\
        > ref/profref/bolt/program/opcodes.txt

The names are the first tool's. The others show which of them differ between versions.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import iced_x86 as iced

from profref.bolt.program.opcodes import MEASURED_PREFIXES, Encoding, encoding_of

HEADER = """\
# Written by tools/opcode_names.py, from LLVM {versions}.
# iced's opcode; r or m, for register or memory; LLVM's name; then PREFIXES=NAME for exceptions.
# ? is no name. A name with ~ is another in one of the other versions."""

SEPARATOR = bytes.fromhex("48b8 1122334455667788")
SEPARATOR_TEXT = re.compile(r".*movabsq\s+\$-8613303245920329199,.*")
EXAMPLES = 3
"""Of each encoding. If LLVM names them differently, it has no name."""


def opcodes() -> Iterator[bytes]:
    """Prefixes and opcode bytes of the legacy and VEX encodings. AVX-512 is left out."""
    escapes = b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"
    not_opcodes = {*range(0x40, 0x50), *bytes.fromhex("0f262e363e6264656667c4c5f0f2f3")}
    for prefixes, rex, escape in product(MEASURED_PREFIXES, (b"", b"\x41", b"\x48"), escapes):
        for byte in range(256):
            if escape or byte not in not_opcodes:
                yield bytes.fromhex(prefixes) + rex + escape + bytes([byte])
    for table, wide, low_bits, byte in product((1, 2, 3), (0, 0x80), range(8), range(256)):
        yield bytes([0xC4, 0xE0 | table, wide | 0x78 | low_bits, byte])


def examples() -> dict[Encoding, list[bytes]]:
    found: dict[Encoding, list[bytes]] = defaultdict(list)
    memory = [bytes([field << 3 | 4, 0x11]) for field in range(8)]
    registers = [bytes([byte]) for byte in range(0xC0, 0x100)]
    for opcode, operands in product(opcodes(), memory + registers):
        data = opcode + operands + bytes(9)
        decoded = iced.Decoder(64, data).decode()
        if decoded.encoding in (iced.EncodingKind.LEGACY, iced.EncodingKind.VEX) and decoded:
            known, data = found[encoding_of(data, decoded)], data[: decoded.len]
            if data not in known:
                known[EXAMPLES - 1 :] = [data]  # The first ones, and the last.
    return found


def llvm_names(tool: str, instructions: Sequence[bytes]) -> dict[bytes, str]:
    """`?` where LLVM does not see exactly one instruction."""
    groups = (group for data in instructions for group in (data, SEPARATOR))
    text = "".join(f"[{' '.join(map(hex, group))}]\n" for group in groups)
    command = [tool, "--disassemble", "--show-inst", "--triple=x86_64"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=600)
    parts = SEPARATOR_TEXT.split(done.stdout)[:-1]
    names = (re.findall(r"<MCInst #\d+ (\w+)", part) for part in parts)
    return {
        data: found[0] if len(found) == 1 else "?"
        for data, found in zip(instructions, names, strict=True)
    }


def rows(tools: Sequence[str]) -> Iterator[str]:
    encodings = examples()
    instructions = [data for group in encodings.values() for data in group]
    first, *others = (llvm_names(tool, instructions) for tool in tools)
    by_opcode: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for (code, form, prefixes), group in sorted(encodings.items()):
        name, *rest = {first[data] for data in group}
        differs = any(other[data] != name for other in others for data in group)
        by_opcode[code, form][prefixes] = "?" if rest or name == "?" else name + "~" * differs
    for (code, form), names in by_opcode.items():
        usual = names[min(names, key=len)]
        exceptions = [f"{prefixes}={name}" for prefixes, name in names.items() if name != usual]
        if usual != "?" or exceptions:
            yield " ".join([code, form, usual, *exceptions])


def version(tool: str) -> str:
    text = subprocess.run([tool, "--version"], capture_output=True, text=True, timeout=60).stdout
    return str(re.findall(r"version (\d+)", text)[0])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tools", nargs="+", metavar="LLVM-MC")
    tools = parser.parse_args().tools
    print(HEADER.format(versions=", ".join(map(version, tools))), *rows(tools), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
