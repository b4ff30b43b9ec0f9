"""The suffixes that compilers add to a function's name, and which of them to cut."""

import re
from collections.abc import Iterable
from functools import cache

_PROFILE_SUFFIXES = (".llvm.", ".part.")
_SYMBOL_SUFFIXES = (
    *(".cleanup", ".destroy", ".resume", ".cold", ".warm"),
    *(".llvm.", ".part.", ".isra.", ".constprop.", ".lto_priv."),
)
_KNOWN_SUFFIXES = re.compile(
    r"(?<=.)(?:\.(?:cold|warm|org|part|isra|constprop|lto_priv|llvm|__uniq|__part|specialized"
    r"|resume|destroy|cleanup|noalloc)(?:\.\d+)?)+$"
)
_COROUTINE_PART = re.compile(r"(?<=.)\.(?:resume|destroy|cleanup|noalloc)(?=(?:\.llvm\.\d+)?$)")


@cache
def canonical_name(name: str) -> str:
    """The name that clang looks up in a profile: `.llvm.N` and `.part.N` go, `.__uniq.N` stays."""
    return _cut(name, _PROFILE_SUFFIXES)


def symbol_function(symbol: str) -> str:
    """The function that a symbol is a part or a clone of, when it has no DWARF to say so."""
    return _cut(symbol, _SYMBOL_SUFFIXES)


def source_function(name: str) -> str:
    """A coroutine's own name, given that of one of its parts.

    clang reads a profile before it splits coroutines, so it never looks for `f.resume`. clang 19
    calls every part `f` in DWARF; clang 22 adds the suffix.
    """
    return _COROUTINE_PART.sub("", name) if "." in name else name


def unsuffixed(name: str) -> str:
    """Without the suffixes of parts, clones and unique names. Other dots, as in Rust's, stay."""
    return _KNOWN_SUFFIXES.sub("", name) if "." in name else name


def stem(name: str) -> str:
    """The name without any suffix."""
    return name.partition(".")[0]


def _cut(name: str, suffixes: Iterable[str]) -> str:
    """Try each suffix once, in order. It is cut only if no other follows it."""
    for suffix in suffixes:
        head, found, tail = name.rpartition(suffix)
        if found and "." not in tail:
            name = head
    return name
