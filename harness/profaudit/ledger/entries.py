"""The format of the ledger's files, and their loader."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from profaudit.tools import ToolKind
from profref.versions import measured

VERSION = 1


@dataclass(frozen=True, slots=True)
class Reproducer:
    """A case that shows the fault. Paths are relative to `tests/inputs`."""

    tool: ToolKind
    versions: tuple[int, ...]
    """Those on which the fault was measured."""
    binary: str
    trace: str
    flags: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()
    """`NAME=VALUE`, for the tool."""
    old_perf: bool = False
    """The tool is to run Debian 12's perf, even if it is a version that misreads that one."""
    refused: bool = False
    """The trace is not fit to convert, so `check` exits with status 2."""
    control: "Reproducer | None" = None
    """The same run without the trigger, which those versions convert rightly."""


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    title: str
    cause: str
    evidence: str
    """What shows, independently of the reference, that the tool is wrong."""
    remedy: str
    reproducers: tuple[Reproducer, ...]
    report: str = ""
    """The address of the public report, if there is one."""
    predictor: str | Mapping[str, str] = ""
    """`module.function` in `profaudit.ledger`; or a table of those, by kind of tool."""
    diagnosis: str = ""
    """In place of a predictor, where the input is at fault and no converter can do better: the
    code of the cause that `profaudit doctor` gives."""
    followed: bool = False
    """In place of a predictor, where most builds meet it: the reference miscounts likewise."""
    limit: bool = False
    """The tool does not claim to handle this, or the input is at fault. It is no bug."""
    ordinary: bool = False
    """A common way to build and record sets it off."""
    form_of: str = ""
    """The entry with the same cause. It lists this one, and allowing it allows this one."""
    reported_by: tuple[int, ...] = ()
    """Versions that name such a fault themselves, which is all that the suite can ask."""

    def versions(self, tool: ToolKind) -> list[int]:
        return sorted({v for each in self.reproducers if each.tool is tool for v in each.versions})

    def predictor_for(self, tool: ToolKind) -> str:
        return self.predictor if isinstance(self.predictor, str) else self.predictor[tool]

    def affects(self, tool: ToolKind, version: int) -> bool:
        """Whether `version` is among the affected ones, or between two of them."""
        versions = self.versions(tool)
        return bool(versions) and versions[0] <= version <= versions[-1]

    def may_affect(self, tool: ToolKind, version: int) -> bool:
        """A version that was not measured may have the bugs of either neighbour."""
        older = max((v for v in measured(tool) if v <= version), default=version)
        newer = min((v for v in measured(tool) if v >= version), default=version)
        return self.affects(tool, older) or self.affects(tool, newer)

    def affected(self, tool: ToolKind) -> str:
        """`llvm-profgen 14 to 22`; empty if the tool is not affected."""
        versions = self.versions(tool)
        ends = dict.fromkeys(versions[:1] + versions[-1:])
        return f"{tool.command} {' to '.join(map(str, ends))}" if ends else ""


@cache
def ledger() -> Mapping[str, Entry]:
    """Every entry, by id, in alphabetical order."""
    names = sorted(path.stem for path in Path(__file__).parent.glob("*.toml"))
    return {name: entry_named(name) for name in names}


@cache
def entry_named(name: str) -> Entry:
    return read_entry(Path(__file__).with_name(f"{name}.toml"))


def read_entry(path: Path) -> Entry:
    """ValueError if a key is missing or unknown."""
    try:
        table = tomllib.loads(path.read_text("utf-8"))
        if table.pop("version") != VERSION:
            raise ValueError(f"the version is not {VERSION}")
        reproducers = tuple(map(_reproducer, table.pop("reproducer")))
        entry = Entry(id=path.stem, reproducers=reproducers, **frozen(table))
        if bool(entry.predictor) + bool(entry.diagnosis) + entry.followed != 1:
            raise ValueError("it needs either a predictor or a diagnosis, or to be followed")
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not an entry of the ledger: {error}") from error
    return entry


def _reproducer(table: dict[str, Any]) -> Reproducer:
    """The table `control` holds only the keys that differ."""
    changes = table.pop("control", None)
    control = None if changes is None else _reproducer(table | changes)
    values = frozen(table)
    values.update(tool=ToolKind(table["tool"]), control=control)
    return Reproducer(**values)


def frozen(table: dict[str, Any]) -> dict[str, Any]:
    """Lists become tuples, and wrapped text one line."""
    convert: dict[type, Any] = {list: tuple, str: lambda text: " ".join(text.split())}
    return {key: convert.get(type(value), type(value))(value) for key, value in table.items()}
