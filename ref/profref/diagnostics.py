"""Errors, warnings, and the account of where each sample went."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from os import PathLike
from typing import Generic, NamedTuple, TypeVar

from profref.model.excerpt import Excerpt

T = TypeVar("T")


class ProfrefError(Exception):
    """A fault that the user can mend. Commands print it without a traceback.

    An error that a program has to tell from others has a `code`. No logic reads `message`.
    """

    def __init__(self, message: str, *, remedy: str, code: str = "") -> None:
        super().__init__(f"{message}\n  hint: {remedy}")
        self.message = message
        self.remedy = remedy
        self.code = code
        self.diagnostics: Diagnostics | None = None
        """If a stage raised it, that stage's account so far."""

    def __reduce__(self) -> tuple[object, ...]:
        """Errors cross between processes, and pickle's default would call `__init__` wrongly."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class UsageError(ProfrefError):
    """The command line is wrong."""


class UnsupportedError(ProfrefError):
    """The flag or input is valid, but the reference does not implement it."""


class ResourceError(UnsupportedError):
    """Memory ran out, or a child process was lost. That says nothing of the input."""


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
        code: str = "",
        llvm_says: str = "",
    ) -> None:
        """`llvm_says` is what LLVM prints where it refuses the same input."""
        where = str(path)
        if line is not None:
            where += f":{line}"
        if offset is not None:
            where += f": at byte offset {offset} ({offset:#x})"
        super().__init__(f"{where}: {cause}", remedy=remedy, code=code)
        self.path = str(path)
        self.cause = cause
        self.line = line
        self.offset = offset
        self.llvm_says = llvm_says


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
    """A warning. Programs read `code` and `facts`, never `text`."""

    code: str
    text: str
    facts: dict[str, int] = field(default_factory=dict, hash=False)
    """The numbers in the text, by name. A share has `part` and `whole`."""


@dataclass(slots=True)
class Diagnostics:
    """Collects what one stage has to say besides its result."""

    account: Account = field(default_factory=Account)
    warnings: list[Notice] = field(default_factory=list)
    on_warning: Callable[[Notice], None] | None = None
    excerpt: Excerpt | None = None
    """Of the recording, if the stage read one."""

    def warn(self, code: str, text: str, **facts: int) -> None:
        notice = Notice(code, text, facts)
        self.warnings.append(notice)
        if self.on_warning:
            self.on_warning(notice)

    def add(self, other: "Diagnostics") -> None:
        """Take in what another stage, or a forked copy, had to say."""
        self.account.read += other.account.read
        self.account.used += other.account.used
        self.account.dropped.update(other.account.dropped)
        self.account.tallies.update(other.account.tallies)
        for notice in other.warnings:
            self.warn(notice.code, notice.text, **notice.facts)
        self.excerpt = other.excerpt or self.excerpt

    def first(self, code: str) -> Notice | None:
        return next((notice for notice in self.warnings if notice.code == code), None)

    def warn_share(self, code: str, part: int, whole: int, text: str) -> None:
        """Warn of `part` out of `whole`, unless there is none."""
        if part and whole:
            text = f"{100 * part / whole:.2f}%({part}/{whole}) {text}"
            self.warn(code, text, part=part, whole=whole)


class Staged(NamedTuple, Generic[T]):
    """What a stage returns: its value, and its own account."""

    value: T
    diagnostics: Diagnostics

    def into(self, total: Diagnostics) -> T:
        """The value, for a caller that sums the accounts of its stages in `total`."""
        total.add(self.diagnostics)
        return self.value


@contextmanager
def accounting() -> Iterator[Diagnostics]:
    """A new account for a stage that may refuse its input. It then leaves with the error."""
    diagnostics = Diagnostics()
    try:
        yield diagnostics
    except ProfrefError as error:
        error.diagnostics = diagnostics
        raise
