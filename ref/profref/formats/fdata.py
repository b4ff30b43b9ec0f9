"""BOLT's fdata format: header lines, then one record a line.

    1 main 2f 1 leaf 0 3 120     a branch: source, target, mispredictions, count
    4 main 10 4 table 8 7        a load: instruction, data, count
    1 main 2f 41                 after `no_lbr`, a basic sample: place, count

A location is a kind, a name and a hexadecimal offset. Kinds 0 and 3 have no symbol.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TypeVar

from profref.diagnostics import Diagnostics, InputError
from profref.formats.detect import FileKind
from profref.formats.memo import Memo
from profref.formats.profile_syntax import (
    MalformedError,
    add_counts,
    checked,
    encode,
    parse_number,
    text_of,
)
from profref.formats.source import open_source, quote
from profref.limits import MAX_COUNT
from profref.model.fdata import Edge, Fdata, Location, Taken

BOLTED_HEADER = "boltedcollection"
Count = TypeVar("Count", int, Taken)

BASIC_HEADER = "no_lbr"

_NAME_AND_OFFSET = r" ((?:[^ \\]++|\\.)+) +([0-9a-fA-F]{1,16}) +"
_CODE = "([012])" + _NAME_AND_OFFSET
_DATA = "([345])" + _NAME_AND_OFFSET
_BRANCH = re.compile(_CODE + _CODE + r"([0-9]{1,20}) +([0-9]{1,20})")
_LOAD = re.compile(_DATA + _DATA + r"([0-9]{1,20})")
_HIT = re.compile(_CODE + r"([0-9]{1,20})")


def read_fdata(path: Path, diagnostics: Diagnostics | None = None) -> Fdata:
    """Records with the same ends add up, as they do in BOLT."""
    reader = _Reader()
    with open_source(path) as source, text_of(source, FileKind.FDATA, diagnostics):
        for number, line in enumerate(source.lines(), 1):
            try:
                reader.read(line.strip(" \t"))
                reader.follow_bolt(line, number)
            except MalformedError as error:
                remedy = "make the profile again with perf2bolt; this one is damaged or cut short"
                raise InputError(path, str(error), remedy=remedy, line=number) from None
    if diagnostics and reader.bolt_loses_records:
        diagnostics.warn(
            "bolt-stops-early",
            f"{path}:{reader.bolt_stops_at}: llvm-bolt ignores the records from here on: it stops "
            "at a blank or indented line, and at a branch that follows a load",
        )
    return Fdata(
        reader.branches, reader.loads, reader.hits, reader.basic, reader.events, reader.bolted
    )


@dataclass(slots=True)
class _Reader:
    branches: dict[Edge, Taken] = field(default_factory=dict)
    loads: dict[Edge, int] = field(default_factory=dict)
    hits: dict[Location, int] = field(default_factory=dict)
    basic: bool = False
    events: frozenset[str] = frozenset()
    bolted: bool = False
    bolt_stops_at: int = 0
    bolt_loses_records: bool = False

    def follow_bolt(self, line: str, number: int) -> None:
        is_late = self.loads and line.startswith(("0", "1", "2"))
        if not self.bolt_stops_at and (is_late or not line[:1].strip()):
            self.bolt_stops_at = number
        if self.bolt_stops_at and line.strip():
            self.bolt_loses_records = True

    def read(self, line: str) -> None:
        in_header = not (self.hits or self.branches or self.loads)
        if not line:
            return
        if in_header and line == BOLTED_HEADER:
            self.bolted = True
        elif in_header and not self.basic and line.split(" ")[0] == BASIC_HEADER:
            self.basic, self.events = True, frozenset(line.split()[1:])
        elif self.basic and (match := _HIT.fullmatch(line)):
            place = _location(match, 1)
            self.hits[place] = add_counts(self.hits.get(place, 0), parse_number(match[4]))
        elif not self.basic and (match := _BRANCH.fullmatch(line)):
            edge = Edge(_location(match, 1), _location(match, 4))
            more = parse_number(match[8]), parse_number(match[7])
            self.branches[edge] = Taken(*map(add_counts, self.branches.get(edge, Taken()), more))
        elif match := _LOAD.fullmatch(line):
            edge = Edge(_location(match, 1), _location(match, 4))
            self.loads[edge] = add_counts(self.loads.get(edge, 0), parse_number(match[7]))
        else:
            rest = "COUNT" if self.basic else "1 NAME OFFSET MISSES COUNT"
            raise MalformedError(
                f"expected an fdata record as `1 NAME OFFSET {rest}`, found {quote(line)}"
            )


def _location(match: re.Match[str], group: int) -> Location:
    kind, name, offset = match.group(group, group + 1, group + 2)
    if "\\" in name:
        name = re.sub(r"\\(.)", r"\1", name)
    return Location("" if kind in "03" else name, int(offset, 16))


def write_fdata(fdata: Fdata, out: BinaryIO) -> None:
    out.write(encode("\n".join([*_lines(fdata), ""])))


def _lines(fdata: Fdata) -> Iterator[str]:
    # llvm-bolt refuses the two headers in the other order, which is the one that perf2bolt writes.
    if fdata.basic:
        yield " ".join([BASIC_HEADER, *sorted(fdata.events)])
    if fdata.bolted:
        yield BOLTED_HEADER
    for place in sorted(fdata.hits, key=_place_order):
        yield f"{_code[place.name]} {place.offset:x} {checked(fdata.hits[place], place.name)}"
    for edges in _by_function(fdata.branches):
        for _, start, _, end, origin, goal, (times, mispredicted) in edges:
            if not 0 <= times <= MAX_COUNT:
                checked(times, origin or goal)
            yield f"{_code[origin]} {start:x} {_code[goal]} {end:x} {mispredicted} {times}"
    for loads in _by_function(fdata.loads):
        for _, start, _, end, origin, goal, count in loads:
            checked(count, origin or goal)
            yield f"{_spell(origin, 3)} {start:x} {_spell(goal, 3)} {end:x} {count}"


def _spell(name: str, nameless_kind: int = 0) -> str:
    if not name:
        return f"{nameless_kind} [unknown]"
    return f"{nameless_kind + 1} " + name.replace("\\", "\\\\").replace(" ", "\\ ")


_code = Memo(_spell, 1 << 16)
_encoded = Memo(encode, 1 << 16)


def _place_order(location: Location) -> tuple[bytes, int]:
    return encode(location.name), location.offset


def _by_function(
    counts: Mapping[Edge, Count],
) -> Iterator[list[tuple[bool, int, bytes, int, str, str, Count]]]:
    """Each function's, by source and target. Entries from unknown code close their function."""
    rows = defaultdict(list)
    for ((origin, start), (goal, end)), count in counts.items():
        rows[origin or goal].append((not origin, start, _encoded[goal], end, origin, goal, count))
    return (sorted(rows[name]) for name in sorted(rows, key=encode))
