"""The parts of a merge, named as llvm-profdata lets one name them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from profref.diagnostics import InputError, UsageError
from profref.formats.source import quote, read_lines
from profref.limits import MAX_COUNT


class Input(NamedTuple):
    weight: int
    path: Path


def weighted(weight: int, path: Path) -> Input:
    if not isinstance(weight, int) or not 1 <= weight <= MAX_COUNT:
        raise UsageError(
            f"{path}: the weight is {weight!r}, but must be a whole number from 1 to 2^64 - 1",
            remedy="leave out a part that should not count; for a fraction, raise the others",
        )
    return Input(weight, path)


def parse_weighted(text: str) -> Input:
    """`WEIGHT,FILE`"""
    weight, _, name = text.partition(",")
    if not (name and weight.isdecimal() and len(weight) <= len(str(MAX_COUNT))):
        raise UsageError(
            f"expected WEIGHT,FILE with a whole number for a weight, found {quote(text)}",
            remedy="write it as in --weighted-input=3,host.prof",
        )
    return weighted(int(weight), Path(name))


def read_list(path: Path) -> Iterator[Input]:
    """A file of `--input-files`: `FILE` or `WEIGHT,FILE` on each line, and `#` comments."""
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        try:
            if line and not line.startswith("#"):
                yield parse_weighted(line) if "," in line else Input(1, Path(line))
        except UsageError as error:
            remedy = "write FILE or WEIGHT,FILE on each line"
            raise InputError(path, error.message, remedy=remedy, line=number) from None


def with_folders_opened(inputs: Iterable[Input]) -> list[Input]:
    """A folder stands for all the files under it."""
    files = []
    for weight, path in inputs:
        found = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            remedy = "check that the step that makes the parts has run"
            raise InputError(path, "the folder holds no file", remedy=remedy)
        files += [Input(weight, each) for each in found]
    if not files:
        raise UsageError("there is no part to merge", remedy="name the profiles that were merged")
    return files
