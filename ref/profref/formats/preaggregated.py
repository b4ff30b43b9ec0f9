"""BOLT's pre-aggregated format: a recording that is already counted by ELF address.

    T source start end count     a branch, and the run after it
    R source start end count     the same, where the branch is a return
    B source target count mispredicted
    F start end count            a run; `f` if entered from outside, `r` if by a return
    S address count              a basic sample
    E name                       the event of the basic samples

Addresses are hexadecimal. They may have a `BUILDID:` prefix, which names the file that they are in.
In the lenient form of newer versions, MISPREDICTED is optional on all of T, R and B.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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

_ADDRESS = re.compile(r"0*([0-9a-fA-F]{1,16})")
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
    path: Path,
    kinds: str = ALL_KINDS,
    diagnostics: Diagnostics | None = None,
    *,
    lenient: bool = False,
    is_ours: Callable[[str], bool] = lambda _: True,
) -> Aggregate:
    """Read a file whose records must all be of the given kinds.

    `is_ours` is given an address's build id, which may be empty.
    """
    runs: dict[Run, Taken] = {}
    returns: set[int] = set()
    hits: Counter[int] = Counter()
    events: set[str] = set()

    def add(kind: str, *words: str) -> None:
        _check_shape(kind, words, kinds, lenient)
        if kind == "E":
            events.add(words[0])
            return
        size = _FIELDS[kind].split().index("COUNT")
        addresses = [_address(word, is_ours, lenient) for word in words[:size]]
        taken = Taken(*map(_count, words[size:]))
        if kind == "S":
            hits[addresses[0]] += taken.times
        else:
            run = _run(kind, *addresses)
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


def _check_shape(kind: str, words: Sequence[str], kinds: str, lenient: bool) -> None:
    if kind not in tuple(kinds):
        raise MalformedError(
            f"expected {', '.join(kinds[:-1])} or {kinds[-1]}, found {quote(kind)}"
        )
    fields = _FIELDS[kind].split()
    if len(words) == len(fields):
        return
    is_lenient = kind in "TRB" and len(words) - fields.index("COUNT") in (1, 2)
    if not (lenient and is_lenient):
        hint = "; only LLVM 23 and later read that (--llvm-version)" * is_lenient
        raise MalformedError(f"expected `{kind} {_FIELDS[kind]}`, found {len(words)} fields{hint}")


def _run(kind: str, first: int, second: int, end: int = _ALL_ONES) -> Run:
    if kind == "B":
        return Run(first, second)
    if kind in "Ffr":
        return Run(Arrival(kind), first, second)
    source = (
        Arrival.BY_RETURN if kind == "R" and first == OUTSIDE else _UNRECORDED.get(first, first)
    )
    return Run(source, second, None if end == _ALL_ONES else end)


def _address(word: str, is_ours: Callable[[str], bool], lenient: bool) -> int:
    build_id, _, number = word.partition(":") if ":" in word else ("", "", word)
    if lenient and number in ("-1", "-2", "-3"):
        return int(number) % 2**64
    if match := _ADDRESS.fullmatch(number):
        address = int(match[1], 16)
        return address if address in _UNRECORDED or is_ours(build_id) else OUTSIDE
    raise MalformedError(f"expected a hexadecimal address without 0x, found {quote(word)}")


def _count(word: str) -> int:
    if word.isascii() and word.isdigit():
        return parse_number(word)
    raise MalformedError(f"expected a decimal count, found {quote(word)}")


def write_preaggregated(aggregate: Aggregate, out: BinaryIO, build_id: str = "") -> None:
    """The format has no record for memory loads, so they are left out."""

    def name(address: int) -> str:
        is_real = build_id and address not in (OUTSIDE, _ALL_ONES)
        return f"{build_id}:{address:x}" if is_real else f"{address:x}"

    out.writelines(encode(line) + b"\n" for line in _lines(aggregate, name))


def _lines(aggregate: Aggregate, name: Callable[[int], str]) -> Iterator[str]:
    yield from (f"E {event}" for event in sorted(aggregate.events))
    for address, count in sorted(aggregate.hits.items()):
        yield f"S {name(address)} {checked(count, f'address {address:#x}')}"
    yield from sorted(
        line
        for run, taken in aggregate.runs.items()
        for line in _run_lines(run, taken, run.source in aggregate.returns, name)
    )


def _run_lines(
    run: Run, taken: Taken, is_return: bool, name: Callable[[int], str]
) -> Iterator[str]:
    """Only `B` carries mispredictions, so a `T` that has some is followed by a `B` of count 0."""
    source, start, end = run
    checked(taken.times, f"address {start:#x}")
    if isinstance(source, Arrival):
        if end is not None:
            yield f"{source} {name(start)} {name(end)} {taken.times}"
    elif end is None and not is_return:
        yield f"B {name(source)} {name(start)} {taken.times} {taken.mispredicted}"
    else:
        last = _ALL_ONES if end is None else end
        yield f"{'R' if is_return else 'T'} {name(source)} {name(start)} {name(last)} {taken.times}"
        if taken.mispredicted:
            yield f"B {name(source)} {name(start)} 0 {taken.mispredicted}"
