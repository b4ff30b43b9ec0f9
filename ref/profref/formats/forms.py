"""Ways of saving a trace that profref reads and an LLVM tool gets wrong.

Readers note the forms they meet, so that a checker can name the cause of a wrong profile.
"""

from enum import Enum

from profref.diagnostics import Account


class Form(Enum):
    """Each value completes "the trace ...", and says what llvm-profgen 22 makes of it."""

    COMPRESSED = "is compressed, and LLVM's tools do not decompress it"
    UTF16 = "is UTF-16, which llvm-profgen rejects"
    CARRIAGE_RETURNS = "has CR or CRLF line ends, so llvm-profgen matches no mmap line or frame"
    TRAILING_SPACES = "has trailing spaces, so llvm-profgen matches no mmap line, count or frame"
    EXTRA_COLUMNS = "has columns besides ip and brstack, which llvm-profgen cannot parse"
    SYMBOLS_IN_STACKS = "has symbol or dso columns in its call stacks, which llvm-profgen drops"
    FILE_OFFSET_FRAMES = "has stack frames as file offsets, so llvm-profgen loses every caller"
    CHANGED_INDENTATION = "is not indented as perf prints it, so llvm-profgen misreads samples"
    SPLIT_SAMPLES = "has blank lines or comments inside samples, so llvm-profgen loses their start"
    TABS_BETWEEN_BRANCHES = "has tabs between branches, which llvm-profgen cannot parse"
    UPPER_CASE_MMAP = "has upper-case addresses in mmap lines, which llvm-profgen ignores"
    DIGIT_BEFORE_MMAP = "has mmap lines that start with a digit, which llvm-profgen ignores"
    DELETED_FILE = "maps a file marked (deleted), whose name LLVM's tools do not match"
    LONE_ADDRESS_FIRST = "starts with a lone address, so llvm-profgen expects call stacks"
    WRAPPED_LINES = "seems to have its long lines wrapped, which loses a range at each break"
    PIPE_MODE = "is perf.data in pipe mode, for which perf 6.1 prints columns LLVM cannot parse"

    @property
    def tally(self) -> str:
        """Its name in `Account.tallies`, such as `form-carriage-returns`."""
        return "form-" + self.name.lower().replace("_", "-")

    def note(self, account: Account) -> None:
        account.tallies[self.tally] = 1


def forms_met(account: Account) -> list[Form]:
    """The forms of the trace that was read into `account`."""
    return [form for form in Form if account.tallies[form.tally]]
