"""The TOML files that users keep: each has a version, and no key that we do not know."""

import tomllib
from pathlib import Path
from typing import Any

from profref.diagnostics import InputError
from profref.formats.source import read_lines


def read_tables(path: Path, what: str, version: int, key: str, remedy: str) -> Any:
    """The value of `key`, which is the only one beside `version`. The caller checks its type."""
    try:
        document = tomllib.loads("\n".join(read_lines(path)))
    except ValueError as error:  # A number of too many digits is no TOMLDecodeError.
        raise InputError(path, f"not a TOML {what}: {error}", remedy=remedy) from error
    except RecursionError:
        raise InputError(path, f"the {what} is nested too deeply", remedy=remedy) from None
    if "version" not in document:
        raise InputError(path, f"the {what} has no version", remedy=remedy)
    if type(document["version"]) is not int or document["version"] != version:
        cause = f"{what} version {document['version']!r} is not supported, only {version}"
        raise InputError(path, cause, remedy=f"upgrade profaudit, or write `version = {version}`")
    if unknown := document.keys() - {"version", key}:
        raise InputError(path, f"unknown key {min(unknown)!r}", remedy=remedy)
    return document.get(key, [])
