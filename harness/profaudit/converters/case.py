"""What is converted, and by which rules it is judged."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from profaudit.compare.thresholds import Thresholds


@dataclass(frozen=True, slots=True)
class Case:
    """One conversion. The files must be regular ones, as they are read more than once."""

    binary: Path
    trace: Path
    flags: tuple[str, ...] = ()
    """The converter's own, in LLVM's syntax."""
    salvage: bool = False
    """Let the reference skip a damaged trace's unsound records."""
    others: tuple[Path, ...] = ()
    """More recordings of the same binary."""
    merged: bool = False
    """Each recording is converted by itself, and their profiles are merged."""

    @property
    def traces(self) -> tuple[Path, ...]:
        return self.trace, *self.others


@dataclass(frozen=True, slots=True)
class Limits:
    """How far a recording may fall short."""

    max_loss: float = 50.0
    """A percentage of the binary's own counts."""
    min_samples: int | None = None
    min_density: float | None = None


@dataclass(frozen=True, slots=True)
class Allowance:
    """A known bug that the user has decided to live with."""

    id: str
    max_moved: float | None = None
    """The percentage of the weight that it may move."""
    expires: date | None = None
    """The last day on which it holds."""
    allow_empty: bool = False


@dataclass(frozen=True, slots=True)
class Settings:
    llvm_version: int | None = None
    """Judge as this version, whatever the tool says. With two tools, it applies to the second."""
    allow: tuple[Allowance, ...] = ()
    max_unverified: float = 0.5
    """The percentage of the counts that may be in functions that cannot be verified."""
    timeout: float | None = None
    """Seconds for each run of a tool. By default it grows with the input."""
    final_only: bool = False
    """Run the tool's earlier stages only if its final output is wrong."""
    truth: Path | None = None
    """The file of `profaudit record --truth`, to judge by as well."""
    announce: Callable[[str], None] | None = None
    """Is told of each step, for a progress display."""
    conversion_only: bool = False
    """Judge neither the recording nor the use, and look for no cause in the input."""
    tolerate: float | None = None
    """The percentage of the weight that known bugs may move, if they cost no hot function."""
    strict: bool = False
    """Fail the miscounts that the reference follows."""
    limits: Limits = field(default_factory=Limits)
    thresholds: Thresholds = field(default_factory=Thresholds)
    """On what an upgrade changes."""

    def step(self, text: str) -> None:
        if self.announce:
            self.announce(text)

    def timeout_for(self, case: Case) -> float:
        """A minute, and two seconds for each megabyte: far more than a sound tool takes."""
        size = sum(path.stat().st_size for path in (case.binary, *case.traces))
        return self.timeout or 60 + size // 500_000


def check_command(case: Case, subjects: Sequence[str], llvm_version: int | None = None) -> str:
    """The shell command that checks `case`. `subjects` are words such as `--tool`, `EXE`."""
    words = ["profaudit", "check", "--binary", str(case.binary)]
    words += (word for trace in case.traces for word in ("--trace", str(trace)))
    words += subjects
    words += ["--llvm-version", str(llvm_version)] if llvm_version else []
    words += ["--salvage"] if case.salvage else []
    return shlex.join([*words, "--", *case.flags] if case.flags else words)
