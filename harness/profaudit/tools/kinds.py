"""The table of converters. Each row has a module of its name in `profaudit.converters`."""

from enum import StrEnum
from typing import NamedTuple

from profref.formats.detect import FileKind


class Merger(NamedTuple):
    """LLVM's program that merges a converter's profiles."""

    command: str
    banner: str
    """A pattern for the overview in its `--help`."""
    arguments: tuple[str, ...] = ()
    """Those that come before all others."""
    takes_weights: bool = False


class ToolKind(StrEnum):
    """Where two rows fit a program or a file, the later is meant."""

    command: str
    """LLVM's name for the program."""
    banner: str
    """A pattern for what its `--help` or `--version` says."""
    files: tuple[FileKind, ...]
    """The formats that give it away."""
    tests: str
    """The folder of its lit tests. Empty for all that no other has."""
    merger: Merger

    PROFGEN = (
        "profgen",
        "llvm-profgen",
        "SPGO|profgen|LLVM version",
        (FileKind.TEXT_PROFILE, FileKind.BINARY_PROFILE, FileKind.COUNTERS),
        "",
        Merger("llvm-profdata", "profile data", ("merge", "--sample"), takes_weights=True),
    )
    PERF2BOLT = (
        "perf2bolt",
        "perf2bolt",
        "BOLT|perf2bolt",
        (FileKind.FDATA, FileKind.YAML, FileKind.PREAGGREGATED, FileKind.PERF_TEXT),
        "bolt",
        Merger("merge-fdata", "merge multiple fdata"),
    )

    def __new__(
        cls,
        name: str,
        command: str = "",
        banner: str = "",
        files: tuple[FileKind, ...] = (),
        tests: str = "",
        merger: Merger = Merger("", ""),  # noqa: B008 (a tuple)
    ) -> "ToolKind":
        kind = str.__new__(cls, name)
        kind._value_ = name
        kind.command, kind.banner, kind.files, kind.tests = command, banner, files, tests
        kind.merger = merger
        return kind
