"""BOLT's YAML profile. Its fields must be such that llvm-bolt would load the file."""

import re
from pathlib import Path
from typing import Any

from profref.diagnostics import InputError, UnsupportedError
from profref.formats.source import quote
from profref.formats.yaml_document import ITEM, Place, Reader, read_document
from profref.model.bolt_yaml import Call, YamlBlock, YamlFunction, YamlProfile
from profref.model.fdata import BlockProfile, Taken, add_taken

_REMEDY = "make the profile again with perf2bolt; this one is damaged or cut short"
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19}")


def read_bolt_yaml(path: Path) -> BlockProfile:
    return read_yaml_profile(path).block_profile()


def read_yaml_profile(path: Path) -> YamlProfile:
    def header_of(header: Any) -> Any:
        if header["profile-version"] != "1":
            raise UnsupportedError(
                f"{path}: YAML profile version {header['profile-version']} is not supported",
                remedy="write fdata instead",
            )
        return header

    readers: dict[Place, Reader] = {("header",): header_of, ("functions", ITEM): _function}
    try:
        document = read_document(path, readers, remedy=_REMEDY)
        header, functions = document["header"], document["functions"] or []
        if not isinstance(header["binary-name"], str):
            raise TypeError("the binary's name is not a string")
        if not isinstance(functions, list):
            raise TypeError("the functions are not a list")
        if len({function.fid for function in functions}) < len(functions):
            raise ValueError("two functions have one fid")
        return YamlProfile(
            tuple(functions),
            basic="sample" in header["profile-flags"],
            # Before there was a key for it, the order was always depth-first.
            depth_first=header.get("dfs-order") != "false",
            hash_function=header.get("hash-func", "std-hash").strip(),
            build_id=header.get("binary-build-id", "").strip(),
            events=frozenset(header.get("profile-events", "").replace(",", " ").split()),
        )
    except KeyError as error:
        raise InputError(path, f"the key {error} is missing", remedy=_REMEDY) from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(path, f"this is not a BOLT profile: {error}", remedy=_REMEDY) from None


def _function(function: Any) -> YamlFunction:
    name = function["name"]
    if not isinstance(name, str):
        raise TypeError("a function's name is not a string")
    size = _number(function, "nblocks", 32)

    def block_number(record: Any) -> int:
        if (number := _number(record, "bid")) >= size:
            raise ValueError(f"{name} has {size} blocks, and counts for block {number}")
        return number

    blocks: dict[int, YamlBlock] = {}
    for block in function.get("blocks", ()):
        number = block_number(block)
        # After BOLT, perf2bolt can list a block twice. llvm-bolt adds the two up.
        new = YamlBlock(_number(block, "insns", 32), _optional(block, "hash"))
        earlier = blocks.get(number, new)
        successors, calls = dict(earlier.successors), dict(earlier.calls)
        for successor in block.get("succ", ()):
            add_taken(successors, block_number(successor), _taken(successor))
        for call in block.get("calls", ()):
            key = Call(_number(call, "off", 32), _number(call, "fid", 32), _optional(call, "disc"))
            add_taken(calls, key, _taken(call))
        blocks[number] = YamlBlock(
            earlier.instructions,
            earlier.hash,
            earlier.entered + _optional(block, "exec"),
            earlier.events + _optional(block, "events"),
            successors,
            calls,
        )
    fid, executed = _number(function, "fid", 32), _number(function, "exec")
    return YamlFunction(
        name, fid, _number(function, "hash"), size, executed, blocks, _optional(function, "extern")
    )


def _taken(record: Any) -> Taken:
    return Taken(_number(record, "cnt"), _optional(record, "mis"))


def _optional(record: Any, key: str) -> int:
    return _number(record, key) if key in record else 0


def _number(record: Any, key: str, bits: int = 64) -> int:
    """Python would also take a sign or underscores, and LLVM reads a leading zero as octal."""
    text = record[key]
    if not _NUMBER.fullmatch(text) or (number := int(text, 0)) >> bits:
        raise ValueError(f"{key} is {quote(text)}, not a number of {bits} bits")
    return number
