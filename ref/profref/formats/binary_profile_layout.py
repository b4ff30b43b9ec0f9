"""The constants of clang's binary sample profiles.

Numbers are ULEB128 unless said otherwise. Every file opens with a magic number and a version.

- *Plain*: the summary, the names, then functions to the end of the file.
- *Compact* (up to LLVM 16): the same with hashed names, and an index of functions at the end.
- *Extensible*: a u64 count of sections, and for each its u64 kind, flags, offset and size.
"""

from enum import IntEnum, IntFlag, StrEnum

VERSION = 103


class ProfileFormat(StrEnum):
    """Named as `--format` names them."""

    TEXT = "text"
    BINARY = "binary"
    COMPACT = "compbinary"
    EXTENSIBLE = "extbinary"


MAGIC = {
    ProfileFormat.BINARY: int.from_bytes(b"SPROF42\xff"),
    ProfileFormat.COMPACT: int.from_bytes(b"SPROF42\x02"),
    ProfileFormat.EXTENSIBLE: int.from_bytes(b"SPROF42\x04"),
}


class Section(IntEnum):
    SUMMARY = 1
    NAMES = 2
    SYMBOLS = 3
    INDEX = 4
    """Where each function starts. clang loads only those that it compiles."""
    METADATA = 5
    CONTEXTS = 6
    FUNCTIONS = 32


COMPRESSED = 1
"""A flag of any section: it holds its full size, its packed size, and a zlib stream."""

FLAT = 2
"""A flag of a section of functions: none has inlinees, so ThinLTO's link step skips it."""

OWN_FLAGS_SHIFT = 32
"""The flags below, whose meaning depends on the section, are in the high half."""


class SummaryFlag(IntFlag):
    PARTIAL = 1
    CONTEXT_SENSITIVE = 2
    FLOW_SENSITIVE = 4
    PREINLINED = 16


class NamesFlag(IntFlag):
    HASHED = 1
    FIXED_WIDTH = 2
    """Each hash is a u64."""
    UNIQUE_SUFFIXES = 4
    """Some name has `.__uniq.`, so clang must keep that suffix when it looks names up."""


class IndexFlag(IntFlag):
    ORDERED = 1


class MetadataFlag(IntFlag):
    CHECKSUMS = 1
    ATTRIBUTES = 2


class Flaw(StrEnum):
    """Why clang would not use a file's counts as they stand. Each is a warning's code."""

    WRONG_SUMMARY = "wrong-summary"
    PARTIAL = "partial-profile"
    NO_INDEX = "no-index"
    REPEATED_FUNCTION = "repeated-function"
    UNMARKED_SUFFIXES = "unmarked-suffixes"
    NOT_FLAT = "not-flat"


def uleb(*numbers: int) -> bytes:
    data = bytearray()
    for number in numbers:
        while number > 0x7F:
            data.append(number & 0x7F | 0x80)
            number >>= 7
        data.append(number)
    return bytes(data)


def binary_format(data: bytes) -> ProfileFormat | None:
    """The binary format whose magic number opens `data`, if any."""
    return next((kind for kind, magic in MAGIC.items() if data.startswith(uleb(magic))), None)
