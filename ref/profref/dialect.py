"""Every policy that differs between LLVM versions, as a named field.

The defaults are LLVM 22's, and `versions` says which version changed each. A bug is never a field.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from profref.versions import policies_of


@dataclass(frozen=True, slots=True)
class Policy:
    """What a field of `Dialect` means, for reports."""

    name: str
    tool: str
    """`profgen` or `perf2bolt`."""
    description: str
    """What the tool does when the field is true."""
    flag: str | None = None
    """The boolean flag that sets the field, in versions that have it."""


def _policy(default: bool, tool: str, description: str, flag: str | None = None) -> Any:
    return field(default=default, metadata={"policy": (tool, description, flag)})


@dataclass(frozen=True, slots=True)
class Dialect:
    functions_from_symbols: bool = _policy(
        True,
        "profgen",
        "in a binary with probes, the symbol table supplies the functions that DWARF "
        "leaves out or names differently",
        "--load-function-from-symbol",
    )
    drops_ambiguous_initializers: bool = _policy(
        True, "profgen", "functions named __cxx_global_var_init* or __tls_init* are left out"
    )
    frames_keep_suffixes: bool = _policy(
        True, "profgen", "a name from DWARF keeps its .llvm.N or .part.N; only call targets lose it"
    )
    infers_missing_frames: bool = _policy(
        True,
        "profgen",
        "with probes, the frames of tail calls are restored",
        "--infer-missing-frames",
    )
    probes_from_debug_file: bool = _policy(
        False, "profgen", "probes are read from the file of --debug-binary, if it has any"
    )
    probe_index_as_discriminator: bool = _policy(
        True,
        "profgen",
        "in a line profile of a binary with probes, a call's discriminator is its probe's index",
    )
    probes_hold_base_discriminators: bool = _policy(
        True, "profgen", "a call's base discriminator is read from beside its probe's index"
    )
    orders_contexts_by_md5: bool = _policy(
        True,
        "profgen",
        "contexts are visited in the order of their names' MD5, not of the C++ library's hash",
    )
    orders_sites_by_discriminator: bool = _policy(
        True, "profgen", "in that order, a call site's discriminator outweighs its line"
    )
    stable_call_graph: bool = _policy(
        True,
        "profgen",
        "the pre-inliner's order of functions ignores cold calls, and adds up the others",
    )
    preinliner_keeps_inlining: bool = _policy(
        True,
        "profgen",
        "the pre-inliner favours callees that were inlined before or cost nothing, "
        "and lets a function grow to 50,000 bytes, not 3,000",
    )
    trace_records: bool = _policy(
        True,
        "perf2bolt",
        "pre-aggregated input may have T, R, r, S and E records, not just B, F and f",
    )
    unknown_ends_are_zero: bool = _policy(
        True,
        "perf2bolt",
        "an address in no function is written as 0, even if it is pre-aggregated or just after one",
    )
    returns_mark_call_continuations: bool = _policy(
        True,
        "perf2bolt",
        "a return adds the edge from the call before its target, even at an entry point, "
        "at a landing pad, or in code that BOLT optimized",
    )
    fall_throughs_in_any_graph: bool = _policy(
        True,
        "perf2bolt",
        "a function has fall-through edges even if one of its indirect jumps is not understood",
    )
    entry_points_in_any_binary: bool = _policy(
        True,
        "perf2bolt",
        "a function with several entry points has a graph even if the binary has no relocations",
    )
    loader_pointers_are_entries: bool = _policy(
        True, "perf2bolt", "a label whose address the loader relocates is an entry point"
    )
    loader_pointers_are_cases: bool = _policy(
        False,
        "perf2bolt",
        "a label that the loader relocates is no entry, but a target of indirect jumps",
    )
    lto_file_symbol: bool = _policy(
        True,
        "perf2bolt",
        "after full LTO, a local function's file is ld-temp.o, not the one before",
    )
    skylake_only_on_x86: bool = _policy(
        True, "perf2bolt", "a BOLTed AArch64 binary keeps the two newest of a sample's 32 records"
    )
    aarch64_epilogues: bool = _policy(
        True,
        "perf2bolt",
        "on AArch64, an indirect jump after the link register is restored is a tail call",
    )
    aarch64_internal_calls: bool = _policy(
        True, "perf2bolt", "on AArch64, a function that calls into its own body has a graph"
    )
    x86_ifunc_entries: bool = _policy(
        True, "perf2bolt", "on x86-64, an ifunc's PLT entry is a function, named after its resolver"
    )
    stray_branches_cost_both: bool = _policy(
        True,
        "perf2bolt",
        "a function that branches into the middle of another's instruction has no graph either",
    )
    statistics_decode_bolted_code: bool = _policy(
        True,
        "perf2bolt",
        "in a BOLTed binary, a function counts as profiled only if its code shows it to be simple, "
        "even when no YAML is written",
    )
    prints_statistics: bool = _policy(
        True, "perf2bolt", "it prints how many functions have a non-empty profile"
    )
    yaml_counts_every_entry: bool = _policy(
        False,
        "perf2bolt",
        "YAML has the entries from unknown code and into landing pads, "
        "and a jump to a function's own start is an edge too",
    )
    heeds_branch_types: bool = _policy(
        False, "perf2bolt", "a branch that is recorded as a return is one, whatever the code"
    )
    optional_mispredictions: bool = _policy(
        False,
        "perf2bolt",
        "B, T and R records may each have a count of mispredictions or none, and -1 is an address",
    )
    heeds_build_ids: bool = _policy(
        False,
        "perf2bolt",
        "a pre-aggregated address with another file's build id is outside the binary; "
        "so is one with none, in a shared library",
    )
    returns_are_edges: bool = _policy(False, "perf2bolt", "fdata has a record for each return")
    delta_encoded_bat: bool = _policy(
        True, "perf2bolt", "it expects the address translation note in the delta-encoded layout"
    )


def for_llvm(major: int) -> Dialect:
    return Dialect(**policies_of(major))


def policies() -> list[Policy]:
    return [Policy(entry.name, *entry.metadata["policy"]) for entry in fields(Dialect)]
