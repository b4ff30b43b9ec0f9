"""BOLT's pre-aggregated format: a recording that is already counted by ELF address.

    T source start end count     a branch, and the run after it
    R source start end count     the same, where the branch is a return
    B source target count mispredicted
    F start end count            a run; `f` if entered from outside, `r` if by a return
    S address count              a basic sample
    E name                       the event of the basic samples

Addresses are hexadecimal. They may have a `BUILDID:` prefix, which perf2bolt ignores.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from profref.diagnostics import Diagnostics, InputError
from profref.formats.detect import FileKind
from profref.formats.profile_syntax import MalformedError, checked, encode, parse_number, text_of
from profref.formats.source import open_source, quote
from profref.model.fdata import OUTSIDE, Aggregate, Arrival, Run, Taken, add_taken

_FIELDS = {
    "T": "SOURCE START END COUNT",
    "R": "SOURCE START END COUNT",
    "S": "ADDRESS COUNT",
    "E": "NAME",
    "B": "SOURCE TARGET COUNT MISPREDICTED",
    "F": "START END COUNT",
    "f": "START END COUNT",
    "r": "START END COUNT",
}
ALL_KINDS = "".join(_FIELDS)

_ADDRESS = re.compile(r"(?:[^:]*:)?0*([0-9a-fA-F]{1,16})")
_REMEDY = "mend the record, or write the file with `profaudit convert --to preagg`"
_OLD_REMEDY = (
    "use LLVM 22, or write the file with `profaudit convert --to preagg --llvm-version 19`"
)
_ALL_ONES = 2**64 - 1
_UNRECORDED = {
    _ALL_ONES: Arrival.FROM_INSIDE,
    _ALL_ONES - 1: Arrival.FROM_OUTSIDE,
    _ALL_ONES - 2: Arrival.BY_RETURN,
}
"""Source addresses by which a `T` record stands for an `F`, `f` or `r` record."""


def read_preaggregated(
    path: Path, kinds: str = ALL_KINDS, diagnostics: Diagnostics | None = None
) -> Aggregate:
    """Read a file whose records must all be of the given kinds."""
    runs: dict[Run, Taken] = {}
    returns: set[int] = set()
    hits: Counter[int] = Counter()
    events: set[str] = set()

    def add(kind: str, *words: str) -> None:
        _check_shape(kind, words, kinds)
        if kind == "E":
            events.add(words[0])
        elif kind == "S":
            hits[_address(words[0])] += _count(words[1])
        else:
            run, taken = _parse_run(kind, words)
            add_taken(runs, run, taken)
            if kind == "R" and isinstance(run.source, int):
                returns.add(run.source)

    with open_source(path) as source, text_of(source, FileKind.PREAGGREGATED, diagnostics):
        for number, line in enumerate(source.lines(), 1):
            try:
                if words := line.split():
                    if words[0] in _FIELDS and words[0] not in kinds:
                        cause = f"this perf2bolt is too old for {quote(words[0])} records"
                        raise InputError(path, cause, remedy=_OLD_REMEDY, line=number)
                    add(*words)
            except MalformedError as error:
                raise InputError(path, str(error), remedy=_REMEDY, line=number) from None
    return Aggregate(runs, frozenset(returns), dict(hits), events=frozenset(events))


def _check_shape(kind: str, words: Sequence[str], kinds: str) -> None:
    if kind not in tuple(kinds):
        raise MalformedError(
            f"expected {', '.join(kinds[:-1])} or {kinds[-1]}, found {quote(kind)}"
        )
    if len(words) != len(_FIELDS[kind].split()):
        raise MalformedError(f"expected `{kind} {_FIELDS[kind]}`, found {len(words)} fields")


def _parse_run(kind: str, words: Sequence[str]) -> tuple[Run, Taken]:
    first, second = _address(words[0]), _address(words[1])
    if kind == "B":
        return Run(first, second), Taken(_count(words[2]), _count(words[3]))
    if kind in "Ffr":
        return Run(Arrival(kind), first, second), Taken(_count(words[2]))
    source = (
        Arrival.BY_RETURN if kind == "R" and first == OUTSIDE else _UNRECORDED.get(first, first)
    )
    end = _address(words[2])
    return Run(source, second, None if end == _ALL_ONES else end), Taken(_count(words[3]))


def _address(word: str) -> int:
    if match := _ADDRESS.fullmatch(word):
        return int(match[1], 16)
    raise MalformedError(f"expected a hexadecimal address without 0x, found {quote(word)}")


def _count(word: str) -> int:
    if word.isascii() and word.isdigit():
        return parse_number(word)
    raise MalformedError(f"expected a decimal count, found {quote(word)}")


def write_preaggregated(aggregate: Aggregate, out: BinaryIO) -> None:
    """The format has no record for memory loads, so they are left out."""
    out.writelines(encode(line) + b"\n" for line in _lines(aggregate))


def _lines(aggregate: Aggregate) -> Iterator[str]:
    yield from (f"E {event}" for event in sorted(aggregate.events))
    for address, count in sorted(aggregate.hits.items()):
        yield f"S {address:x} {checked(count, f'address {address:#x}')}"
    yield from sorted(
        line
        for run, taken in aggregate.runs.items()
        for line in _run_lines(run, taken, run.source in aggregate.returns)
    )


def _run_lines(run: Run, taken: Taken, is_return: bool) -> Iterator[str]:
    """Only `B` carries mispredictions, so a `T` that has some is followed by a `B` of count 0."""
    source, start, end = run
    checked(taken.times, f"address {start:#x}")
    if isinstance(source, Arrival):
        if end is not None:
            yield f"{source} {start:x} {end:x} {taken.times}"
    elif end is None and not is_return:
        yield f"B {source:x} {start:x} {taken.times} {taken.mispredicted}"
    else:
        last = _ALL_ONES if end is None else end
        yield f"{'R' if is_return else 'T'} {source:x} {start:x} {last:x} {taken.times}"
        if taken.mispredicted:
            yield f"B {source:x} {start:x} 0 {taken.mispredicted}"
