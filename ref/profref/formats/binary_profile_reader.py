"""Reads the binary sample profiles of LLVM 13 to 22. `binary_profile_layout` describes them."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from profref.diagnostics import Diagnostics, UnsupportedError
from profref.formats.binary_profile_layout import (
    COMPRESSED,
    FLAT,
    OWN_FLAGS_SHIFT,
    VERSION,
    Flaw,
    MetadataFlag,
    NamesFlag,
    ProfileFormat,
    Section,
    SummaryFlag,
)
from profref.formats.cursor import Cursor
from profref.formats.profile_syntax import (
    MalformedError,
    add_counts,
    looks_hashed,
    parse_context,
)
from profref.limits import MAX_COUNT, MAX_DECOMPRESSED_SIZE, MAX_NESTING
from profref.model.profile import (
    NOWHERE,
    Attribute,
    Context,
    Frame,
    FunctionProfile,
    Location,
    Profile,
)
from profref.model.summary import Cutoff, Summary, summarize, summarize_profile

T = TypeVar("T")
_WHAT = "binary profile"
_KNOWN_SUMMARY_FLAGS = int(sum(SummaryFlag))
_EFFECTS = {
    Flaw.WRONG_SUMMARY: "the stored summary, from which clang takes its hot and cold thresholds, "
    "does not match the counts",
    Flaw.PARTIAL: "it is marked as partial, so clang does not take code without samples as cold",
    Flaw.NO_INDEX: "no index comes before its functions, so clang loads none of them",
    Flaw.REPEATED_FUNCTION: "a function is stored twice, and clang loads only one of the two",
    Flaw.UNMARKED_SUFFIXES: "it is not marked as having `.__uniq.` names, so clang cuts that "
    "suffix and does not find those functions",
    Flaw.NOT_FLAT: "functions with inlinees are marked as flat, so ThinLTO's link step skips them",
}


class _Header(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int


def parse_binary_profile(
    data: bytes, kind: ProfileFormat, path: Path, diagnostics: Diagnostics
) -> Profile:
    """`kind` is what `binary_format` found in `data`."""
    reader = _Reader(data, path)
    try:
        reader.read(kind)
    except MalformedError as error:
        raise reader.cursor.error(str(error)) from None
    profile, stored = reader.profile, reader.summary
    for flaw in sorted(reader.flaws):
        diagnostics.warn(flaw, f"{path}: {_EFFECTS[flaw]}")
    actual = summarize_profile(profile)
    if stored == actual or stored == summarize(profile.functions.values()):
        return profile
    marks_kept = reader.has_attributes and not profile.context_sensitive
    if stored and not marks_kept and _may_skip_duplicates(stored, actual, profile):
        # Only a caller that knows the flags of the run can tell whether there were duplicates.
        diagnostics.account.tallies["short-summary"] = 1
    else:
        diagnostics.warn(Flaw.WRONG_SUMMARY, f"{path}: {_EFFECTS[Flaw.WRONG_SUMMARY]}")
    return profile


def _may_skip_duplicates(stored: Summary, actual: Summary, profile: Profile) -> bool:
    """A summary skips inlinees marked as duplicates, and the file may have lost the marks."""
    return (
        any(function.inlinees for function in profile.functions.values())
        and (stored.functions, stored.max_head) == (actual.functions, actual.max_head)
        and stored.counts < actual.counts
        and stored.total <= actual.total
    )


class _Reader:
    def __init__(self, data: bytes, path: Path) -> None:
        self.profile = Profile()
        self.summary: Summary | None = None
        self.has_attributes = False
        self.flaws: set[Flaw] = set()
        self.cursor = Cursor(data, path, _WHAT)
        self._data = data
        self._path = path
        self._names: list[str] = []
        self._contexts: list[Context] = []
        self._index: dict[Context, int] | None = None
        self._before_llvm_14 = False

    def read(self, kind: ProfileFormat) -> None:
        self._number()  # The magic number.
        if (version := self._number()) != VERSION:
            raise UnsupportedError(
                f"{self._path}: version {version} of the binary profile format is not supported",
                remedy="write the profile with --format=text",
            )
        if kind is ProfileFormat.EXTENSIBLE:
            self._read_sections()
        else:
            self._read_in_sequence(compact=kind is ProfileFormat.COMPACT)

    def _read_in_sequence(self, *, compact: bool) -> None:
        summary = self._read_summary(0)
        self._read_names(NamesFlag.HASHED if compact else 0)
        end = self.cursor.u64() if compact else len(self._data)
        while self.cursor.position < end:
            self._read_function()
        # Nothing else shows that a plain file was cut between two functions.
        if len(self.profile.functions) < summary.functions:
            raise MalformedError(
                f"it ends after {len(self.profile.functions)} of its {summary.functions} functions"
            )
        if compact:
            self._read_index()
        self.profile.hashed_names = compact or looks_hashed(self.profile)

    def _read_sections(self) -> None:
        cursor = self.cursor
        headers = [_Header(*(cursor.u64() for _ in range(4))) for _ in range(cursor.u64())]
        kinds = [header.kind for header in headers]
        for needed in Section.SUMMARY, Section.NAMES, Section.FUNCTIONS:
            if needed not in kinds:
                raise MalformedError(f"it has no {needed.name.lower()} section")
        # A layout with two sections of functions has no table of contexts in any version.
        self._before_llvm_14 = Section.CONTEXTS not in kinds and kinds.count(Section.FUNCTIONS) == 1
        for header in headers:
            if header.offset + header.size > len(self._data):
                raise cursor.error(
                    f"a section ends at offset {header.offset + header.size}, "
                    f"but the file has only {len(self._data)} bytes"
                )
        for header in headers:
            # The format is extensible in that a reader skips sections it does not know.
            if header.kind in list(Section):
                self._read_section(Section(header.kind), header)

    def _read_section(self, kind: Section, header: _Header) -> None:
        what = f"{kind.name.lower()} section of the {_WHAT}"
        data = self._data[header.offset : header.offset + header.size]
        self.cursor = Cursor(data, self._path, what, base=header.offset)
        if header.flags & COMPRESSED and data:
            self.cursor = Cursor(self._decompress(), self._path, f"decompressed {what}")
        flags = header.flags >> OWN_FLAGS_SHIFT
        match kind:
            case Section.SUMMARY:
                self._read_summary(flags)
            case Section.NAMES:
                self._read_names(flags)
                is_marked = flags & NamesFlag.UNIQUE_SUFFIXES
                if not is_marked and any(".__uniq." in name for name in self._names):
                    self.flaws.add(Flaw.UNMARKED_SUFFIXES)
            case Section.CONTEXTS:
                self._contexts = [self._read_context() for _ in self._items()]
            case Section.INDEX:
                self._read_index()
            case Section.FUNCTIONS:
                self._read_functions(marked_flat=bool(header.flags & FLAT))
            case Section.SYMBOLS:
                self._read_symbols()
            case Section.METADATA:
                self._read_metadata(flags)
        if not self.cursor.at_end:
            raise MalformedError("the section goes on after its last record")

    def _decompress(self) -> bytes:
        size = self._number()
        if size > MAX_DECOMPRESSED_SIZE:
            raise MalformedError(f"it would grow to {size} bytes, past {MAX_DECOMPRESSED_SIZE}")
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(self.cursor.take(self._number()), size + 1)
        except zlib.error as error:
            raise MalformedError(f"the section does not decompress ({error})") from None
        if len(data) != size or not stream.eof:
            raise MalformedError(f"the section does not decompress to its stated {size} bytes")
        return data

    def _read_summary(self, flags: int) -> Summary:
        if flags & ~_KNOWN_SUMMARY_FLAGS:
            raise UnsupportedError(
                f"{self._path}: the profile has features that are not supported, such as vtable "
                f"counts (summary flags {flags:#x})",
                remedy="make the profile from branch samples alone",
            )
        if flags & SummaryFlag.PARTIAL:
            self.flaws.add(Flaw.PARTIAL)
        self.profile.context_sensitive = bool(flags & SummaryFlag.CONTEXT_SENSITIVE)
        self.profile.flow_sensitive = bool(flags & SummaryFlag.FLOW_SENSITIVE)
        self.profile.preinlined = bool(flags & SummaryFlag.PREINLINED)
        total, max_count, max_head, counts, functions = (self._number() for _ in range(5))
        cutoffs = (Cutoff(self._number(), self._number(), self._number()) for _ in self._items())
        self.summary = Summary(total, max_count, max_head, counts, functions, tuple(cutoffs))
        return self.summary

    def _read_names(self, flags: int) -> None:
        if flags & (NamesFlag.HASHED | NamesFlag.FIXED_WIDTH):
            read_hash = self.cursor.u64 if flags & NamesFlag.FIXED_WIDTH else self._number
            self._names = [str(read_hash()) for _ in self._items()]
            self.profile.hashed_names = True
        else:
            self._names = [self.cursor.cstring() for _ in self._items()]

    def _read_context(self) -> Context:
        frames = [Frame(self._name(), self._location()) for _ in self._items()]
        if not frames:
            raise MalformedError("a context has no frames")
        return (*frames[:-1], Frame(frames[-1].function, NOWHERE))

    def _read_index(self) -> None:
        self._index = {self._key(): self._number() for _ in self._items()}

    def _read_functions(self, *, marked_flat: bool) -> None:
        """LLVM's tools read straight through, but clang goes by the index: they must agree."""
        start = self.cursor.position
        offsets = {}
        while not self.cursor.at_end:
            offset = self.cursor.position - start
            known = len(self.profile.functions)
            offsets[self._read_function()] = offset
            if len(self.profile.functions) == known:
                self.flaws.add(Flaw.REPEATED_FUNCTION)
        if marked_flat and any(self.profile.functions[key].inlinees for key in offsets):
            self.flaws.add(Flaw.NOT_FLAT)
        if self._index is None and offsets:
            self.flaws.add(Flaw.NO_INDEX)
        if self._index is not None and self._index != offsets:
            raise MalformedError("the functions are not where the profile's index says they are")
        self._index = None

    def _read_function(self) -> Context:
        head = self._number()
        context = self._key()
        top = self.profile.at(context)
        top.head = add_counts(top.head, head)
        for function in self._tree(top):
            function.total = add_counts(function.total, self._number())
            for _ in self._items():
                self._read_record(function)
        return context

    def _read_record(self, function: FunctionProfile) -> None:
        location = self._location()
        function.body[location] = add_counts(function.body.get(location, 0), self._number())
        for _ in self._items():
            targets = function.calls.setdefault(location, {})
            callee = self._name()
            targets[callee] = add_counts(targets.get(callee, 0), self._number())

    def _tree(self, top: FunctionProfile) -> Iterator[FunctionProfile]:
        """Each function of a tree. The caller reads its own fields; its inlinees follow them."""
        yield top
        path = [(top, self._items())]
        while path:
            caller, remaining = path[-1]
            if next(remaining, None) is None:
                path.pop()
                continue
            if len(path) > MAX_NESTING:
                raise MalformedError(f"inlinees nest more than {MAX_NESTING} deep")
            inlinee = caller.inlinee(self._location(), self._name())
            yield inlinee
            path.append((inlinee, self._items()))

    def _read_symbols(self) -> None:
        symbols = set(self.profile.symbols or ())
        while not self.cursor.at_end:
            symbols.add(self.cursor.cstring())
        self.profile.symbols = frozenset(symbols) or None

    def _read_metadata(self, flags: int) -> None:
        profile = self.profile
        profile.probe_based = bool(flags & MetadataFlag.CHECKSUMS)
        self.has_attributes = bool(flags & MetadataFlag.ATTRIBUTES)
        top_level_only = profile.context_sensitive or self._before_llvm_14
        while not self.cursor.at_end:
            top = profile.functions.get(self._key())
            if top is None:
                raise MalformedError("there is metadata for a function that has no counts")
            for function in [top] if top_level_only else self._tree(top):
                if profile.probe_based:
                    function.checksum = self._number()
                if self.has_attributes:
                    function.attributes = Attribute(self._number(2**32 - 1))

    def _key(self) -> Context:
        if not self.profile.context_sensitive:
            return (Frame(self._name()),)
        if not self._before_llvm_14:
            return self._entry(self._contexts, "context")
        # LLVM 13 keeps a context's text, brackets included, among the names.
        if self.profile.hashed_names:
            raise UnsupportedError(
                f"{self._path}: LLVM 13 hashes each context whole, so its frames cannot be read",
                remedy="make the profile without --use-md5",
            )
        return parse_context(self._name().removeprefix("[").removesuffix("]"))

    def _name(self) -> str:
        return self._entry(self._names, "name")

    def _entry(self, table: list[T], what: str) -> T:
        index = self._number()
        if index >= len(table):
            raise MalformedError(f"it refers to {what} {index}, but there are only {len(table)}")
        return table[index]

    def _location(self) -> Location:
        return Location(self._number(2**32 - 1), self._number(2**32 - 1))

    def _items(self) -> Iterator[int]:
        """A list starts with its length. A false one soon runs into the end of the data."""
        return iter(range(self._number()))

    def _number(self, most: int = MAX_COUNT) -> int:
        number = self.cursor.uleb()
        if number > most:
            raise MalformedError(f"the number {number} does not fit in {most.bit_length()} bits")
        return number
