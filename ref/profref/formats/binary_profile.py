"""Writes clang's binary sample profiles. `binary_profile_layout` describes them."""

import struct
import zlib
from collections.abc import Iterable
from typing import BinaryIO

from profref.diagnostics import UsageError
from profref.formats.binary_profile_layout import (
    COMPRESSED,
    MAGIC,
    OWN_FLAGS_SHIFT,
    VERSION,
    IndexFlag,
    MetadataFlag,
    NamesFlag,
    ProfileFormat,
    Section,
    SummaryFlag,
    uleb,
)
from profref.formats.profile_syntax import Order, checked, encode, names
from profref.model.profile import Context, FunctionProfile, Profile, guid
from profref.model.summary import summarize_profile

_SECTION_HEADER = struct.Struct("<4Q")


def write_binary_profile(
    profile: Profile,
    out: BinaryIO,
    *,
    extensible: bool = True,
    md5: bool = False,
    compress: bool = False,
) -> None:
    """Only the extensible format takes `md5` and `compress`; the plain one ignores them."""
    encoder = _Encoder(profile)
    if extensible:
        out.write(_container(encoder.sections(md5=md5), compress=compress))
        return
    require_plain(profile)
    functions, _ = encoder.functions()
    header = uleb(MAGIC[ProfileFormat.BINARY], VERSION)
    out.write(header + encoder.summary() + encoder.plain_names() + functions)


def require_plain(profile: Profile) -> None:
    if profile.context_sensitive or profile.probe_based:
        raise UsageError(
            "Profile encoding format unsupported for writing operations: "
            "the plain binary format holds neither contexts nor probe checksums",
            remedy="use --format=extbinary or --format=text",
        )


def _container(sections: list[tuple[Section, int, bytes]], *, compress: bool) -> bytes:
    header = uleb(MAGIC[ProfileFormat.EXTENSIBLE], VERSION) + struct.pack("<Q", len(sections))
    offset = len(header) + len(sections) * _SECTION_HEADER.size
    contents = []
    for kind, own_flags, data in sections:
        if compress and data:
            packed = zlib.compress(data, 9)
            data = uleb(len(data), len(packed)) + packed
        flags = own_flags << OWN_FLAGS_SHIFT | COMPRESSED * compress
        header += _SECTION_HEADER.pack(kind, flags, offset, len(data))
        contents.append(data)
        offset += len(data)
    return header + b"".join(contents)


def _strings(strings: Iterable[str]) -> bytes:
    return b"".join(encode(string) + b"\0" for string in strings)


class _Encoder:
    """Functions refer to names and contexts by their place in two sorted tables."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._order = order = Order(profile)
        self._names = {name: i for i, name in enumerate(sorted(names(profile), key=order.name))}
        contexts = sorted(profile.functions, key=order.context)
        self._keys = {
            context: i if profile.context_sensitive else self._names[context[-1].function]
            for i, context in enumerate(contexts)
        }

    def sections(self, *, md5: bool) -> list[tuple[Section, int, bytes]]:
        """In the order in which a reader needs them, each with its own flags."""
        profile = self._profile
        functions, offsets = self.functions()
        index = b"".join(uleb(key, offsets[context]) for context, key in self._keys.items())
        kind = (
            SummaryFlag.CONTEXT_SENSITIVE * profile.context_sensitive
            | SummaryFlag.FLOW_SENSITIVE * profile.flow_sensitive
            | SummaryFlag.PREINLINED * profile.preinlined
        )
        ordered = IndexFlag.ORDERED * profile.context_sensitive
        return [
            (Section.SUMMARY, kind, self.summary()),
            (Section.NAMES, *self._name_table(md5=md5)),
            (Section.CONTEXTS, 0, self._contexts()),
            (Section.INDEX, ordered, uleb(len(offsets)) + index),
            (Section.FUNCTIONS, 0, functions),
            (Section.SYMBOLS, 0, _strings(sorted(profile.symbols or (), key=encode))),
            (Section.METADATA, *self._metadata()),
        ]

    def summary(self) -> bytes:
        summary = summarize_profile(self._profile)
        total = checked(summary.total, "the whole profile")
        return uleb(
            *(total, summary.max_count, summary.max_head, summary.counts, summary.functions),
            len(summary.cutoffs),
            *(number for cutoff in summary.cutoffs for number in cutoff),
        )

    def plain_names(self) -> bytes:
        return uleb(len(self._names)) + _strings(self._names)

    def _name_table(self, *, md5: bool) -> tuple[int, bytes]:
        if md5 or self._profile.hashed_names:
            hashes = [int(n) if self._profile.hashed_names else guid(n) for n in self._names]
            table = uleb(len(hashes)) + struct.pack(f"<{len(hashes)}Q", *hashes)
            return NamesFlag.HASHED | NamesFlag.FIXED_WIDTH, table
        unique = any(".__uniq." in name for name in self._names)
        return NamesFlag.UNIQUE_SUFFIXES * unique, self.plain_names()

    def _contexts(self) -> bytes:
        contexts = list(self._keys) if self._profile.context_sensitive else []
        numbers = [len(contexts)]
        for context in contexts:
            numbers.append(len(context))
            for frame in context:
                numbers += self._names[frame.function], *frame.location
        return uleb(*numbers)

    def functions(self) -> tuple[bytes, dict[Context, int]]:
        """The functions, and the offset of each. Only a top-level one has a head count."""
        data = bytearray()
        offsets = {}
        for context, top in self._order.functions():
            offsets[context] = len(data)
            numbers = [checked(top.head, top.name), self._keys[context]]
            for depth, call_site, function in self._order.nested(top):
                if depth:
                    numbers += *call_site, self._names[function.name]
                numbers += self._counts(function)
            data += uleb(*numbers)
        return bytes(data), offsets

    def _counts(self, function: FunctionProfile) -> list[int]:
        numbers = [checked(function.total, function.name), len(function.body)]
        for location, count in sorted(function.body.items()):
            targets = (
                self._order.targets(called) if (called := function.calls.get(location)) else []
            )
            numbers += *location, checked(count, function.name), len(targets)
            for callee, calls in targets:
                numbers += self._names[callee], checked(calls, function.name)
        return [*numbers, _inlinee_count(function)]

    def _metadata(self) -> tuple[int, bytes]:
        """Checksums and attributes, in a tree like that of the counts."""
        profile = self._profile
        has_attributes = profile.context_sensitive or profile.preinlined
        flags = (
            MetadataFlag.CHECKSUMS * profile.probe_based | MetadataFlag.ATTRIBUTES * has_attributes
        )
        if not flags:
            return 0, b""
        numbers = []
        for context, key in self._keys.items():
            numbers.append(key)
            for depth, call_site, function in self._order.nested(profile.functions[context]):
                if depth:
                    numbers += *call_site, self._names[function.name]
                if profile.probe_based:
                    numbers.append(function.checksum)
                if has_attributes:
                    numbers.append(function.attributes)
                if profile.context_sensitive:
                    break  # Each context is a function of its own, so the tree stops here.
                numbers.append(_inlinee_count(function))
        return flags, uleb(*numbers)


def _inlinee_count(function: FunctionProfile) -> int:
    return sum(map(len, function.inlinees.values()))
