"""Sample profiles in any format: reading by content, and what each format keeps.

|                                    | text           | binary, compbinary | extbinary      |
|------------------------------------|----------------|--------------------|----------------|
| An inlinee's head count            | lost           | lost               | lost           |
| `context_sensitive`, `probe_based` | unless empty   | refused            | kept           |
| Checksums                          | if probe-based | lost               | if probe-based |
| Attributes                         | kept           | lost               | see below      |
| `preinlined`                       | see below      | lost               | kept           |
| `flow_sensitive`, `symbols`        | lost           | lost               | kept           |

Text counts as pre-inlined if it marks some function as one that should be inlined. extbinary has
attributes only in a context-sensitive or pre-inlined profile, and in the former no metadata for
inlinees. An empty symbol list reads as none.

To compare a profile in memory with one from a file, pass the first through `as_kept`.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from profref.diagnostics import Diagnostics, UnsupportedError
from profref.formats.binary_profile import require_plain
from profref.formats.binary_profile_layout import ProfileFormat, binary_format
from profref.formats.binary_profile_reader import parse_binary_profile
from profref.formats.detect import FileKind
from profref.formats.profile_syntax import looks_hashed, text_of
from profref.formats.source import open_source
from profref.formats.text_profile import parse_text_profile
from profref.model.profile import Attribute, Context, Frame, FunctionProfile, Profile, guid

__all__ = [
    "ProfileFormat",
    "as_kept",
    "read_profile",
    "read_profile_and_format",
    "renamed",
    "with_hashed_names",
]

_GCOV_MAGIC = b"adcg"


def read_profile(path: Path, diagnostics: Diagnostics) -> Profile:
    return read_profile_and_format(path, diagnostics)[0]


def read_profile_and_format(path: Path, diagnostics: Diagnostics) -> tuple[Profile, ProfileFormat]:
    """An empty file is an empty text profile.

    Warns of each `Flaw` of a binary profile, and `no-final-newline` if a text one may have been
    cut. Tallies `short-summary` in place of `wrong-summary` if the summary may only have skipped
    inlinees whose marks as duplicates the file does not keep.
    """
    with open_source(path) as source:
        if kind := binary_format(source.head):
            return parse_binary_profile(source.read(), kind, path, diagnostics), kind
        if source.head.startswith(_GCOV_MAGIC):
            raise UnsupportedError(
                f"{path}: profiles in gcc's format are not supported",
                remedy="convert it with `llvm-profdata merge --sample --text`",
            )
        with text_of(source, FileKind.TEXT_PROFILE, diagnostics):
            return parse_text_profile(source.lines(), path), ProfileFormat.TEXT


def as_kept(profile: Profile, kind: ProfileFormat, *, md5: bool = False) -> Profile:
    """A copy of `profile` as it would read back from a file of this format.

    `md5` is `--use-md5`, which only extbinary heeds. Raises UsageError, as writing does, if the
    format cannot hold such a profile at all.
    """
    hashed = kind is ProfileFormat.COMPACT or (md5 and kind is ProfileFormat.EXTENSIBLE)
    kept = _copy(profile, hash_names=hashed and not profile.hashed_names)
    if kind is ProfileFormat.EXTENSIBLE:
        kept.symbols = kept.symbols or None
        _drop_metadata(
            kept,
            attributes=not (kept.context_sensitive or kept.preinlined),
            of_inlinees=kept.context_sensitive,
        )
        return kept
    if kind is not ProfileFormat.TEXT:
        require_plain(profile)
    _drop_metadata(kept, attributes=kind is not ProfileFormat.TEXT, of_inlinees=False)
    return Profile(
        kept.functions,
        context_sensitive=kept.context_sensitive and bool(kept.functions),
        probe_based=kept.probe_based and bool(kept.functions),
        preinlined=any(
            Attribute.SHOULD_BE_INLINED in function.attributes
            for top in kept.functions.values()
            for function in top.walk()
        ),
        hashed_names=hashed or looks_hashed(kept),
    )


def with_hashed_names(profile: Profile) -> Profile:
    """A copy that can be compared with an MD5 profile. The symbol list is never hashed."""
    return _copy(profile, hash_names=not profile.hashed_names)


def _drop_metadata(profile: Profile, *, attributes: bool, of_inlinees: bool) -> None:
    for top in profile.functions.values():
        for function in top.walk():
            inlined = function is not top
            if inlined:
                function.head = 0
            if attributes or (inlined and of_inlinees):
                function.attributes = Attribute.NONE
            if not profile.probe_based or (inlined and of_inlinees):
                function.checksum = 0


def _copy(profile: Profile, *, hash_names: bool) -> Profile:
    if hash_names:
        return replace(renamed(profile, lambda name: str(guid(name))), hashed_names=True)
    return renamed(profile, str)


def renamed(profile: Profile, rename: Callable[[str], str]) -> Profile:
    """A copy with other names. No two may get the same one."""

    def key(context: Context) -> Context:
        return context if rename is str else tuple(Frame(rename(name), at) for name, at in context)

    copy = replace(profile, functions={})
    pending: list[tuple[FunctionProfile, FunctionProfile]] = [
        (copy.at(key(context)), top) for context, top in profile.functions.items()
    ]
    while pending:
        into, source = pending.pop()
        into.total, into.head, into.body = source.total, source.head, dict(source.body)
        into.checksum, into.attributes = source.checksum, source.attributes
        into.calls = {
            location: {rename(callee): count for callee, count in targets.items()}
            for location, targets in source.calls.items()
        }
        for location, callees in source.inlinees.items():
            pending += [(into.inlinee(location, rename(n)), p) for n, p in callees.items()]
    return copy
