"""The part of the truth that a recording's samples hold."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from profaudit.truth import RecordError, Stacks
from profaudit.truth.program import code_digest
from profaudit.truth.truthfile import Truth, parse_truth
from profref.diagnostics import InputError, ProfrefError
from profref.formats.source import read_bytes
from profref.image.arch import Kind
from profref.image.binary import Image

_PREFIXES = bytes.fromhex("f0 f2 f3 66 67 2e 36 3e 26 64 65") + bytes(range(0x40, 0x50))


def read_truth(path: Path, binary: Path) -> Truth:
    """The truth file at `path`, which must be of a run of `binary`."""
    try:
        digest = code_digest(binary)
        truth = parse_truth(read_bytes(path), path, digest)
    except RecordError as error:
        raise ProfrefError(error.message, remedy=error.remedy) from error
    if digest != truth.code_digest:
        raise InputError(
            path,
            f"records a run of {truth.program}, whose code is not that of {binary}",
            remedy="record this binary with `profaudit record --truth`",
        )
    return truth


@dataclass(frozen=True)
class Evidence:
    """How often samples hold each step's branch, and each step's straight-line code.

    A sample holds the code before each of its branches except the oldest: where that began, it
    does not say. Nor does it hold what ran after its newest branch.
    """

    branches: Counter[int]
    ranges: Counter[int]


def gather(truth: Truth, windows: Iterable[range]) -> Evidence:
    branches: Counter[int] = Counter()
    oldest: Counter[int] = Counter()
    for window in windows:
        branches.update(truth.step_history[window.start : window.stop])
        oldest[truth.step_history[window.start]] += 1
    return Evidence(branches, branches - oldest)


def as_decoded(addresses: Iterable[int], image: Image) -> Iterator[int]:
    """LLVM takes some x86 prefixes, such as `lock`, for instructions of their own."""
    for address in addresses:
        yield address
        while (here := image.code.at(address)) and here.size == 1:
            if image.elf.read(address, 1)[0] not in _PREFIXES:
                break
            yield (address := address + 1)


def profgen_samples(truth: Truth, image: Image) -> Iterator[tuple[int, range]]:
    """The number and the times of each sample that llvm-profgen's policy keeps."""
    untrusted = cache(lambda address: _in_prologue_or_epilogue(address, image))
    for number, window in enumerate(truth.windows()):
        sampled = truth.steps[truth.step_history[window[-1]]].target
        if truth.sampling.stacks is Stacks.NONE or not untrusted(sampled):
            yield number, window


def _in_prologue_or_epilogue(address: int, image: Image) -> bool:
    """On a function's first two instructions, on a return, or right before one."""
    if not (here := image.code.at(address)):
        return False
    neighbours = [each.address for each in (here, image.code.before(address)) if each]
    parts = filter(None, map(image.functions.range_at, neighbours))
    if any(part.start in neighbours for part in parts):
        return True
    return any(each and each.kind is Kind.RETURN for each in (here, image.code.after(address)))
