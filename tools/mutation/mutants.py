"""What a mutant is, and the two lists that we keep: named mutants and equivalent ones."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

REFERENCE = "ref/profref"
PACKAGES = ("addrspace", "profgen", "bolt", "fast")
HERE = Path(__file__).resolve().parent


class MutationError(Exception):
    """The run cannot give a figure that means anything."""


class Change(NamedTuple):
    """A general mutant, without line numbers, so that it is the same after the code has moved."""

    file: str
    """Under the reference's folder."""
    scope: str
    """The function or class around it. Empty at the top of a module."""
    old: str
    new: str


@dataclass(frozen=True)
class Mutant:
    name: str
    path: str
    """From the top of the checkout."""
    content: bytes
    """The whole file, mutated."""
    lines: range = range(0)
    """The statement that changed, if it is one."""
    change: Change | None = None
    """None for a named mutant."""
    hint: str = ""
    """Lit tests with this in their names run first."""

    @contextmanager
    def applied(self, root: Path) -> Iterator[None]:
        file = root / self.path
        original = file.read_bytes()
        try:
            file.write_bytes(self.content)
            yield
        finally:
            file.write_bytes(original)


def named_mutants(root: Path) -> list[Mutant]:
    mutants = []
    for entry in _entries("named"):
        name, path = entry["name"], entry["path"]
        content, old = (root / path).read_bytes(), entry["old"].encode()
        if old not in content or (path.endswith(".py") and content.count(old) > 1):
            raise MutationError(
                f"{name}: {path} has its `old` text {content.count(old)} times; "
                "bring tools/mutation/named.toml up to date"
            )
        mutated = content.replace(old, entry["new"].encode())
        mutants.append(Mutant(name, path, mutated, hint=entry["hint"]))
    return mutants


def equivalents() -> dict[Change, str]:
    """The mutants that no test can kill, each with the reason."""
    return {
        Change(entry["file"], entry["scope"], entry["old"], entry["new"]): entry["why"]
        for entry in _entries("equivalent")
    }


def save(path: Path, content: bytes) -> None:
    """All or nothing, so that an interrupted run can be resumed."""
    path.with_suffix(".new").write_bytes(content)
    path.with_suffix(".new").replace(path)


def _entries(name: str) -> list[dict[str, str]]:
    return list(tomllib.loads((HERE / f"{name}.toml").read_text()).get("mutant", []))
