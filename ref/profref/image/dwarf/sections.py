"""One file's debug sections, and the report of damage in them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from profref.diagnostics import InputError
from profref.image.elf import ElfFile, Section


class DebugSections:
    """Sections by their short name: `info` for `.debug_info`, or for `.debug_info.dwo` if split.

    `parts` confines sections to one unit's share of a `.dwp` file.
    """

    def __init__(
        self, elf: ElfFile, *, split: bool = False, parts: Mapping[str, slice] | None = None
    ) -> None:
        self.elf = elf
        self._suffix = ".dwo" if split else ""
        self._parts = parts or {}
        self._contents: dict[str, memoryview] = {}

    def __getitem__(self, name: str) -> memoryview:
        """A missing section is empty."""
        if name not in self._contents:
            section = self.header(name)
            whole = self.elf.contents(section) if section else memoryview(b"")
            self._contents[name] = whole[self._parts.get(name, slice(None))]
        return self._contents[name]

    def header(self, name: str) -> Section | None:
        name = f"debug_{name}{self._suffix}"
        section = self.elf.section(f".{name}") or self.elf.section(f".z{name}")
        return section if section and section.has_bytes and section.size else None

    @contextmanager
    def reading(self, name: str, offset: int) -> Iterator[None]:
        """The readers do not check each step: a bad offset or code raises, and ends here."""
        try:
            yield
        except (IndexError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else "it points past the end of the data"
            offset += self._parts[name].start if name in self._parts else 0
            raise InputError(
                self.elf.path,
                f"damaged DWARF in .debug_{name}{self._suffix}, from offset {offset:#x}: {cause}",
                remedy="copy or build the file again; `llvm-dwarfdump --verify` shows the damage",
            ) from None
