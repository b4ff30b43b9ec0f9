"""What llvm-profgen's flags ask for."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from profref.dialect import Dialect
from profref.profgen.string_hash import CxxLibrary

UNLIMITED = -1


class OutputFormat(StrEnum):
    TEXT = "text"
    BINARY = "binary"
    EXTBINARY = "extbinary"


@dataclass(frozen=True, slots=True)
class Options:
    """The defaults are llvm-profgen's. `cli.profgen_flags` names the flag for each field."""

    dialect: Dialect = field(default_factory=Dialect)
    cxx_library: CxxLibrary = CxxLibrary.GNU
    """The one that llvm-profgen was built with. Some dialects order contexts by its hash."""

    # Files
    binary: Path | None = None
    debug_binary: Path | None = None
    dwp: Path | None = None
    perfscript: Path | None = None
    perfdata: Path | None = None
    unsymbolized_profile: Path | None = None
    llvm_sample_profile: Path | None = None
    output: Path | None = None

    # Counting
    pid: int | None = None
    kernel: bool = False
    salvage: bool = False
    exact: bool = False
    """Count rightly where the rules follow a miscount of LLVM's."""
    ignore_stack_samples: bool = False
    compress_recursion: int = UNLIMITED
    max_context_depth: int = UNLIMITED
    max_unsymbolized_context_depth: int = UNLIMITED

    # Symbolizing
    use_dwarf_correlation: bool = False
    fill_zero_for_all_funcs: bool = False
    update_total_samples: bool = False
    infer_missing_frames: bool = True
    max_search_depth: int = 2**32 - 2

    # Thresholds. Cutoffs are in millionths of all counts.
    cutoff_hot: int = 990_000
    cutoff_cold: int = 999_999
    hot_count: int | None = None
    cold_count: int | None = None

    # The pre-inliner
    preinliner: bool = True
    replay_preinline: bool = False
    use_context_cost: bool = True
    sort_call_cycles: bool = True
    hot_inline_threshold: int = 1500
    cold_inline_threshold: int = 0
    previous_inlining_multiplier: int = 100
    inline_growth_limit: int = 12
    inline_limit_min: int = 100
    inline_limit_max: int | None = None
    """If not given, it depends on the dialect."""

    # Trimming and nesting
    trim_cold_profile: bool = False
    merge_cold_context: bool | None = None
    """If not given, cold contexts are merged unless the pre-inliner runs."""
    max_cold_context_depth: int = 1
    nest_contexts: bool = True
    generate_merged_base_profiles: bool = False
    mark_all_context_preinlined: bool = False

    # Output
    format: OutputFormat = OutputFormat.EXTBINARY
    use_md5: bool = False
    populate_profile_symbol_list: bool = False
    skip_symbolization: bool = False
    use_offset: bool = True
    use_first_loadable_segment_as_base: bool = False

    # Display
    help: bool = False
    version: bool = False
    stats: bool = False
    show_mmap_events: bool = False
    show_detailed_warning: bool = False
    show_density: bool = False
    profile_density_threshold: float = 50
    profile_density_cutoff_hot: int = 990_000
    show_disassembly_only: bool = False
    show_source_locations: bool = False
    show_canonical_fname: bool = False
    show_pseudo_probe: bool = False
    disassemble_functions: tuple[str, ...] = ()
    x86_asm_syntax: str = "att"
