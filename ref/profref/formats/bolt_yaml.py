"""BOLT's YAML profile. Only its counts are read: the hashes depend on LLVM's opcode names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from profref.diagnostics import InputError, UnsupportedError
from profref.formats.source import read_lines
from profref.model.fdata import BlockCount, BlockProfile, Taken, add_taken

_REMEDY = "make the profile again with perf2bolt; this one is damaged or cut short"
_DEEPEST = 16


def read_bolt_yaml(path: Path) -> BlockProfile:
    document = _load(path)
    try:
        header, functions = document["header"], document["functions"] or []
        if header["profile-version"] != "1":
            raise UnsupportedError(
                f"{path}: YAML profile version {header['profile-version']} is not supported",
                remedy="write fdata instead",
            )
        names = {function["fid"]: function["name"] for function in functions}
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
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        depth = 0
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            # Deep nesting overflows the C loader's stack, and aliases multiply the work.
            if depth > _DEEPEST or isinstance(event, yaml.AliasEvent):
                raise InputError(path, "BOLT writes no aliases and no deep nesting", remedy=_REMEDY)
        document = yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(path, f"bad YAML: {error.problem}", remedy=_REMEDY, line=line) from None
    except yaml.YAMLError as error:
        raise InputError(path, f"bad YAML: {error}", remedy=_REMEDY) from None
    return document


def _counts(function: Any, names: dict[str, str]) -> Iterator[tuple[BlockCount, Taken]]:
    name = function["name"]
    if not isinstance(name, str):
        raise TypeError("a function's name is not a string")
    yield BlockCount(name, "exec"), Taken(_number(function, "exec"))
    for block in function.get("blocks", ()):
        number = int(block["bid"])
        yield BlockCount(name, "entry", number), Taken(_number(block, "exec"))
        yield BlockCount(name, "events", number), Taken(_number(block, "events"))
        for successor in block.get("succ", ()):
            yield BlockCount(name, "succ", number, int(successor["bid"])), _taken(successor)
        for call in block.get("calls", ()):
            callee = names.get(call["fid"], "")
            key = BlockCount(name, "call", number, offset=_number(call, "off"), callee=callee)
            yield key, _taken(call)


def _taken(record: Any) -> Taken:
    return Taken(int(record["cnt"]), _number(record, "mis"))


def _number(record: Any, key: str) -> int:
    return int(record.get(key, "0"), 0)
