"""The table of converters. Each row has a module of its name in `profaudit.converters`."""

from enum import StrEnum

from profref.formats.detect import FileKind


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

    PROFGEN = (
        "profgen",
        "llvm-profgen",
        "SPGO|profgen|LLVM version",
        (FileKind.TEXT_PROFILE, FileKind.BINARY_PROFILE, FileKind.COUNTERS),
        "",
    )
    PERF2BOLT = (
        "perf2bolt",
        "perf2bolt",
        "BOLT|perf2bolt",
        (FileKind.FDATA, FileKind.YAML, FileKind.PREAGGREGATED),
        "bolt",
    )

    def __new__(
        cls,
        name: str,
        command: str = "",
        banner: str = "",
        files: tuple[FileKind, ...] = (),
        tests: str = "",
    ) -> "ToolKind":
        kind = str.__new__(cls, name)
        kind._value_ = name
        kind.command, kind.banner, kind.files, kind.tests = command, banner, files, tests
        return kind
