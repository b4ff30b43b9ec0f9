"""Tell what a file is from its first bytes."""

import re
from enum import StrEnum
from pathlib import Path

from profref.diagnostics import InputError
from profref.formats.source import open_source, text_encoding


class FileKind(StrEnum):
    """Each value completes "the file is ..."."""

    ELF = "an ELF binary"
    COFF = "a COFF binary"
    PERF_DATA = "a perf.data recording"
    PERF_SCRIPT = "a perf script trace"
    PERF_TEXT = "perf2bolt's saved output of perf"
    TEXT_PROFILE = "a text sample profile"
    BINARY_PROFILE = "a binary sample profile"
    COUNTERS = "an unsymbolized profile"
    FDATA = "a BOLT fdata profile"
    YAML = "a BOLT YAML profile"
    PREAGGREGATED = "a pre-aggregated BOLT profile"
    EMPTY = "empty"
    UNKNOWN = "of no known format"


TRACES = frozenset({FileKind.PERF_DATA, FileKind.PERF_SCRIPT, FileKind.PERF_TEXT})

_MAGICS = {
    FileKind.ELF: rb"\x7fELF",
    FileKind.COFF: rb"MZ.{0,62}\0",
    FileKind.PERF_DATA: rb"PERFILE2|2ELIFREP|PERFFILE",
    FileKind.PERF_TEXT: rb"PERFTEXT;",
    # "SPROF42" and a format byte, as one ULEB128 number.
    FileKind.BINARY_PROFILE: rb"[\x80-\xff][\xe4\xe5]\xd0\xb1\xf4\xc9\x94\xa8\x53",
}
_HEX = "[0-9a-fA-F]+"
_LOCATION = rf"(?:\w+:)?(?:0x)?(?:{_HEX}|-1)"
_TELLING_LINES = {
    FileKind.PERF_SCRIPT: rf"(?:.* )?PERF_RECORD_.*|(?:.*\s)?0[xX]{_HEX}(?: ?\(.*)?/0[xX].*",
    FileKind.YAML: r"---|header:",
    FileKind.FDATA: (
        r"(?:boltedcollection|no_lbr)(?: .*)?"
        rf"|[0-5]\s+\S.*\s{_HEX}\s+[0-5]\s+\S.*\s{_HEX}(?:\s+-?\d+){{1,2}}"
    ),
    FileKind.PREAGGREGATED: rf"E\s+\S+|[BFfTRrS](?:\s+{_LOCATION}){{1,3}}(?:\s+-?\d+){{1,2}}",
    FileKind.COUNTERS: rf"{_HEX}->?{_HEX}:-?\d+",
    FileKind.TEXT_PROFILE: r"\S.*:-?\d+:-?\d+",
}
_LONGEST_TELLING = 4096


def detect(path: Path) -> FileKind:
    """Look through any compression. This uses up a pipe: see `source.rereadable`."""
    with open_source(path) as source:
        return kind_of(source.head)


def kind_of(head: bytes) -> FileKind:
    """By magic number, or else by the first line that only one format can hold."""
    for kind, magic in _MAGICS.items():
        if re.match(magic, head, re.DOTALL):
            return kind
    text = head.decode(text_encoding(head), "replace").replace("\ufeff", "")
    lines = [line.strip() for line in re.split("[\r\n]", text) if line.strip()]
    if not lines:
        return FileKind.EMPTY
    for line in lines:
        if line.startswith(("#", "//", ";")):
            continue
        if len(line) > _LONGEST_TELLING:
            line = line[: _LONGEST_TELLING // 2] + line[-64:]
        for kind, pattern in _TELLING_LINES.items():
            if re.fullmatch(pattern, line):
                return kind
    no_counters = lines[-2:] == ["0", "0"]
    return FileKind.COUNTERS if no_counters else FileKind.UNKNOWN


def wrong_kind(path: Path, found: FileKind, expected: str) -> InputError:
    """The error for a file that is not `expected`, a phrase such as "a trace"."""
    if found is FileKind.EMPTY:
        remedy = "check that the command that wrote it succeeded"
    elif found is FileKind.UNKNOWN:
        remedy = "check that this is the right file"
    else:
        remedy = "check the command line: are two arguments swapped?"
    return InputError(path, f"expected {expected}, but the file is {found}", remedy=remedy)
