"""What stands between a profile and its consumer."""

from dataclasses import dataclass
from enum import StrEnum


class Consumer(StrEnum):
    CLANG = "clang"
    BOLT = "llvm-bolt"


class Effect(StrEnum):
    REFUSED = "refused"
    READ_IN_PART = "read-in-part"
    MISREAD = "misread"
    NOT_APPLIED = "not-applied"


class UseCode(StrEnum):
    # How the file was saved.
    COMPRESSED = "compressed-profile"
    WIDE_TEXT = "wide-text"
    BYTE_ORDER_MARK = "byte-order-mark"
    LINE_ENDS = "line-ends"
    STRAY_SPACE = "stray-space"
    BAD_LINE = "bad-line"
    # What it holds.
    COUNTERS = "counters-not-a-profile"
    COMPACT = "compact-profile"
    UNMARKED_HASHES = "unmarked-hashes"
    FLOW_SENSITIVE = "flow-sensitive-unmarked"
    HEADER_ORDER = "header-order"
    BRANCH_AFTER_LOAD = "branch-after-load"
    COUNT_TOO_LARGE = "count-too-large"
    YAML_START = "yaml-start"
    # How the binary was built.
    LINE_TABLES_ONLY = "line-tables-only"
    SHORT_NAMES = "short-names"
    NEEDS_LTO = "needs-lto"
    CFI = "cfi-call-targets"
    RETPOLINE = "retpoline-call-targets"


@dataclass(frozen=True, slots=True)
class Obstacle:
    code: UseCode
    consumer: Consumer
    effect: Effect
    fails: bool = True
    """Otherwise it is a note."""
    line: int | None = None
    """Of the profile's file."""
    share: float | None = None
    """From 0 to 1: of the profile's weight or, where call targets are lost, of its calls."""
    functions: tuple[str, ...] = ()
    """The heaviest that it touches, heaviest first."""
