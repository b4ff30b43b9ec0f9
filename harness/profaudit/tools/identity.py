"""Ask a program which converter it is. It may be a wrapper script with any name."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from profaudit.tools.kinds import ToolKind
from profaudit.tools.process import Ending, Execution, execute
from profref.diagnostics import ProfrefError, UsageError

IDENTIFY_SECONDS = 20.0

_VERSION = re.compile(r"LLVM version (\d+(?:\.\d+)*\w*)")
_OVERVIEW = re.compile(r"^OVERVIEW: *(.*)", re.MULTILINE)
_PROFGEN_NAME = re.compile(r"(llvm|profref)-profgen(-\d+)?")
"""Under such a name, a program that gives an LLVM version is spared the run with `--help`."""
_ACTS_AS_OPTIMIZER = "Binary Optimization and Layout Tool"


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    """As the user gave it."""
    path: Path
    """What to run. For `perf2bolt-19`, the link named `perf2bolt`, if it has one."""
    kind: ToolKind
    version: str | None
    """As `22.1.8`. None if the tool does not say."""
    is_reference: bool = False
    """One of profref's own drop-in commands."""
    run_as: str | None = None
    """The name that it must be started under to be a converter, if `path` does not end in it."""

    @property
    def major(self) -> int | None:
        match = re.match(r"\d+", self.version or "")
        return int(match[0]) if match else None

    def run(
        self,
        arguments: Sequence[str],
        *,
        timeout: float,
        environment: Mapping[str, str] | None = None,
    ) -> Execution:
        command = [self.run_as or str(self.path), *arguments]
        try:
            done = execute(command, executable=self.path, timeout=timeout, environment=environment)
        except OSError as error:
            raise UsageError(
                f"{self.name}: cannot be run: {error.strerror}",
                remedy="give a program for this machine, or a script with a valid #! line",
            ) from error
        return replace(done, command=(str(self.path), *arguments))

    def launcher(self, folder: Path) -> Path:
        """A path that other programs can run as this converter. May make a link in `folder`."""
        if self.run_as is None:
            return self.path
        link = folder / self.run_as
        link.symlink_to(self.path)
        return link


class UnresponsiveToolError(ProfrefError):
    """The program hangs, crashes or fails even when it is only asked what it is."""

    def __init__(self, name: str, execution: Execution) -> None:
        super().__init__(
            f"{name} {execution.describe()} when run with {execution.command[-1]}",
            remedy="a wrapper script must pass --version and --help on to the converter",
        )
        self.execution = execution


def identify(exe: str | os.PathLike[str], *, timeout: float = IDENTIFY_SECONDS) -> Tool:
    """Find `exe` as a shell would. UsageError if it is missing or is some other program."""
    name = os.fspath(exe)
    unknown = Tool(name, _locate(name), ToolKind.PROFGEN, None)
    banner = unknown.run(["--version"], timeout=timeout)
    version = _VERSION.search(banner.output)
    if banner.ending is not Ending.EXITED and not version:
        raise UnresponsiveToolError(name, banner)
    is_reference = "profref" in banner.output
    is_named = _PROFGEN_NAME.fullmatch(unknown.path.name)
    if version and is_named and _kind(banner.output, "", "") is unknown.kind:
        return replace(unknown, version=version[1], is_reference=is_reference)
    usage = unknown.run(["--help"], timeout=timeout)
    overview = match[1] if (match := _OVERVIEW.search(usage.output)) else ""
    kind = _kind(banner.output, overview, unknown.path.name)
    if kind is None and not banner.succeeded and not usage.succeeded:
        raise UnresponsiveToolError(name, banner)
    if kind is None:
        raise UsageError(
            f"{name}: its --version and --help are neither llvm-profgen's nor perf2bolt's",
            remedy="give llvm-profgen, perf2bolt, or a script that passes all its arguments to one",
        )
    tool = Tool(name, unknown.path, kind, version and version[1], is_reference)
    return _as_perf2bolt(tool) if _ACTS_AS_OPTIMIZER in overview else tool


def identify_merger(exe: str | os.PathLike[str], kind: ToolKind, *, timeout: float) -> Tool:
    """The program that merges the profiles of this kind of converter, or a wrapper of it."""
    name = os.fspath(exe)
    tool = Tool(name, _locate(name), kind, None)
    overview = _OVERVIEW.search(tool.run(["--help"], timeout=timeout).output)
    if overview and not re.search(kind.merger.banner, overview[1]):
        raise UsageError(
            f"{name}: by its --help, it is not {kind.merger.command}, which merges these parts",
            remedy=f"give {kind.merger.command}, or a script that passes all its arguments to it",
        )
    version = _VERSION.search(tool.run(["--version"], timeout=timeout).output)
    return replace(tool, version=version and version[1])


def _locate(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found).absolute()
    if Path(name).is_file() and os.sep not in name:
        raise UsageError(f"{name}: not found on PATH", remedy=f"for the file here, write ./{name}")
    if Path(name).is_file():
        raise UsageError(f"{name}: not executable", remedy=f"run `chmod +x {name}`")
    raise UsageError(f"{name}: no such program", remedy="give the converter's path, or install it")


def _kind(banner: str, overview: str, file_name: str) -> ToolKind | None:
    """The overview in `--help` decides. Without one, the version banner, and then the name."""
    for evidence in [overview] if overview else [banner, file_name]:
        for kind in reversed(ToolKind):
            if re.search(kind.banner, evidence):
                return kind
    return None


def _as_perf2bolt(tool: Tool) -> Tool:
    """perf2bolt is llvm-bolt under another name. Before LLVM 22 the name must be exact."""
    for link in _links(tool.path):
        sibling = link.with_name("perf2bolt")
        if sibling.exists() and sibling.samefile(tool.path):
            return replace(tool, path=sibling.parent.resolve() / sibling.name)
    return replace(tool, run_as="perf2bolt")


def _links(path: Path) -> Iterator[Path]:
    yield path
    while path.is_symlink():
        path = path.parent / path.readlink()
        yield path
