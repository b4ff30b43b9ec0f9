"""The flags of `llvm-profdata merge` and `merge-fdata`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from profref.cli.flags import Flag, choice, integer, parse_flags
from profref.diagnostics import UsageError
from profref.formats.profile import ProfileFormat

_NO_EFFECT = "It does not change the counts."
_OUTPUT = Flag("output", "The harness names the output.", Path, aliases=("o",), ignored=True)

PROFDATA_FLAGS = (
    _OUTPUT,
    *(Flag(kind.value, "The output's format.") for kind in ProfileFormat),
    Flag("use-md5", "Store names as hashes."),
    Flag("profile-isfs", "Text parts have flow-sensitive discriminators.", field="flow_sensitive"),
    Flag("gen-partial-profile", "Mark the output as partial.", field="partial"),
    Flag("drop-profile-symbol-list", "Leave out the parts' symbol lists.", field="drop_symbols"),
    Flag("prof-sym-list", "Add these names to the symbol list.", Path, field="symbol_file"),
    Flag("num-threads", _NO_EFFECT, integer(0), aliases=("j",), ignored=True),
    Flag("failure-mode", "A part that cannot be read fails.", choice("any", "all"), ignored=True),
    *(
        Flag(name, _NO_EFFECT, ignored=True)
        for name in ("sample", "sparse", "compress-all-sections", "split-layout")
    ),
)
MERGE_FDATA_FLAGS = (
    _OUTPUT,
    Flag("print", _NO_EFFECT, choice("none", "exec", "branches"), ignored=True),
)


@dataclass(frozen=True, slots=True)
class Options:
    format: ProfileFormat | None = None
    use_md5: bool = False
    flow_sensitive: bool = False
    partial: bool = False
    drop_symbols: bool = False
    symbol_file: Path | None = None


def parse_options(arguments: Sequence[str], flags: Sequence[Flag]) -> Options:
    """A flag that reshapes the profile, such as trimming, raises UnsupportedError."""
    for word in arguments:
        if word.lstrip("-").partition("=")[0] in ("weighted-input", "input-files", "f"):
            raise UsageError(f"{word} names parts", remedy="give it before `--`")
    values, positional = parse_flags(arguments, flags)
    if positional:
        raise UsageError(f"{positional[0]} is no flag", remedy="give the parts before `--`")
    formats = [kind for kind in ProfileFormat if values.pop(kind.value, False)]
    if len(formats) > 1:
        raise UsageError(f"--{formats[0]} and --{formats[1]} are both given", remedy="give one")
    return Options(formats[0] if formats else None, **values)
