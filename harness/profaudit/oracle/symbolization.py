"""The image's inline stacks and lines, against binutils' addr2line."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import PurePath

from profaudit.oracle.relation import Relation, Violation
from profref.image.binary import Image
from profref.model.profile import Frame

TIMEOUT = 600
_POSITION = re.compile(r"(.*):(\d+|\?)(?: \(discriminator \d+\))?")
_STRUCTOR = re.compile(r"(?<=[CD])[0-4](?=[BEI])")
"""addr2line names a constructor or destructor by its declaration (C4), not its variant (C2)."""

_Source = tuple[str, str, int]
"""Function, file and line."""


def judge_symbolization(
    image: Image, addresses: Iterable[int], addr2line: str = "addr2line"
) -> Relation:
    """Each address has the same inlined functions and the same line in both.

    A profile counts lines from a function's first, which addr2line does not print. So within one
    function, the two must differ by one and the same number everywhere, at call sites too.
    """
    theirs = _run(addr2line, image, sorted(a for a in set(addresses) if image.frames_at(a)))
    first_lines: dict[tuple[str, str], int] = {}
    violations = []
    for address, sources in theirs.items():
        frames = image.frames_at(address)
        if problem := _difference(image, address, frames, sources, first_lines):
            violations.append(problem._replace(place=f"{address:#x}, {problem.place}"))
    return Relation("symbolization", len(theirs), len(theirs), tuple(violations))


def _difference(
    image: Image,
    address: int,
    frames: tuple[Frame, ...],
    sources: list[_Source],
    first_lines: dict[tuple[str, str], int],
) -> Violation | None:
    if len(frames) != len(sources):
        return Violation("the number of frames", len(sources), len(frames))
    _, line = image.source_at(address) or ("", 0)
    if line != sources[-1][2]:
        return Violation("the line", sources[-1][2], line)
    for depth, (frame, (function, file, line)) in enumerate(zip(frames, sources, strict=True)):
        same = _STRUCTOR.sub("", frame.function) == _STRUCTOR.sub("", function)
        if not same and not _is_named_by_symbol(frame.function, function, depth, address, image):
            return Violation(f"frames named {function} at depth {depth}", 1, 0)
        if same and line:
            function = frame.function
            first = (line - frame.location.line) % 2**16
            if first_lines.setdefault((function, file), first) != first:
                expected = (line - first_lines[function, file]) % 2**16
                return Violation(f"the line within {function}", expected, frame.location.line)
    return None


def _is_named_by_symbol(ours: str, theirs: str, depth: int, address: int, image: Image) -> bool:
    """Where DWARF has no linkage name, addr2line prints the symbol that holds the address."""
    unmangled = not ours.startswith("_Z") and (depth > 0 or theirs.startswith("_Z"))
    return (unmangled or theirs.startswith(f"{ours}.")) and any(
        0 <= address - each.address < each.size for each in image.symbols.named(theirs)
    )


def _run(addr2line: str, image: Image, addresses: list[int]) -> dict[int, list[_Source]]:
    """Outermost frame first."""
    output = subprocess.run(
        [addr2line, "--addresses", "--functions", "--inlines", f"--exe={image.elf.path}"],
        input="".join(f"{address:#x}\n" for address in addresses),
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=TIMEOUT,
        check=True,
    ).stdout
    stacks: dict[int, list[_Source]] = {}
    lines = iter(output.splitlines())
    for text in lines:
        if text.startswith("0x"):
            stack = stacks[int(text, 16)] = []
        elif position := _POSITION.fullmatch(next(lines)):
            line = 0 if position[2] == "?" else int(position[2])
            stack.insert(0, (text, PurePath(position[1]).name, line))
    return stacks
