"""BOLT's YAML profile. Only its counts are kept: the hashes depend on LLVM's opcode names.

The other fields must still be such that llvm-bolt would load the file.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from profref.diagnostics import InputError, UnsupportedError
from profref.formats.source import quote, read_lines
from profref.model.fdata import BlockCount, BlockProfile, Taken, add_taken

_REMEDY = "make the profile again with perf2bolt; this one is damaged or cut short"
_DEEPEST = 16
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19}")


def read_bolt_yaml(path: Path) -> BlockProfile:
    document = _load(path)
    try:
        header, functions = document["header"], document["functions"] or []
        if header["profile-version"] != "1":
            raise UnsupportedError(
                f"{path}: YAML profile version {header['profile-version']} is not supported",
                remedy="write fdata instead",
            )
        if not isinstance(header["binary-name"], str):
            raise TypeError("the binary's name is not a string")
        names = {_number(function, "fid", 32): function["name"] for function in functions}
        if len(names) < len(functions):
            raise ValueError("two functions have one fid")
        counts: dict[BlockCount, Taken] = {}
        for function in functions:
            for key, taken in _counts(function, names):
                if any(taken):
                    add_taken(counts, key, taken)
        basic = "sample" in header["profile-flags"]
        # Before there was a key for it, the order was always depth-first.
        return BlockProfile(counts, basic, depth_first=header.get("dfs-order") != "false")
    except KeyError as error:
        raise InputError(path, f"the key {error} is missing", remedy=_REMEDY) from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(path, f"this is not a BOLT profile: {error}", remedy=_REMEDY) from None


def _load(path: Path) -> Any:
    """Every scalar stays a string, since a function may be called `true` or `0x1`."""
    import yaml

    text = "\n".join(read_lines(path)).encode("utf-8", "backslashreplace").decode()

    class Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise yaml.MarkedYAMLError(
                    problem="a key is repeated", problem_mark=node.start_mark
                )
            return mapping

    try:
        depth = 0
        for event in yaml.parse(text, Loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            # Deep nesting overflows the C loader's stack, and aliases multiply the work.
            if depth > _DEEPEST or isinstance(event, yaml.AliasEvent):
                raise InputError(path, "BOLT writes no aliases and no deep nesting", remedy=_REMEDY)
        document = yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(path, f"bad YAML: {error.problem}", remedy=_REMEDY, line=line) from None
    except yaml.YAMLError as error:
        raise InputError(path, f"bad YAML: {error}", remedy=_REMEDY) from None
    return document


def _counts(function: Any, names: dict[int, str]) -> Iterator[tuple[BlockCount, Taken]]:
    name = function["name"]
    if not isinstance(name, str):
        raise TypeError("a function's name is not a string")
    _hash, size = _number(function, "hash"), _number(function, "nblocks", 32)

    def block_number(record: Any) -> int:
        if (number := _number(record, "bid")) >= size:
            raise ValueError(f"{name} has {size} blocks, and counts for block {number}")
        return number

    yield BlockCount(name, "exec"), Taken(_number(function, "exec"))
    for block in function.get("blocks", ()):
        number = block_number(block)
        _instructions, _hash = _number(block, "insns", 32), _optional(block, "hash")
        yield BlockCount(name, "entry", number), Taken(_optional(block, "exec"))
        yield BlockCount(name, "events", number), Taken(_optional(block, "events"))
        for successor in block.get("succ", ()):
            yield BlockCount(name, "succ", number, block_number(successor)), _taken(successor)
        for call in block.get("calls", ()):
            callee = names.get(_number(call, "fid", 32), "")
            key = BlockCount(name, "call", number, offset=_number(call, "off", 32), callee=callee)
            yield key, _taken(call)


def _taken(record: Any) -> Taken:
    return Taken(_number(record, "cnt"), _optional(record, "mis"))


def _optional(record: Any, key: str) -> int:
    return _number(record, key) if key in record else 0


def _number(record: Any, key: str, bits: int = 64) -> int:
    """Python would also take a sign or underscores, and LLVM reads a leading zero as octal."""
    text = record[key]
    if not _NUMBER.fullmatch(text) or int(text, 0) >> bits:
        raise ValueError(f"{key} is {quote(text)}, not a number of {bits} bits")
    return int(text, 0)
