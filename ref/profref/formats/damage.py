"""What a trace reader does with a damaged record: refuse the file, or salvage the rest."""

from profref.diagnostics import Diagnostics, Drop, InputError


class Damage:
    def __init__(self, diagnostics: Diagnostics, *, salvage: bool) -> None:
        self.first: InputError | None = None
        self._diagnostics = diagnostics
        self.salvage = salvage
        self._records = 0

    def found(self, error: InputError, *, samples: int = 1) -> None:
        """Raise `error`; or, when salvaging, account for the record and the `samples` in it."""
        if not self.salvage:
            raise error from None
        self.first = self.first or error
        self._records += 1
        account = self._diagnostics.account
        account.tallies["damaged-records"] += 1
        if samples:
            account.read += samples
            account.dropped[Drop.DAMAGED] += samples

    def report(self) -> None:
        if self.first:
            self._diagnostics.warn(
                "salvaged",
                f"lost {self._records} damaged record{'s' * (self._records != 1)};"
                f" the first: {self.first.message}",
            )
