"""perf2bolt's flags."""

import re
from collections.abc import Sequence
from pathlib import Path

from profref.bolt.options import Options
from profref.cli.flags import Flag, choice, integer, names, parse_flags, paths
from profref.diagnostics import UnsupportedError, UsageError
from profref.dialect import Dialect, for_llvm
from profref.formats.source import read_lines
from profref.versions import DEFAULT

_COUNT = integer(minimum=0)
_NO_EFFECT = "Accepted; it does not change the profile."

FLAGS = (
    Flag("perfdata", "perf.data or perf-script text. Several add up.", paths, aliases=("p",)),
    Flag("o", "The profile to write.", Path, field="output"),
    Flag("pa", "The input is pre-aggregated.", field="preaggregated"),
    Flag("ps", "The input is a PERFTEXT file, which its content shows anyway.", ignored=True),
    Flag("basic-events", "Count sampled addresses.", field="basic", aliases=("ba", "nl")),
    Flag("spe", "The samples are Arm SPE's, with one branch each."),
    Flag("pid", "Use only this process's samples.", _COUNT),
    Flag("max-samples", "Use only this many samples, from the start.", _COUNT),
    Flag("ignore-build-id", "Go on if the binary's build id is not the recorded one."),
    Flag("ignore-interrupt-lbr", "Leave out branches to and from the kernel (default on)."),
    Flag("impute-trace-fall-through", "Guess the run after each sample's newest branch."),
    Flag("parse-mem-profile", "Count memory loads too (default on)."),
    Flag("filter-mem-profile", "Leave out loads from the heap and the stack (default on)."),
    Flag(
        "custom_offset",
        "Add this to every address, and ignore mmap records.",
        integer(),
        aliases=("custom-offset",),
    ),
    Flag("kallsyms", "Find the kernel's slide from this copy of /proc/kallsyms.", Path),
    Flag("strict", "Trust the binary's relocations, if it has them (default on)."),
    Flag("lite", "Decode only sampled functions. With relocations, it needs --strict=0."),
    Flag("skip-funcs", "Do not decode the functions that match these patterns.", names),
    Flag("skip-funcs-file", "The same, with one pattern on each line of this file.", Path),
    Flag("allow-stripped", "Accept a binary that has no symbol table."),
    Flag("salvage", "Convert the sound part of a damaged recording."),
    Flag("exact", "Do not follow the miscounts of LLVM's tool (profref only)."),
    Flag(
        "llvm-version",
        f"Follow this LLVM's policy (profref only). Default: {DEFAULT}.",
        integer(15, 999),
    ),
    Flag("profile-format", "fdata (the default) or yaml.", choice("fdata", "yaml")),
    Flag("w", "Also write YAML here.", Path, field="save_profile"),
    Flag("profile-use-dfs", "Refused with YAML: number blocks in depth-first order."),
    Flag("profile-write-pseudo-probes", "Refused with YAML: add each block's probes."),
    Flag("itrace", "Accepted if the recording has no instruction trace to decode.", str),
    Flag("help", "Print this help.", aliases=("h", "help-hidden"), ignored=True),
    Flag("version", "Print the version.", ignored=True),
    Flag("v", "From 1, say which function each fragment belongs to.", _COUNT, "verbosity"),
    Flag("perfdata-jobs", _NO_EFFECT, _COUNT, aliases=("pj",), ignored=True),
    Flag("thread-count", _NO_EFFECT, _COUNT, ignored=True),
    Flag("profile-density-threshold", "Advise more samples below this density.", float),
    Flag(
        "profile-density-cutoff-hot",
        "Millionths of all counts that density is taken over.",
        integer(0, 1_000_000),
    ),
    *(
        Flag(name, _NO_EFFECT, ignored=True)
        for name in (
            "aggregate-only",
            "bolt-info",
            "no-threads",
            "show-density",
            "time-aggr",
            "time-rewrite",
        )
    ),
)


def parse_options(arguments: Sequence[str], dialect: Dialect) -> Options:
    """The binary, `-p` and `-o` may be missing: `profaudit check` supplies its own."""
    values, positional = parse_flags(arguments, FLAGS)
    if len(positional) > 1:
        raise UsageError(
            f"expected one binary, found {', '.join(positional)}",
            remedy="give the recording after -p, and the output after -o",
        )
    values["itrace"] = bool(values.get("itrace")) and not values.get("spe")
    values.setdefault("parse_mem_profile", not values["itrace"])
    listed = read_lines(values.pop("skip_funcs_file")) if "skip_funcs_file" in values else ()
    values["skip_funcs"] = tuple(map(_pattern, (*values.get("skip_funcs", ()), *listed)))
    if "custom_offset" in values and "kallsyms" in values:
        raise UsageError("--custom_offset and --kallsyms both set the offset", remedy="give one")
    if "llvm_version" in values:
        dialect = for_llvm(values["llvm_version"])
    values["yaml"] = values.pop("profile_format", "fdata") == "yaml"
    values["pid"] = values.get("pid") or None
    values["basic"] = values.get("basic", False) and not values.get("spe", False)
    return Options(dialect, binary=Path(positional[0]) if positional else None, **values)


def _pattern(text: str) -> re.Pattern[str]:
    """LLVM anchors it as text, so `a|b` is "starts with a, or ends with b"."""
    if "[:" in text:
        raise UnsupportedError(
            f"--skip-funcs: profref has no classes such as [:alpha:], as in {text!r}",
            remedy="write the class as a range",
        )
    try:
        return re.compile(f"^{text}$")
    except re.error as error:
        raise UsageError(f"--skip-funcs: bad pattern {text!r}", remedy=str(error)) from None
