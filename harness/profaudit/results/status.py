"""What `profaudit` exits with."""

from enum import IntEnum


class ExitStatus(IntEnum):
    VERIFIED = 0
    FAILED = 1
    """A mismatch, a failure of the tool under test, or a problem that `doctor` found."""
    BAD_INPUT = 2
    """Bad usage, or input that cannot be read."""
    INCONCLUSIVE = 3
    """An unsupported flag or feature, or nothing to compare."""
