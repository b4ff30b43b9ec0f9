"""LLVM's command-line syntax: one or two dashes, and a value after `=` or a space."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from profref.diagnostics import UnsupportedError, UsageError
from profref.formats.output import note_input


def boolean(text: str) -> bool:
    if text.lower() not in ("1", "true", "", "0", "false"):
        raise ValueError("expected 0, 1, true or false")
    return text.lower() not in ("0", "false")


def integer(minimum: int = -(2**63), maximum: int = 2**64 - 1) -> Callable[[str], int]:
    """Like LLVM, reads `0x10` as hexadecimal and `010` as octal."""

    def parse(text: str) -> int:
        try:
            value = int(text, 8 if text.lstrip("-").isdigit() and text.lstrip("-")[0] == "0" else 0)
        except ValueError:
            raise ValueError("expected an integer") from None
        if not minimum <= value <= maximum:
            raise ValueError(f"expected an integer from {minimum} to {maximum}")
        return value

    return parse


def choice(*values: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in values:
            raise ValueError(f"expected one of {', '.join(values)}")
        return text

    return parse


def names(text: str) -> tuple[str, ...]:
    """A comma-separated list. Repeating such a flag extends it."""
    return tuple(text.split(","))


def paths(text: str) -> tuple[Path, ...]:
    """Likewise, unless a file has that very name."""
    if os.access(text, os.F_OK):
        return (Path(text),)
    return tuple(map(Path, text.split(",")))


@dataclass(frozen=True, slots=True)
class Flag:
    name: str
    help: str
    parse: Callable[[str], Any] = boolean
    field: str | None = None
    """The key of its value. By default the name, with underscores."""
    aliases: tuple[str, ...] = ()
    ignored: bool = False
    """Accepted, because it cannot change the output."""
    once: bool = False
    """Names an input. LLVM keeps the last of two, and so loses the first without a word."""

    @property
    def key(self) -> str:
        return self.field or self.name.replace("-", "_")


def parse_flags(
    arguments: Sequence[str], flags: Sequence[Flag]
) -> tuple[dict[str, Any], list[str]]:
    """The values of the flags given, by key, and the positional arguments.

    LLVM's tools take thousands of flags, so an unknown one is unsupported rather than wrong.
    """
    by_name = {name: flag for flag in flags for name in (flag.name, *flag.aliases)}
    values: dict[str, Any] = {}
    positional: list[str] = []
    words = _expand_response_files(arguments)
    for word in words:
        if word == "--":
            positional += words
        elif word == "-" or not word.startswith("-"):
            positional.append(word)
        else:
            name, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
            flag = by_name.get(name) or _refuse_unknown(name, by_name)
            value = _value(flag, text if equals or flag.parse is boolean else next(words, None))
            if flag.parse in (names, paths):
                value = values.get(flag.key, ()) + value
            if flag.once and values.get(flag.key, value) != value:
                raise UsageError(
                    f"--{flag.name} is given twice, but takes one file",
                    remedy="convert each, and add them with `llvm-profdata merge --sample`",
                )
            if not flag.ignored:
                values[flag.key] = value
    return values, positional


def without_flags(arguments: Sequence[str], flags: Sequence[Flag], keys: set[str]) -> list[str]:
    """`arguments` less the flags that set one of `keys`. LLVM refuses a flag given twice."""
    by_name = {name: flag for flag in flags for name in (flag.name, *flag.aliases)}
    kept: list[str] = []
    words = _expand_response_files(arguments)
    for word in words:
        name, equals, _ = word.removeprefix("-").removeprefix("-").partition("=")
        flag = by_name.get(name) if word.startswith("-") else None
        takes_next = flag and not equals and flag.parse is not boolean
        spelling = [word, *islice(words, 1 if takes_next else 0)]
        if not flag or flag.key not in keys:
            kept += spelling
    return kept


def help_text(overview: str, usage: str, flags: Sequence[Flag]) -> str:
    lines = [f"OVERVIEW: {overview}", "", f"USAGE: {usage}", "", "OPTIONS:", ""]
    for flag in sorted(flags, key=lambda flag: flag.name):
        spelling = f"--{flag.name}" + ("" if flag.parse is boolean else "=<value>")
        aliases = "".join(f" Also -{alias}." for alias in flag.aliases)
        lines.append(f"  {spelling:<46} - {flag.help}{aliases}")
    return "\n".join(lines)


def _value(flag: Flag, text: str | None) -> Any:
    if text is None:
        raise UsageError(f"--{flag.name} needs a value", remedy=f"write --{flag.name}=VALUE")
    try:
        return flag.parse(text)
    except ValueError as error:
        raise UsageError(f"--{flag.name}: bad value {text!r}", remedy=str(error)) from None


def _refuse_unknown(name: str, known: dict[str, Flag]) -> Flag:
    import difflib

    close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    raise UnsupportedError(
        f"Unknown command line argument '--{name}': profref does not implement it",
        remedy=f"did you mean --{close[0]}?" if close else "leave it out; --help lists the flags",
    )


def _expand_response_files(arguments: Sequence[str]) -> Iterator[str]:
    for word in arguments:
        if word.startswith("@") and Path(word[1:]).is_file():
            note_input(Path(word[1:]))
            try:
                yield from shlex.split(Path(word[1:]).read_text(errors="surrogateescape"))
            except (OSError, ValueError) as error:
                raise UsageError(f"{word[1:]}: {error}", remedy="mend the response file") from None
        else:
            yield word
