"""Errors, warnings, and the account of where each sample went."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from os import PathLike


class ProfrefError(Exception):
    """A fault that the user can mend. Commands print it without a traceback."""

    def __init__(self, message: str, *, remedy: str) -> None:
        super().__init__(f"{message}\n  hint: {remedy}")
        self.message = message
        self.remedy = remedy

    def __reduce__(self) -> tuple[object, ...]:
        """Errors cross between processes, and pickle's default would call `__init__` wrongly."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class UsageError(ProfrefError):
    """The command line is wrong."""


class UnsupportedError(ProfrefError):
    """The flag or input is valid, but the reference does not implement it."""


class InputError(ProfrefError):
    """A file cannot be read or written, is damaged, or is the wrong file."""

    def __init__(
        self,
        path: str | PathLike[str],
        cause: str,
        *,
        remedy: str,
        line: int | None = None,
        offset: int | None = None,
    ) -> None:
        where = str(path)
        if line is not None:
            where += f":{line}"
        if offset is not None:
            where += f": at byte offset {offset} ({offset:#x})"
        super().__init__(f"{where}: {cause}", remedy=remedy)
        self.path = str(path)
        self.cause = cause
        self.line = line
        self.offset = offset


class Drop(StrEnum):
    """Why a sample added nothing to the profile."""

    DAMAGED = "damaged"
    OTHER_PID = "other-pid"
    """Left out by `--pid`."""
    OTHER_PROCESS = "other-process"
    """Its process does not map the binary."""
    AMBIGUOUS_PROCESS = "ambiguous-process"
    """It has no pid, and two live loads of the binary hold its address."""
    OUTSIDE_BINARY = "outside-binary"
    BEYOND_MAX_SAMPLES = "beyond-max-samples"
    NO_BRANCHES = "no-branches"
    NO_STACK = "no-stack"
    """It has no call stack, in a trace that is converted with call stacks."""
    PROLOGUE_OR_EPILOGUE = "prologue-or-epilogue"
    """The frame pointer may not be set up there, so the call stack cannot be trusted."""


@dataclass(slots=True)
class Account:
    """Samples, by weight. The reader counts `read`; then `read == used + dropped.total()`."""

    read: int = 0
    used: int = 0
    dropped: Counter[Drop] = field(default_factory=Counter)
    tallies: Counter[str] = field(default_factory=Counter)
    """Everything else worth counting, by a kebab-case name: skipped lines, bad ranges, ..."""


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning. Programs match on `code`, never on `text`."""

    code: str
    text: str


@dataclass(slots=True)
class Diagnostics:
    """Collects what one conversion has to say besides its result."""

    account: Account = field(default_factory=Account)
    warnings: list[Notice] = field(default_factory=list)
    on_warning: Callable[[Notice], None] | None = None

    def warn(self, code: str, text: str) -> None:
        notice = Notice(code, text)
        self.warnings.append(notice)
        if self.on_warning:
            self.on_warning(notice)

    def add(self, other: "Diagnostics") -> None:
        """Take in what a forked copy had to say."""
        self.account.read += other.account.read
        self.account.used += other.account.used
        self.account.dropped.update(other.account.dropped)
        self.account.tallies.update(other.account.tallies)
        for notice in other.warnings:
            self.warn(notice.code, notice.text)

    def warn_share(self, code: str, part: int, whole: int, text: str) -> None:
        """Warn of `part` out of `whole`, unless there is none."""
        if part and whole:
            self.warn(code, f"{100 * part / whole:.2f}%({part}/{whole}) {text}")
