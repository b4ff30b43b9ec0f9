"""The corpus file: a TOML list of cases, whose keys are the options of `check`."""

import difflib
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from profaudit.check.allow import allowances
from profaudit.check.versioned import read_tables
from profaudit.converters.case import Allowance
from profaudit.results.corpus import Problem
from profaudit.results.status import ExitStatus
from profref.diagnostics import InputError, UsageError
from profref.formats.source import is_stream

VERSION = 1

_REMEDY = 'write `version = 1`, then for each case `[[case]]`, `binary = "..."`, `trace = "..."`'


@dataclass(frozen=True, slots=True)
class Request:
    """All that one check is given. Paths are absolute, but for those inside `flags`."""

    directory: Path
    """What the paths inside `flags` are relative to."""
    binary: Path | None = None
    trace: tuple[Path, ...] = ()
    profile: Path | None = None
    tool: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    llvm_version: int | None = None
    allow: tuple[Allowance, ...] = ()
    max_unverified: float = 0.5
    timeout: float | None = None
    final_only: bool = False
    salvage: bool = False
    truth: Path | None = None
    tolerate: float | None = None
    strict: bool = False
    max_loss: float = 50.0
    min_samples: int | None = None
    min_density: float | None = None
    min_overlap: float | None = None
    max_hot_lost: int | None = None
    max_total_change: float | None = None
    min_source_overlap: float | None = None

    @property
    def options(self) -> dict[str, Any]:
        """What `api.check` takes under the same names."""
        names = (each.name for each in fields(self) if each.name not in ("directory", "tool"))
        return {name: getattr(self, name) for name in names}

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.binary, *self.trace, self.profile, self.truth) if path]


@dataclass(frozen=True, slots=True)
class Corpus:
    path: Path
    cases: Mapping[str, Request | Problem]
    """By name, in the order of the file. A case that is written wrongly spoils no other."""
    inputs: tuple[Path, ...]
    """The files that it names, which no report may replace."""


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _is_list(value: object) -> bool:
    return isinstance(value, list) and all(item == "" or _is_text(item) for item in value)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


def _is_paths(value: object) -> bool:
    return _is_text(value) or (
        isinstance(value, list) and bool(value) and all(map(_is_text, value))
    )


_PATHS = ("binary", "profile", "truth", "allow_file")
_KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "name": ("a string", _is_text),
    **dict.fromkeys(_PATHS, ("a path", _is_text)),
    "trace": ("a path, or a list of them", _is_paths),
    "tool": ("a program, or a list of two", lambda value: _is_text(value) or _is_list(value)),
    "flags": ("a list of strings", _is_list),
    "allow": ("a list of strings", _is_list),
    "llvm_version": ("a version such as 19", lambda value: type(value) is int and value > 0),
    **dict.fromkeys(
        (
            *("max_unverified", "tolerate", "max_loss"),
            *("min_overlap", "min_source_overlap", "max_total_change"),
        ),
        ("a percentage such as 0.5", _is_number),
    ),
    **dict.fromkeys(
        ("min_samples", "max_hot_lost"),
        ("a whole number", lambda value: type(value) is int and value >= 0),
    ),
    "min_density": ("a number such as 50", _is_number),
    "timeout": ("a positive number of seconds", lambda value: _is_number(value) and value > 0),
    **dict.fromkeys(
        ("final_only", "salvage", "strict"), ("true or false", lambda v: isinstance(v, bool))
    ),
}


def read_corpus(path: Path, defaults: Request) -> Corpus:
    """Each case has what `defaults` has, unless it says otherwise."""
    tables = _read_tables(path)
    _refuse_idle_defaults(tables, defaults)
    folder = Path.cwd() if is_piped(path) else path.absolute().parent
    cases: dict[str, Request | Problem] = {}
    for number, (name, table) in enumerate(zip(_names(path, tables), tables, strict=True), 1):
        try:
            cases[name] = _request(table, folder, defaults)
        except (InputError, UsageError) as error:
            summary = f"{path}: case {number}: {error.message}"
            cases[name] = Problem(ExitStatus.BAD_INPUT, summary, error.remedy)
    named = (table.get(key) for table in tables for key in (*_PATHS, "trace", "tool"))
    words = (word for value in named for word in (value if isinstance(value, list) else [value]))
    return Corpus(path, cases, (path, *(folder / str(word) for word in words if _is_text(word))))


