"""The file of `perf2bolt --profile-format=perfscript`: perf's several outputs, end to end.

    PERFTEXT;BUILDIDS=43;MMAP=1017;MAIN=26e8;TASK=fa0;MEM=0;

The header gives each section's size in bytes, in hexadecimal. MMAP and TASK repeat the samples of
MAIN. No order holds between sections, so a process's mappings are taken to last all its life.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from profref.diagnostics import Diagnostics, InputError
from profref.formats.damage import Damage
from profref.formats.perfscript.syntax import BranchParser, DamagedLine
from profref.formats.perfscript.tasks import MARK, Tasks
from profref.formats.profile_syntax import encode
from profref.formats.source import Source, quote
from profref.model.trace import Comm, Event, Fork, Mmap, Sample

_HEADER = re.compile(r"PERFTEXT;((?:(?:BUILDIDS|MMAP|MAIN|TASK|MEM)=[0-9a-fA-F]{1,16};)+) *")
_BUILD_ID = re.compile(r"((?:[0-9a-f]{2})+) +(.*)")
_BRANCH_SAMPLE = re.compile(r" *(-?\d{1,10})( +0x.*| *)")
_BASIC_SAMPLE = re.compile(r" *(-?\d{1,10}) +(\S+): +(?:([0-9a-f]{1,16}) +)?([0-9a-f]{1,16}) *")
_REMEDY = "write it again with `perf2bolt --profile-format=perfscript`, or give perf.data"


def read_perftext(source: Source, diagnostics: Diagnostics, damage: Damage) -> Iterator[Event]:
    """TASK comes after MAIN and decides whose samples count, so the samples wait in memory."""
    tasks, branches = Tasks(diagnostics.account), BranchParser()
    build_ids: dict[str, bytes] = {}
    records: list[Event | None] = []
    samples: list[Sample] = []
    for section, number, line in _lines(source, damage):
        try:
            if section == "BUILDIDS" and (match := _BUILD_ID.fullmatch(line)):
                build_ids[match[2]] = bytes.fromhex(match[1])
            elif section in ("MMAP", "TASK") and MARK in line:
                records.append(tasks.parse(line, number))
            elif section in ("MAIN", "MEM") and line.strip():
                sample = _sample(line, number, branches)
                if section == "MAIN" or "mem-loads" in sample.event:
                    samples.append(sample)
        except DamagedLine as error:
            problem = InputError(source.path, error.cause, remedy=_REMEDY, line=number)
            damage.found(problem, samples=int(section == "MAIN"))
    mappings = (
        replace(each, build_id=each.build_id or build_ids.get(each.path))
        for each in records
        if isinstance(each, Mmap)
    )
    has_own = {e.pid for e in records if isinstance(e, Comm) and e.by_exec}
    forks = [e for e in records if isinstance(e, Fork) and e.pid not in has_own]
    children = {fork.pid for fork in forks}
    parents, later = list[Event](), list[Event]()
    for mapping in mappings:  # A fork would wipe what the child had mapped before it.
        (later if mapping.pid in children else parents).append(mapping)
    yield from chain(parents, forks, later, samples)


def _lines(source: Source, damage: Damage) -> Iterator[tuple[str, int, str]]:
    """Each line after the header, with its section and its number."""
    lines = enumerate(source.lines(), 1)
    number, first = next(lines)
    if not (header := _HEADER.fullmatch(first)):
        cause = f"expected PERFTEXT;NAME=SIZE;..., found {quote(first.strip())}"
        raise InputError(source.path, cause, remedy=_REMEDY, line=1)
    cause = ""
    for name, size in re.findall(r"(\w+)=(\w+);", header[1]):
        left = int(size, 16)
        while left > 0 and (numbered := next(lines, None)):
            number, line = numbered
            left -= len(encode(line)) + 1
            yield name, number, line
        if left:
            cause = f"the section {name} does not have the size that the header gives"
            break
    if cause or any(line.strip() for _, line in lines):
        cause = cause or "the file goes on after its last section"
        damage.found(InputError(source.path, cause, remedy=_REMEDY, line=number), samples=0)


def _sample(line: str, number: int, branches: BranchParser) -> Sample:
    if match := _BRANCH_SAMPLE.fullmatch(line):
        records = branches.parse(match[2], finished=True) if match[2].strip() else ()
        return Sample(records, pid=int(match[1]), place=number)
    if match := _BASIC_SAMPLE.fullmatch(line):
        pid, event, data, ip = match.groups()
        data_address = int(data, 16) if data else None
        return Sample((), (), int(ip, 16), int(pid), 1, data_address, event, number)
    raise DamagedLine(f"expected a pid, then branches or an event and an ip, found {quote(line)}")
