"""llvm-profgen's flags."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from profref.cli.flags import Flag, choice, integer, names, parse_flags
from profref.diagnostics import UnsupportedError, UsageError
from profref.dialect import Dialect, for_llvm
from profref.profgen.options import Options, OutputFormat
from profref.profgen.string_hash import CxxLibrary
from profref.versions import DEFAULT

_depth = integer(-1, 2**31 - 1)
_count = integer(0)
_int = integer(-(2**31), 2**31 - 1)
_cutoff = integer(0, 999_999)


def _format(text: str) -> OutputFormat:
    if choice("text", "binary", "extbinary", "gcc")(text) == "gcc":
        raise UnsupportedError(
            "--format=gcc is not implemented, here or in LLVM",
            remedy="use text, binary or extbinary",
        )
    return OutputFormat(text)


def _library(text: str) -> CxxLibrary:
    return CxxLibrary(choice(*CxxLibrary)(text))


def _optional_path(text: str) -> Path | None:
    return Path(text) if text else None


# fmt: off
FLAGS = (
    Flag("binary", "The profiled ELF file.", Path),
    Flag("debug-binary", "Take debug info from this file.", _optional_path),
    Flag("dwp", "The split DWARF package. Default: BINARY.dwp.", _optional_path),
    Flag("perfscript", "Samples, as perf script prints them.", Path, aliases=("ps",), once=True),
    Flag("perfdata", "Samples, as perf record writes them.", Path, aliases=("pd",), once=True),
    Flag("unsymbolized-profile", "Counters from --skip-symbolization.", Path, aliases=("up",),
         once=True),
    Flag("llvm-sample-profile", "A profile to post-process.", Path, once=True),
    Flag("output", "Where to write the profile.", Path, aliases=("o",)),

    Flag("pid", "Convert this process only.", integer(0, 2**32 - 1)),
    Flag("kernel", "The binary is a Linux kernel."),
    Flag("salvage", "Convert the sound records of a damaged trace (profref only)."),
    Flag("exact", "Do not follow the miscounts of LLVM's tool (profref only)."),
    Flag("llvm-version", f"Follow this LLVM's policy (profref only). Default: {DEFAULT}.",
         integer(15, 999)),
    Flag("cxx-library", "The C++ library of that LLVM: libstdc++ or libc++ (profref only).",
         _library),
    Flag("ignore-stack-samples", "Make a profile without calling contexts."),
    Flag("compress-recursion", "The longest cycle of calls to fold; -1 for any.", _depth),
    Flag("csprof-max-context-depth", "Keep this many callers; -1 for all.", _depth,
         "max_context_depth"),
    Flag("csprof-max-unsymbolized-context-depth", "Keep this many call addresses; -1 for all.",
         _depth, "max_unsymbolized_context_depth"),

    Flag("use-dwarf-correlation", "Count lines, even if the binary has probes."),
    Flag("load-function-from-symbol", "With probes, take functions from the symbol table too."),
    Flag("fill-zero-for-all-funcs", "Give functions that were not sampled counts of 0."),
    Flag("update-total-samples", "Make each total the sum of its body."),
    Flag("infer-missing-frames", "Restore the frames of tail calls. Default: on."),
    Flag("max-search-depth", "The longest chain of tail calls to restore.", integer(0, 2**32 - 1)),

    Flag("profile-summary-cutoff-hot", "Millionths of all counts that are hot.", _cutoff,
         "cutoff_hot"),
    Flag("profile-summary-cutoff-cold", "Millionths of all counts that are not cold.", _cutoff,
         "cutoff_cold"),
    Flag("profile-summary-hot-count", "The hot threshold itself.", _count, "hot_count"),
    Flag("profile-summary-cold-count", "The cold threshold itself.", _count, "cold_count"),

    Flag("csspgo-preinliner", "Decide what to inline. Default: on.", field="preinliner"),
    Flag("csspgo-replay-preinline", "Inline what the profiled build inlined.",
         field="replay_preinline"),
    Flag("use-context-cost-for-preinliner", "Measure callees in bytes. Default: on.",
         field="use_context_cost"),
    Flag("sort-profiled-scc-member", "Order cycles of calls by weight. Default: on.",
         field="sort_call_cycles"),
    Flag("sample-profile-hot-inline-threshold", "Scales the size limit of a hot callee.", _int,
         "hot_inline_threshold"),
    Flag("sample-profile-cold-inline-threshold", "The size limit of a cold callee.", _int,
         "cold_inline_threshold"),
    Flag("csspgo-preinliner-multiplier-for-previous-inlining",
         "Scales the size limit of a callee that was inlined.", _int,
         "previous_inlining_multiplier"),
    Flag("sample-profile-inline-growth-limit", "How many times its size a function may grow to.",
         _count, "inline_growth_limit"),
    Flag("sample-profile-inline-limit-min", "A size that any function may grow to.", _count,
         "inline_limit_min"),
    Flag("sample-profile-inline-limit-max", "A size at which every function stops growing.", _count,
         "inline_limit_max"),

    Flag("trim-cold-profile", "Drop cold functions and contexts."),
    Flag("csprof-merge-cold-context", "Merge cold contexts. Default: without the pre-inliner.",
         field="merge_cold_context"),
    Flag("csprof-max-cold-context-depth", "Frames that a merged context keeps.",
         integer(1, 2**32 - 1), "max_cold_context_depth"),
    Flag("gen-cs-nested-profile", "Nest contexts in their callers. Default: on.",
         field="nest_contexts"),
    Flag("generate-merged-base-profiles", "Add each nested context to its base profile too."),
    Flag("mark-all-context-preinlined", "Mark every function and inlinee to be inlined."),

    Flag("format", "text, binary or extbinary (the default).", _format),
    Flag("use-md5", "In extbinary, write hashes for names."),
    Flag("populate-profile-symbol-list", "In extbinary, list the binary's functions."),
    Flag("skip-symbolization", "Write range and branch counters, not a profile."),
    Flag("use-offset", "Counters hold offsets, not addresses. Default: on."),
    Flag("use-first-loadable-segment-as-base", "Offsets are from the first segment of any kind."),

    Flag("help", "Show this list.", aliases=("h", "help-hidden", "help-list")),
    Flag("version", "Show the version."),
    Flag("color", "Has no effect.", ignored=True),
    Flag("stats", "Print where the samples went."),
    Flag("show-mmap-events", "Print each mmap event."),
    Flag("show-detailed-warning", "Warn of each odd address, not only of their number."),
    Flag("show-density", "Print the profile's density."),
    Flag("profile-density-threshold", "Advise more samples below this density.", float),
    Flag("profile-density-cutoff-hot", "Millionths of all counts that density is taken over.",
         integer(0, 1_000_000)),
    Flag("show-disassembly-only", "Print the binary's code, and stop."),
    Flag("show-source-locations", "Add inline stacks to the disassembly."),
    Flag("show-canonical-fname", "Cut compiler suffixes from names in the disassembly."),
    Flag("show-pseudo-probe", "Add probes to the disassembly."),
    Flag("disassemble-functions", "Disassemble these functions only.", names),
    Flag("x86-asm-syntax", "att or intel.", choice("att", "intel")),
)
# fmt: on

RAW_PROFILE_FLAGS = {
    "csspgo-preinliner": "0",
    "gen-cs-nested-profile": "0",
    "csprof-merge-cold-context": "0",
    "trim-cold-profile": "0",
}
"""With these values, post-processing only drops the functions whose names are ambiguous."""


def parse_options(arguments: Sequence[str], dialect: Dialect | None = None) -> Options:
    values, positional = parse_flags(arguments, FLAGS)
    if positional:
        raise UsageError(
            f"unexpected argument {positional[0]!r}",
            remedy="files are given by flags, and a switch is turned off with --NAME=0",
        )
    dialect = dialect or Dialect()
    if "llvm_version" in values:
        dialect = for_llvm(values.pop("llvm_version"))
    if "load_function_from_symbol" in values:
        dialect = replace(dialect, functions_from_symbols=values.pop("load_function_from_symbol"))
    return Options(dialect=dialect, **values)
