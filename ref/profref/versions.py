"""The one table of LLVM versions. No other code compares a version with a number.

Each row holds what that version changed. A bug is never in it: see `profaudit.ledger`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Trait(Enum):
    """What the harness needs to know of a version, besides the policies of its dialect."""

    COUNTERS_MODELLED = auto()
    """The dialects describe llvm-profgen as far as its counters."""
    PROFILES_MODELLED = auto()
    FDATA_MODELLED = auto()
    ONE_EXTERNAL_MARK = auto()
    """Before, the counters' mark for outside code has the load's bias taken off."""
    CURRENT = auto()
    """Bugs that were mended before this version would only be noise in `doctor`'s notes."""
    LEAVES_NO_FILES = auto()
    """Before, llvm-profgen leaves files of its own beside perf.data."""
    READS_PERFTEXT = auto()
    """perf2bolt has `--ps`."""
    HASHLESS_BLOCKS = auto()
    """perf2bolt's YAML lists a block even if it has no hash."""
    SEVERAL_MAPPINGS = auto()
    """perf2bolt keeps more than a process's first mapping of the binary."""
    SEVERAL_RECORDINGS = auto()
    """perf2bolt adds up all its `-p` inputs. Before, it keeps the last."""


@dataclass(frozen=True, slots=True)
class Version:
    major: int
    measured: tuple[str, ...] = ()
    """The converters whose behaviour was measured at this version."""
    policies: Mapping[str, bool] = field(default_factory=dict)
    """The fields of `Dialect` that it changed, with their new values."""
    features: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By converter, what a lit test may require from this version on."""
    traits: tuple[Trait, ...] = ()


_BOTH = ("profgen", "perf2bolt")

VERSIONS = (
    Version(13, ("profgen",)),
    Version(
        14,
        ("profgen",),
        features={
            "profgen": (
                "counters",  # --skip-symbolization and --unsymbolized-profile.
                "flat-traces",  # Samples without call stacks, as text or as perf.data.
                "nesting",  # --gen-cs-nested-profile.
            )
        },
        traits=(Trait.COUNTERS_MODELLED,),
    ),
    Version(
        15,
        _BOTH,
        features={
            "profgen": (
                "call-count-floor",  # A call site's count rises to the sum of its targets.
                "external-sources",  # Counters with contexts keep what has no caller, under `[]`.
                "pid",
                "range-checks",  # A range that cannot have run is dropped.
            )
        },
        traits=(Trait.PROFILES_MODELLED, Trait.FDATA_MODELLED),
    ),
    Version(
        16,
        _BOTH,
        policies={"infers_missing_frames": True},
        traits=(Trait.ONE_EXTERNAL_MARK,),
        features={
            "profgen": (
                "missing-frames",  # --infer-missing-frames.
                "new-probe-encoding",  # The one that newer compilers use.
                "reloading",  # A sample is rebased by the mapping of its time, not by the last one.
                "virtual-addresses",  # Counters and listings hold addresses, not offsets.
            )
        },
    ),
    Version(
        17,
        ("profgen",),
        policies={
            "stable_call_graph": True,
            "preinliner_keeps_inlining": True,
            "frames_keep_suffixes": True,
            # BOLT 17 and 18 are not packaged. These three changed by 19.
            "prints_statistics": True,
            "returns_are_edges": False,
            "delta_encoded_bat": True,
        },
    ),
    Version(
        18,
        ("profgen",),
        policies={
            "orders_contexts_by_md5": True,
            "orders_sites_by_discriminator": True,
            "probe_index_as_discriminator": True,
        },
        features={"profgen": ("probe-indexes",)},
    ),
    Version(
        19,
        _BOTH,
        policies={
            "drops_ambiguous_initializers": True,
            "probes_hold_base_discriminators": True,
        },
        features={
            "profgen": (
                "aarch64",
                "density-cutoff",  # --profile-density-threshold and --profile-density-cutoff-hot.
                "dwarf5-packages",  # A .dwp file of DWARF 5.
                "kernel",
                "mmap-version-1",  # PERF_RECORD_MMAP, besides PERF_RECORD_MMAP2.
                "name-filter",  # Global initializers get no profile.
                "preinliner",  # The pre-inliner's present thresholds and flags.
                "probe-base-discriminators",  # A probe's discriminator holds the line's too.
                "probe-discriminators",
            ),
            "perf2bolt": (
                "delta-bat",  # The present layout of the address translation note.
                "kernel",
                "yaml",  # With blocks in the order of their addresses, and XXH3 hashes.
                "no-return-edges",  # A return is not a record of fdata.
                "statistics",  # The line about functions with a non-empty profile.
            ),
        },
        traits=(Trait.CURRENT, Trait.LEAVES_NO_FILES),
    ),
    Version(
        20,
        ("profgen",),
        policies={
            # BOLT 20 and 21 are not packaged. These changed by 22.
            "trace_records": True,
            "unknown_ends_are_zero": True,
            "returns_mark_call_continuations": True,
            "fall_throughs_in_any_graph": True,
            "entry_points_in_any_binary": True,
            "loader_pointers_are_entries": True,
            "lto_file_symbol": True,
            "skylake_only_on_x86": True,
            "aarch64_epilogues": True,
            "aarch64_internal_calls": True,
            "x86_ifunc_entries": True,
            "stray_branches_cost_both": True,
            "statistics_decode_bolted_code": True,
        },
        traits=(Trait.HASHLESS_BLOCKS,),
    ),
    Version(21, ("profgen",)),
    Version(
        22,
        _BOTH,
        policies={"functions_from_symbols": True},
        features={
            "profgen": (
                "counter-depth",  # --csprof-max-unsymbolized-context-depth.
                "symbol-functions",  # --load-function-from-symbol.
            ),
            "perf2bolt": (
                "any-graph",  # Fall-throughs in functions that BOLT cannot rewrite.
                "one-branch-samples",  # --spe and --impute-trace-fall-through.
                "trace-records",  # T, R, r, S and E in pre-aggregated input.
            ),
        },
        traits=(Trait.SEVERAL_MAPPINGS,),
    ),
    Version(
        23,
        _BOTH,
        policies={
            "orders_contexts_by_md5": False,
            "probes_from_debug_file": True,
            "heeds_branch_types": True,
            "optional_mispredictions": True,
            "heeds_build_ids": True,
            "loader_pointers_are_cases": True,
            "yaml_counts_every_entry": True,
        },
        traits=(Trait.READS_PERFTEXT, Trait.SEVERAL_RECORDINGS),
    ),
)

DEFAULT = 22
"""Followed where no version is given."""
OPCODE_NAMES = 22
"""Whose names for opcodes profref has. For other versions, only those that never changed hold."""
NEWEST = VERSIONS[-1].major
"""A later version is taken for this one."""


def policies_of(major: int) -> dict[str, bool]:
    """A policy that a later version changed still has its other value."""
    to_come = {
        name: not value
        for version in reversed(VERSIONS)
        if version.major > major
        for name, value in version.policies.items()
    }
    return to_come | {
        name: value for each in _up_to(major) for name, value in each.policies.items()
    }


def features_of(converter: str, major: int) -> set[str]:
    return {name for version in _up_to(major) for name in version.features.get(converter, ())}


def has(major: int, trait: Trait) -> bool:
    return any(trait in version.traits for version in _up_to(major))


def measured(converter: str) -> list[int]:
    return [version.major for version in VERSIONS if converter in version.measured]


def _up_to(major: int) -> list[Version]:
    return [version for version in VERSIONS if version.major <= major]
