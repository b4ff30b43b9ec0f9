"""The results so far, on disk, so that an interrupted run can go on.

After a header, each line is a checksum and one JSON record. Lines are only ever appended, so an
interruption can spoil the last one at most, and its checksum then fails.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from profaudit.corpus.fingerprint import digest
from profaudit.corpus.listing import Request
from profaudit.results.check import CheckResult
from profaudit.results.codec import from_data, to_data
from profref.diagnostics import InputError

_MAGIC = b"profaudit journal, version "
_HEADER = _MAGIC + b"1\n"


class Journal:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self.path = path
        self._warn = warn
        self._writable = True
        self._records: dict[str, dict[str, Any]] = {}
        content = self._read()
        if not content.startswith(_HEADER):
            self.discard()
            return
        for line in content.decode(errors="replace").split("\n"):
            checksum, _, text = line.partition(" ")
            if checksum == digest(text):
                record = json.loads(text)
                self._records[record["request"]] = record

    def fingerprint(self, request: Request) -> str | None:
        """Of the case as it was when its result was kept."""
        return self._records.get(_key(request), {}).get("fingerprint")

    def result(self, request: Request) -> CheckResult:
        return from_data(CheckResult, self._records[_key(request)]["result"])

    def add(self, request: Request, fingerprint: str, result: CheckResult) -> None:
        """A journal that cannot be written costs the chance to resume, not the run."""
        if not self._writable:
            return
        record = {"request": _key(request), "fingerprint": fingerprint, "result": to_data(result)}
        text = json.dumps(record)
        try:
            with self.path.open("ab") as out:
                # The line end comes first, to part this record from one that was cut short.
                out.write((b"" if out.tell() else _HEADER) + f"\n{digest(text)} {text}".encode())
        except OSError as error:
            self._writable = False
            self._warn(f"cannot write {self.path}: {error.strerror}; to resume, pass --journal")

    def discard(self) -> None:
        self._records.clear()
        with suppress(OSError):
            self.path.unlink()

    def _read(self) -> bytes:
        """The file is going to be deleted, so it must be one of ours."""
        if not os.path.lexists(self.path):
            return b""
        with suppress(OSError):
            if self.path.is_file():
                with self.path.open("rb") as file:
                    if _MAGIC.startswith(start := file.read(len(_MAGIC))):
                        return start + file.read()
        raise InputError(
            self.path,
            "exists, and cannot be read as a journal of profaudit's",
            remedy="name another file with --journal",
        )


def _key(request: Request) -> str:
    return digest(repr(request))
