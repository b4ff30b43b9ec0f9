"""Names and numbers as people read them, and users' text made safe to show."""

import re
from contextlib import suppress
from functools import cache

from profref.printable import printable as printable

_RUST_LEGACY = re.compile(r"_ZN[\w$.]+?17h[0-9a-f]{16}E")
_MANGLED = re.compile(rf"(?<![\w$])(?:{_RUST_LEGACY.pattern}|_[ZR][\w$]+)")
_LONGEST_NAME = 100


def readable(text: str) -> str:
    """Demangle every C++ or Rust name in `text`, and shorten those that no one could read."""
    text = _MANGLED.sub(lambda match: _shortened(_demangle(match[0])), text)
    return re.sub(r"(\.__uniq\.\d{4})\d+", r"\1...", text)


def demangled(text: str) -> str:
    """In full. Suffixes such as `.cold` stay as they are."""
    return _MANGLED.sub(lambda match: _demangle(match[0]), text)


@cache
def _shortened(name: str) -> str:
    """Leave out template arguments, and if that is not enough, parameters."""
    for opening, closing in "<>", "()":
        if len(name) > _LONGEST_NAME:
            name = _elided(name, opening, closing)
    return name


def _elided(name: str, opening: str, closing: str) -> str:
    kept, depth = [], 0
    for token in re.findall(r"operator(?:<=>|[<>]{1,2}=?|->\*?|\(\))|->|\(\)|.", name):
        if token == closing:
            depth -= 1
        if not depth:
            kept.append(f"{opening}..." if token == opening else token)
        if token == opening:
            depth += 1
    return name if depth else "".join(kept)


@cache
def _demangle(name: str) -> str:
    if _RUST_LEGACY.fullmatch(name):
        import rust_demangler
        from rust_demangler.rust_legacy import UnableToLegacyDemangle

        with suppress(UnableToLegacyDemangle, IndexError, ValueError):
            return re.sub("::h[0-9a-f]{16}$", "", rust_demangler.demangle(name))
    import pycxxfilt

    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Never rounds to all or to nothing."""
    value = 100 * share
    return f"{min(max(value, 0.01), 99.99) if 0 < share < 1 else value:.2f}%"


def function_name(name: str) -> str:
    return readable(name) or "(no function)"
