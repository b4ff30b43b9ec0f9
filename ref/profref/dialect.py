"""Every policy that differs between LLVM versions, as a named field.

The defaults are LLVM 22's. A bug is never a field: see the ledger in `profaudit.findings`.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any

NEWEST = 22


@dataclass(frozen=True, slots=True)
class Policy:
    """What a field of `Dialect` means, for reports."""

    name: str
    tool: str
    """`profgen` or `perf2bolt`."""
    description: str
    """What the tool does when the field is true."""
    flag: str | None = None
    """The boolean flag that sets the field, in versions that have it."""


def _policy(default: bool, tool: str, description: str, flag: str | None = None) -> Any:
    return field(default=default, metadata={"policy": (tool, description, flag)})


@dataclass(frozen=True, slots=True)
class Dialect:
    functions_from_symbols: bool = _policy(
        True,
        "profgen",
        "in a binary with probes, the symbol table supplies the functions that DWARF "
        "leaves out or names differently",
        "--load-function-from-symbol",
    )


# Each row holds what changes on the way down from the row above.
_CHANGES: dict[int, dict[str, bool]] = {
    NEWEST: {},
    19: {"functions_from_symbols": False},
    16: {},
}


def for_llvm(major: int) -> Dialect:
    """The dialect of a version. One that is not in the table gets the next newer one's."""
    dialect = Dialect()
    for version, changes in _CHANGES.items():
        if major <= version:
            dialect = replace(dialect, **changes)
    return dialect


def policies() -> list[Policy]:
    return [Policy(entry.name, *entry.metadata["policy"]) for entry in fields(Dialect)]
