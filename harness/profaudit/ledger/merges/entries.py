"""The format of this folder's files. A merge's reproducer is small enough to stand in its entry."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from profaudit.ledger.entries import VERSION, frozen


@dataclass(frozen=True, slots=True)
class MergeEntry:
    id: str
    title: str
    cause: str
    evidence: str
    remedy: str
    tool: str
    versions: tuple[int, ...]
    """Those on which the fault was measured."""
    parts: tuple[str, ...]
    """The text of profiles that show it."""
    control: tuple[str, ...]
    """Likewise without the trigger. Those versions merge these rightly."""
    stored_with: tuple[str, ...] = ()
    """With these flags, llvm-profdata rewrites each of `parts` first."""
    flags: tuple[str, ...] = ()
    predictor: str = ""
    """A function of `predictors`."""
    diagnosis: str = ""
    """In place of a predictor, where the parts are at fault: the code that `check-merge` gives."""
    followed: bool = False
    """No such merge escapes it, and it changes no count. It is a note, but for `--strict`."""

    def may_affect(self, major: int | None) -> bool:
        """A version that was not measured may have the bugs of either neighbour."""
        if major is None:
            return True
        measured = {v for e in merge_ledger().values() if e.tool == self.tool for v in e.versions}
        older = max((v for v in measured if v <= major), default=major)
        newer = min((v for v in measured if v >= major), default=major)
        return older in self.versions or newer in self.versions

    @property
    def affected(self) -> str:
        ends = dict.fromkeys((self.versions[0], self.versions[-1]))
        return f"{self.tool} {' to '.join(map(str, ends))}"


@cache
def merge_ledger() -> Mapping[str, MergeEntry]:
    paths = sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: path.stem)
    return {path.stem: _entry(path.stem, tomllib.loads(path.read_text("utf-8"))) for path in paths}


def _entry(name: str, table: dict[str, Any]) -> MergeEntry:
    if table.pop("version") != VERSION:
        raise ValueError(f"the entry {name} is not of version {VERSION}")
    return MergeEntry(name, **frozen(table))
