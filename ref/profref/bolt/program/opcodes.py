"""LLVM's names for x86-64 opcodes, such as `ADD64rr`. BOLT hashes a function by them.

`opcodes.txt` holds what llvm-mc calls each encoding; `tools/opcode_names.py` measures it. An
instruction that was not measured has no name here, so that a hash is either right or absent.
"""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import iced_x86 as iced

TABLE = "opcodes.txt"

MEASURED_PREFIXES = ("", "66", "f2", "f3", "66f3", "3e", "67")
"""The sets of prefixes that can change a name and were tried, each with and without REX.W."""

_PREFIXES = re.compile(rb"([\x26\x2e\x36\x3e\x64-\x67\xf0\xf2\xf3]*)([\x40-\x4f]?)")
_NAMING_PREFIXES = frozenset(b"\x3e\x66\x67\xf0\xf2\xf3")
_LONE_PREFIXES = {b"\xf0": "LOCK_PREFIX", b"\xf2": "XACQUIRE_PREFIX", b"\xf3": "XRELEASE_PREFIX"}


class Encoding(NamedTuple):
    """All that LLVM's name depends on."""

    code: str
    """iced's name for the opcode."""
    form: str
    """`m` if an operand is in memory, else `r`."""
    prefixes: str
    """In hexadecimal, sorted; then `w` for REX.W."""


class Name(NamedTuple):
    text: str
    is_stable: bool = True
    """Every LLVM that was measured has the same."""


def opcode_name(data: bytes) -> Name | None:
    """The name of the one instruction in `data`."""
    if data in _LONE_PREFIXES:
        return Name(_LONE_PREFIXES[data])
    encoding = encoding_of(data, iced.Decoder(64, data).decode())
    if encoding.prefixes.removesuffix("w") not in MEASURED_PREFIXES:
        return None
    table = _table()
    return table.get(encoding, table.get(encoding._replace(prefixes="*")))


def encoding_of(data: bytes, decoded: iced.Instruction) -> Encoding:
    match = _PREFIXES.match(data)
    assert match
    prefixes = bytes(sorted(_NAMING_PREFIXES.intersection(match[1]))).hex()
    is_wide = bool(match[2] and match[2][0] & 8)
    kinds = map(decoded.op_kind, range(decoded.op_count))
    form = "m" if iced.OpKind.MEMORY in kinds else "r"
    return Encoding(_code_names()[decoded.code], form, prefixes + "w" * is_wide)


@cache
def _code_names() -> dict[int, str]:
    return {number: name for name, number in vars(iced.Code).items() if name.isupper()}


@cache
def _table() -> dict[Encoding, Name | None]:
    table: dict[Encoding, Name | None] = {}
    for line in files(__package__).joinpath(TABLE).read_text().splitlines():
        if line.startswith("#"):
            continue
        code, form, usual, *exceptions = line.split()
        for word in (f"*={usual}", *exceptions):
            prefixes, _, text = word.partition("=")
            name = Name(text.removesuffix("~"), is_stable=not text.endswith("~"))
            table[Encoding(code, form, prefixes)] = None if text == "?" else name
    return table