def anchored(tool: str, folder: Path) -> str:
    """As in a shell, a name without a slash is looked for on PATH."""
    return str(folder / tool) if os.sep in tool else tool


def is_piped(path: Path) -> bool:
    """Whether the name means something to this process only."""
    return is_stream(path) or str(path).startswith(("/dev/stdin", "/dev/fd/"))


def _read_tables(path: Path) -> list[dict[str, Any]]:
    tables = read_tables(path, "corpus", VERSION, "case", _REMEDY)
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(path, "each case must be a [[case]] table", remedy=_REMEDY)
    return tables


def _refuse_idle_defaults(tables: list[dict[str, Any]], defaults: Request) -> None:
    """`--tool new` must not pass because every case names some other thing to check."""
    subject = {"profile", "tool"}
    for key in ("binary", "trace", "profile", "tool", "truth", "flags"):
        rivals = subject if key in subject else {key}
        if tables and getattr(defaults, key) and all(rivals & table.keys() for table in tables):
            option = "`-- FLAGS`" if key == "flags" else f"--{key}"
            raise UsageError(
                f"{option} applies to no case: each has its own {' or '.join(sorted(rivals))}",
                remedy="leave it out, or take that key out of the cases that it is meant for",
            )


def _names(path: Path, tables: list[dict[str, Any]]) -> list[str]:
    """A case without a name is called after a file, and numbered if that is not enough."""

    def wishes(table: dict[str, Any]) -> Iterator[str]:
        keys = ("name", "profile", "trace", "binary")
        return (table[key] for key in keys if _is_text(table.get(key)))

    wished = [next(wishes(table), "") for table in tables]
    uses = Counter(wished)
    names = [
        name if name and (uses[name] == 1 or "name" in table) else f"{name} #{number}".lstrip()
        for number, (name, table) in enumerate(zip(wished, tables, strict=True), 1)
    ]
    if twins := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(path, f"two cases are named {twins[0]!r}", remedy="rename one of them")
    return names


def _request(table: dict[str, Any], folder: Path, defaults: Request) -> Request:
    _require_known_keys(table)
    own = {key: folder / value if key in _PATHS else value for key, value in table.items()}
    own.pop("name", None)
    if "profile" in own or "tool" in own:
        tools = [own["tool"]] if isinstance(own.get("tool"), str) else own.get("tool", ())
        own |= {"profile": own.get("profile"), "tool": tuple(anchored(t, folder) for t in tools)}
    if "trace" in own:
        traces = [own["trace"]] if isinstance(own["trace"], str) else own["trace"]
        own["trace"] = tuple(folder / each for each in traces)
    if "flags" in own:
        own |= {"flags": tuple(own["flags"]), "directory": folder}
    own["allow"] = allowances((*defaults.allow, *own.get("allow", ())), own.pop("allow_file", None))
    request = replace(defaults, **own)
    _require_complete(request)
    return request


def _require_known_keys(table: dict[str, Any]) -> None:
    """An unknown key is refused: it may be meant to make the check stricter."""
    for key, value in table.items():
        if key not in _KEYS:
            close = difflib.get_close_matches(key, _KEYS, 1)
            remedy = f"did you mean `{close[0]}`?" if close else f"use {', '.join(_KEYS)}"
            raise UsageError(f"unknown key {key!r}", remedy=remedy)
        expected, is_sound = _KEYS[key]
        if not is_sound(value):
            raise UsageError(f"`{key}` is {value!r}", remedy=f"write {expected}")


def _require_complete(request: Request) -> None:
    for key in ("binary", "trace"):
        if not getattr(request, key):
            raise UsageError(f"no {key}", remedy=f'add `{key} = "..."`, or pass --{key}')
    if (request.profile is not None, len(request.tool)) not in ((True, 0), (False, 1), (False, 2)):
        raise UsageError(
            "expected a profile, or one or two tools",
            remedy="give the case `profile` or `tool`, not both, or pass --tool",
        )
    for path in request.files:
        if is_piped(path):
            raise InputError(path, "a worker cannot read a pipe", remedy="put it in a file")
