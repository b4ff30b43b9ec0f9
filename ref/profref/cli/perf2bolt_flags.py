"""perf2bolt's flags."""

from collections.abc import Sequence
from pathlib import Path

from profref.bolt.options import Options
from profref.cli.flags import Flag, choice, integer, parse_flags, paths
from profref.diagnostics import UnsupportedError, UsageError
from profref.dialect import Dialect

_COUNT = integer(minimum=0)
_NO_EFFECT = "Accepted; it does not change the profile."

FLAGS = (
    Flag("perfdata", "perf.data or perf-script text. Several add up.", paths, aliases=("p",)),
    Flag("o", "The fdata file to write.", Path, field="output"),
    Flag("pa", "The input is pre-aggregated.", field="preaggregated"),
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
    Flag("allow-stripped", "Accept a binary that has no symbol table."),
    Flag("salvage", "Convert the sound part of a damaged recording."),
    Flag("exact", "Do not follow the miscounts of LLVM's tool (profref only)."),
    Flag("profile-format", "fdata. profaudit can also check yaml.", choice("fdata", "yaml")),
    Flag("w", "Also write YAML here. Only profaudit takes it.", Path, field="save_profile"),
    Flag("profile-use-dfs", "YAML numbers blocks in depth-first order."),
    Flag("itrace", "Not supported: decode the trace with `perf inject` first.", str),
    Flag("help", "Print this help.", aliases=("h", "help-hidden"), ignored=True),
    Flag("version", "Print the version.", ignored=True),
    Flag("v", _NO_EFFECT, _COUNT, ignored=True),
    Flag("perfdata-jobs", _NO_EFFECT, _COUNT, aliases=("pj",), ignored=True),
    Flag("thread-count", _NO_EFFECT, _COUNT, ignored=True),
    Flag("profile-density-threshold", _NO_EFFECT, float, ignored=True),
    Flag("profile-density-cutoff-hot", _NO_EFFECT, _COUNT, ignored=True),
    *(
        Flag(name, _NO_EFFECT, ignored=True)
        for name in (
            "aggregate-only",
            "bolt-info",
            "no-threads",
            "profile-write-pseudo-probes",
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
    if values.pop("itrace", ""):
        raise UnsupportedError(
            "--itrace: profref does not decode instruction traces",
            remedy="make branch samples first: perf inject --itrace=i1000il --strip -i IN -o OUT",
        )
    if "custom_offset" in values and "kallsyms" in values:
        raise UsageError("--custom_offset and --kallsyms both set the offset", remedy="give one")
    values["yaml"] = values.pop("profile_format", "fdata") == "yaml"
    values["pid"] = values.get("pid") or None
    values["basic"] = values.get("basic", False) and not values.get("spe", False)
    return Options(dialect, Path(positional[0]) if positional else None, **values)
