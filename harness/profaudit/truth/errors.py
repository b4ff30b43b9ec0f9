"""Why a recording failed."""


class RecordError(Exception):
    """The program, the emulator or a file is at fault, and the user can mend it."""

    def __init__(self, message: str, *, remedy: str) -> None:
        super().__init__(f"{message}\n  hint: {remedy}")
        self.message = message
        self.remedy = remedy


class UnrecordableError(RecordError):
    """The program is sound, but does something that we cannot record rightly."""
