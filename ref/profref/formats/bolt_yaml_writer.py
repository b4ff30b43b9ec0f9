"""Write BOLT's YAML profile in perf2bolt's layout, which tests and scripts match line by line."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from profref.formats.profile_syntax import checked, encode
from profref.model.bolt_yaml import YamlBlock, YamlFunction, YamlProfile
from profref.model.fdata import Taken

_Field = tuple[str, object]

_VALUE_COLUMN = 17
_PLAIN = re.compile(r"[\w^.][\w^.,\- ]*(?<! )", re.ASCII)
_RESERVED = re.compile(
    r"null|true|false|\.nan|\.inf|0x[0-9a-f]+|0o[0-7]+|(\d+\.?\d*|\.\d+)(e-?\d+)?", re.IGNORECASE
)


def write_bolt_yaml(profile: YamlProfile, binary_name: str, out: BinaryIO) -> None:
    out.writelines(encode(line) + b"\n" for line in _lines(profile, binary_name))


def _lines(profile: YamlProfile, binary_name: str) -> Iterator[str]:
    yield from ("---", "header:")
    header: list[_Field] = [
        ("profile-version", 1),
        ("binary-name", _string(binary_name)),
        ("binary-build-id", _string(profile.build_id or "<unknown>")),
        ("profile-flags", _list(["sample" if profile.basic else "lbr"])),
        ("profile-origin", "perf data aggregator"),
        ("profile-events", _string(",".join(sorted(profile.events)))),
        ("dfs-order", "true" if profile.depth_first else "false"),
        ("hash-func", profile.hash_function),
    ]
    yield from (f"  {_field(*field)}" for field in header)
    yield "functions:" if profile.functions else _field("functions", "[]")
    for function in profile.functions:
        yield from _function(function)
    yield "..."


def _function(function: YamlFunction) -> Iterator[str]:
    fields: list[_Field] = [
        ("name", _string(function.name)),
        ("fid", function.fid),
        ("hash", _hexadecimal(function.hash)),
        ("exec", checked(function.executed, function.name)),
        *_unless_zero(extern=function.from_unknown),
        ("nblocks", function.block_count),
    ]
    yield from _item(fields, indent=2)
    if function.blocks:
        yield "    blocks:"
    for number, block in function.blocks.items():
        yield from _item(_block(number, block, function.name), indent=6)


def _block(number: int, block: YamlBlock, owner: str) -> Iterator[_Field]:
    yield from (("bid", number), ("insns", block.instructions))
    if block.hash:
        yield "hash", _hexadecimal(block.hash)
    yield from _unless_zero(exec=checked(block.entered, owner), events=checked(block.events, owner))
    calls = [
        _record([("off", _hexadecimal(at)), ("fid", fid), *_unless_zero(disc=entry)], taken, owner)
        for (at, fid, entry), taken in block.calls.items()
    ]
    successors = [_record([("bid", to)], taken, owner) for to, taken in block.successors.items()]
    yield from ((key, _list(row)) for key, row in (("calls", calls), ("succ", successors)) if row)


def _record(fields: list[_Field], taken: Taken, owner: str) -> str:
    counts = [("cnt", checked(taken.times, owner)), *_unless_zero(mis=taken.mispredicted)]
    return "{ " + ", ".join(f"{key}: {value}" for key, value in fields + counts) + " }"


def _unless_zero(**counts: int) -> list[_Field]:
    return [(key, count) for key, count in counts.items() if count]


def _item(fields: Iterable[_Field], indent: int) -> Iterator[str]:
    for place, field in enumerate(fields):
        yield " " * indent + ("  " if place else "- ") + _field(*field)


def _field(key: str, value: object) -> str:
    return f"{key}: ".ljust(_VALUE_COLUMN) + str(value)


def _list(items: Iterable[str]) -> str:
    return f"[ {', '.join(items)} ]"


def _hexadecimal(number: int) -> str:
    return f"0x{number:X}"


def _string(text: str) -> str:
    """Quoted unless it can be read as nothing but a string. JSON's escapes are also YAML's."""
    if _PLAIN.fullmatch(text) and not _RESERVED.fullmatch(text):
        return text
    if text.isascii() and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return json.dumps(text, ensure_ascii=False)
