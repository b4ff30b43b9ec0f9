"""What perf2bolt's flags ask for."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from profref.dialect import Dialect
from profref.versions import DEFAULT


@dataclass(frozen=True, slots=True)
class Options:
    dialect: Dialect = field(default_factory=Dialect)
    llvm_version: int = DEFAULT
    binary: Path | None = None
    perfdata: tuple[Path, ...] = ()
    output: Path | None = None

    preaggregated: bool = False
    basic: bool = False
    """Count sampled addresses, not branches."""
    spe: bool = False
    pid: int | None = None
    max_samples: int | None = None
    ignore_build_id: bool = False
    ignore_interrupt_lbr: bool = True
    impute_trace_fall_through: bool = False
    parse_mem_profile: bool = True
    filter_mem_profile: bool = True

    custom_offset: int | None = None
    """Added to every address, in place of what the mmap records say."""
    kallsyms: Path | None = None

    strict: bool = True
    """Trust the binary's relocations, if it has them, to show every target of an indirect jump."""
    allow_stripped: bool = False
    lite: bool | None = None
    """Decode only sampled functions. If not given, on x86-64 outside strict mode."""
    skip_funcs: tuple[re.Pattern[str], ...] = ()
    itrace: bool = False
    """perf is to decode instruction traces. profref takes only recordings that have none."""

    yaml: bool = False
    save_profile: Path | None = None
    """Where a YAML profile is to go besides the output."""
    profile_use_dfs: bool = False
    profile_write_pseudo_probes: bool = False
    verbosity: int = 0
    profile_density_threshold: float = 60
    profile_density_cutoff_hot: int = 990_000
    salvage: bool = False
    exact: bool = False
    """Count rightly where the rules follow a miscount of LLVM's."""
