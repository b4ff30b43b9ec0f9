"""BOLT's fdata format: header lines, then one record a line.

    1 main 2f 1 leaf 0 3 120     a branch: source, target, mispredictions, count
    4 main 10 4 table 8 7        a load: instruction, data, count
    1 main 2f 41                 after `no_lbr`, a basic sample: place, count

A location is a kind, a name and a hexadecimal offset. Kinds 0 and 3 have no symbol.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from profref.diagnostics import InputError
from profref.formats.source import read_lines
from profref.model.fdata import Edge, Fdata, Location, Taken

BOLTED_HEADER = "boltedcollection"
BASIC_HEADER = "no_lbr"

_NAME_AND_OFFSET = r" ((?:[^ \\]|\\.)+) +([0-9a-fA-F]+) +"
_CODE = "([012])" + _NAME_AND_OFFSET
_DATA = "([345])" + _NAME_AND_OFFSET
_BRANCH = re.compile(_CODE + _CODE + r"([0-9]{1,20}) +([0-9]{1,20})")
_LOAD = re.compile(_DATA + _DATA + r"([0-9]{1,20})")
_HIT = re.compile(_CODE + r"([0-9]{1,20})")


def read_fdata(path: Path) -> Fdata:
    """Records with the same ends add up, as they do in BOLT."""
    branches: dict[Edge, Taken] = {}
    loads: Counter[Edge] = Counter()
    hits: Counter[Location] = Counter()
    events: list[str] = []
    bolted = basic = False
    for number, line in enumerate(read_lines(path), 1):
        line = line.strip(" ")
        if not line:
            continue
        if number == 1 and line == BOLTED_HEADER:
            bolted = True
        elif number == 1 + bolted and line.split(" ")[0] == BASIC_HEADER:
            basic, events = True, line.split()[1:]
        elif basic and (match := _HIT.fullmatch(line)):
            hits[_location(match, 1)] += int(match[4])
        elif not basic and (match := _BRANCH.fullmatch(line)):
            edge = Edge(_location(match, 1), _location(match, 4))
            branches[edge] = branches.get(edge, Taken()).plus(Taken(int(match[8]), int(match[7])))
        elif match := _LOAD.fullmatch(line):
            loads[Edge(_location(match, 1), _location(match, 4))] += int(match[7])
        else:
            expected = (
                "1 NAME OFFSET COUNT" if basic else "1 NAME OFFSET 1 NAME OFFSET MISSES COUNT"
            )
            raise InputError(
                path,
                f"expected an fdata record as `{expected}`, found {line[:80]!r}",
                remedy="make the profile again with perf2bolt; this one is damaged or cut short",
                line=number,
            )
    return Fdata(branches, dict(loads), dict(hits), basic, frozenset(events), bolted)


def _location(match: re.Match[str], group: int) -> Location:
    kind, name, offset = match.group(group, group + 1, group + 2)
    return Location("" if kind in "03" else re.sub(r"\\(.)", r"\1", name), int(offset, 16))


def write_fdata(fdata: Fdata, out: BinaryIO) -> None:
    out.writelines(_encode(line) + b"\n" for line in _lines(fdata))


def _lines(fdata: Fdata) -> Iterator[str]:
    if fdata.bolted:
        yield BOLTED_HEADER
    if fdata.basic:
        yield " ".join([BASIC_HEADER, *sorted(fdata.events)])
    for place in sorted(fdata.hits, key=_place_order):
        yield f"{_spell(place)} {fdata.hits[place]}"
    for edge in sorted(fdata.branches, key=_edge_order):
        taken = fdata.branches[edge]
        yield f"{_spell(edge.source)} {_spell(edge.target)} {taken.mispredicted} {taken.times}"
    for edge in sorted(fdata.loads, key=_edge_order):
        yield f"{_spell(edge.source, 3)} {_spell(edge.target, 3)} {fdata.loads[edge]}"


def _spell(location: Location, nameless_kind: int = 0) -> str:
    if not location.name:
        return f"{nameless_kind} [unknown] {location.offset:x}"
    escaped = location.name.replace("\\", "\\\\").replace(" ", "\\ ")
    return f"{nameless_kind + 1} {escaped} {location.offset:x}"


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _place_order(location: Location) -> tuple[bytes, int]:
    return _encode(location.name), location.offset


def _edge_order(edge: Edge) -> tuple[bytes, bool, int, tuple[bytes, int]]:
    """By function, source and target. Entries from unknown code close their function."""
    source = edge.source
    return _encode(edge.function), not source.name, source.offset, _place_order(edge.target)
