"""The tools' bugs in reading a trace: damage that they pass over, and forms that they misread."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from profaudit.converters.reference import Alteration, Events
from profaudit.ledger.effect import Effect, Study, refusal
from profref.diagnostics import Diagnostics, InputError
from profref.formats.detect import FileKind
from profref.formats.forms import Form, forms_met
from profref.formats.trace import open_trace
from profref.model.trace import BranchRecord, Event, Mmap, Sample

_MMAP = re.compile(
    rb"PERF_RECORD_MMAP2? (-?\d+)/\d+: \[(0x[0-9a-f]+)\((0x[0-9a-f]+)\) @ (0x[0-9a-f]+|0)"
    rb"(?: .*)?\]: ([-a-z]+) (.*)"
)
_BRANCH = re.compile(rb"..([0-9a-fA-F]+)/..([0-9a-fA-F]+)(?:/|$)")
_ADDRESS = re.compile(rb"\s*[0-9a-fA-F]+")
_SECOND_WORD_IS_BRANCH = re.compile(rb"\s*[^ ]+ +0x[^ ]*/")
_STACK_END = b" 0x"
_NOT_A_TRACE = "Invalid perf script input"


def stops_at_damage(study: Study[Any]) -> Effect | None:
    """perf stops at the first damaged record, and its exit status goes unread."""
    if study.kind is not FileKind.PERF_DATA or not study.diagnostics.first("salvaged"):
        return None

    def until_damage(_: Diagnostics) -> Iterator[Event]:
        try:
            yield from open_trace(study.reference.case.trace, Diagnostics())
        except InputError:
            return

    return Effect("the recording has a damaged record", Alteration(reader=until_damage))


def frames_as_file_offsets(study: Study[Any]) -> Effect | None:
    """perf prints each user frame as an offset into its file, which is taken for an address."""
    if study.kind is not FileKind.PERF_DATA or not study.has_stacks:
        return None

    def printed(events: Events) -> Iterator[Event]:
        mapped: list[Mmap] = []
        for event in events:
            if isinstance(event, Mmap) and event.executable and not event.path.startswith("[kern"):
                mapped.insert(0, event)
            elif isinstance(event, Sample):
                ours = [mapping for mapping in mapped if mapping.pid == event.pid] or mapped
                event = event._replace(stack=tuple(_file_offset(a, ours) for a in event.stack))
            yield event

    return Effect("the input is perf.data with call stacks", Alteration(events=printed))


def _file_offset(address: int, mapped: list[Mmap]) -> int:
    around = (m for m in mapped if 0 <= address - m.start < m.size)
    return next((address - m.start + m.file_offset for m in around), address)


def plain_form_only(study: Study[Any]) -> Effect | None:
    """The text is taken byte for byte, as if it were `-F ip,brstack` straight from perf."""
    forms = [f for f in forms_met(study.diagnostics.account) if f != Form.DELETED_FILE]
    if not forms:
        return None
    trigger = "the trace " + "; and it ".join(form.value for form in forms)
    if study.kind is FileKind.PERF_DATA:
        return Effect(trigger, failure=refusal(f"{_NOT_A_TRACE}|No relevant mmap event is found"))
    path = study.reference.case.trace
    with_stacks = _has_stacks(path)
    if with_stacks is None:
        return Effect(trigger, failure=refusal(_NOT_A_TRACE))
    return Effect(trigger, Alteration(reader=lambda _: _literal_events(path, with_stacks)))


def two_branches_needed(study: Study[Any]) -> Effect | None:
    """A trace is recognised by a branch in a line's second word. A stack takes the first away."""
    samples = (event for event in study.events() if isinstance(event, Sample))
    if not study.has_stacks or any(len(sample.branches) > 1 for sample in samples):
        return None
    return Effect("every sample has a stack and one branch", failure=refusal(_NOT_A_TRACE))


def _lines(path: Path) -> Iterator[bytes]:
    """With no decompression, no decoding, and no line end but LF."""
    with path.open("rb") as file:
        yield from (line.removesuffix(b"\n") for line in file)


def _has_stacks(path: Path) -> bool | None:
    """The first line whose second word is a branch decides. None if there is no such line."""
    frames = 0
    for line in _lines(path):
        if _SECOND_WORD_IS_BRANCH.match(line):
            return frames > 0
        is_count = line.isdigit() and not frames
        frames = frames + 1 if _ADDRESS.fullmatch(line) and not is_count else 0
    return None


def _literal_events(path: Path, with_stacks: bool) -> Iterator[Event]:
    """Whatever is not a well-formed mmap line or a count starts a sample."""
    lines = _lines(path)
    for line in lines:
        if b"PERF_RECORD_MMAP" in line and not line[:1].isdigit():
            if match := _MMAP.search(line):
                pid, start, size, offset = (int(number, 0) for number in match.groups()[:4])
                name = match[6].decode(errors="surrogateescape")
                yield Mmap(pid, start, size, offset, name, executable=b"x" in match[5])
            continue
        weight, stack = 1, []
        if line.isdigit():
            weight, line = int(line), next(lines, b"")
        while with_stacks and _ADDRESS.fullmatch(line):
            stack.append(int(line, 16))
            line = next(lines, b"")
        if not with_stacks or (stack and line.startswith(_STACK_END)):
            yield Sample(tuple(_leading_branches(line)), tuple(stack), weight=weight)


def _leading_branches(line: bytes) -> Iterator[BranchRecord]:
    """One address may come first. Reading ends at any other word that is not a branch."""
    words = [word for word in line.rstrip().split(b" ") if word]
    has_address = bool(words) and words[0] == words[0].strip() and _ADDRESS.fullmatch(words[0])
    for word in words[1:] if has_address else words:
        match = _BRANCH.match(word)
        if not match:
            return
        yield BranchRecord(int(match[1], 16), int(match[2], 16))
