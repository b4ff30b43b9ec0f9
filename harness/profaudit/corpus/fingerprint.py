"""One digest of all that a case's result depends on. While it holds, so does the result.

It is taken where the case runs, because on a cluster those are the files and tools that count.
"""

import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import profaudit
import profref
from profaudit.corpus.listing import Request
from profaudit.tools import Tool, execute
from profaudit.tools.identity import IDENTIFY_SECONDS
from profref.cli.command import version
from profref.diagnostics import Diagnostics, ProfrefError
from profref.image.binary import Image
from profref.image.dwarf.split import is_file

_SCRIPT_BYTES = 1 << 16


def fingerprint(request: Request, tools: Sequence[Tool], files: Iterable[Path]) -> str:
    contents = [(str(path), _content(path)) for path in files]
    return digest(repr((_profaudit(), request, tools, contents)))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def files_read(request: Request, tools: Sequence[Tool]) -> list[Path]:
    """Those that the case names, and those that they lead to."""
    assert request.binary
    words = list(_flag_words(request.flags))
    named = [Path(word) for word in words if is_file(Path(word))]
    return sorted({*request.files, *named, *_debug_files(request.binary, words), *_parts(tools)})


def _parts(tools: Sequence[Tool]) -> set[Path]:
    """The programs that running the tools may involve, and their shared libraries."""
    programs: set[Path] = set()
    pending = [tool.path for tool in tools]
    while pending:
        if (program := pending.pop()) not in programs:
            programs.add(program)
            pending += _programs_named(program)
    parts = programs | {each for path in programs for each in _libraries(path, _content(path))}
    perf = shutil.which("perf") if tools else None
    return parts | {Path(perf)} if perf else parts


def _flag_words(flags: Iterable[str]) -> Iterator[str]:
    """Names and values apart. A response file gives its own name, and then its words."""
    for flag in flags:
        words = [flag]
        if flag.startswith("@"):
            with suppress(OSError, ValueError):
                words = [flag[1:], *shlex.split(Path(flag[1:]).read_text(errors="replace"))]
        for word in words:
            yield from word.split("=", 1) if word.startswith("-") else [word]


def _debug_files(binary: Path, words: Sequence[str]) -> list[Path]:
    """The separate debug file, the `.dwp` and the `.dwo` files, as they are found now."""
    flags = {name.lstrip("-"): value for name, value in pairwise(words)}
    given = Path(flags["debug-binary"]) if flags.get("debug-binary") else None
    try:
        return Image(binary, Diagnostics(), debug_binary=given, use_probes=False).debug_paths()
    except ProfrefError:
        return []  # The check will say what is wrong, if it needs the debug info.


def _programs_named(script: Path) -> Iterator[Path]:
    """What a wrapper may run: programs that it names, or that a variable which it names holds."""
    with suppress(OSError), script.open("rb") as file:
        text = os.fsdecode(file.read(_SCRIPT_BYTES)) if file.read(2) == b"#!" else ""
        text += "".join(f"\n{os.environ.get(name, '')}" for name in re.findall(r"\$\{?(\w+)", text))
        quoted = re.findall(r"""["'](/[^"'\n\0]+)["']""", text)
        for word in {*quoted, *re.findall(r"[\w./+-]+", os.path.expandvars(text))}:
            # The second place is for `$(dirname "$0")/real`, the third for `${TOOL:-real}`.
            for place in (word, f"{script.resolve().parent}/{word}", word.lstrip("-")):
                if found := shutil.which(place):
                    yield Path(found).absolute()


@cache
def _libraries(program: Path, _digest: str) -> list[Path]:
    """Most of a packaged LLVM tool is in libLLVM.so, which can change without it."""
    if not shutil.which("ldd"):
        return []
    listing = execute(["ldd", program], timeout=IDENTIFY_SECONDS).stdout
    return [Path(name) for name in re.findall(r"=> (/.*) \(0x", listing)]


def _content(path: Path) -> str:
    try:
        now = path.stat()
        return _hash(path.absolute(), (now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns))
    except OSError:
        return "unreadable"


@cache
def _hash(path: Path, _state: tuple[int, ...]) -> str:
    """Many cases share a tool or a binary. No write leaves the change time as it was."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _profaudit() -> str:
    """The code as well as the version: a checkout changes without a release."""
    folders = [Path(package.__path__[0]) for package in (profref, profaudit)]
    sources = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return digest(repr((version(), sys.version_info[:2], list(map(_content, sources)))))
