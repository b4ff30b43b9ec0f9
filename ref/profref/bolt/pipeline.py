"""perf2bolt's stages. Each returns a new value with its account, and changes no argument.

recording --count--> Aggregate --attribute--> Conversion
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from pathlib import Path

from profref.bolt import offsets, owners
from profref.bolt.blocks import count_by_block, count_events_by_block
from profref.bolt.counting import BranchCounter, Counted, count_hits
from profref.bolt.density import density_of
from profref.bolt.edges import Edges, Place, count_edges, count_places, locate, sampled_addresses
from profref.bolt.imputation import doubtful_starts, impute_runs
from profref.bolt.loads import name_loads
from profref.bolt.options import Options
from profref.bolt.program.binary import Program
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.relocations import Relocations
from profref.bolt.repeats import warn_of_repeats
from profref.bolt.statistics import count_functions
from profref.bolt.strays import warn_of_strays
from profref.bolt.yaml_profile import yaml_profile
from profref.diagnostics import (
    Account,
    Diagnostics,
    Drop,
    InputError,
    Staged,
    UnsupportedError,
    UsageError,
    accounting,
)
from profref.formats.memo import Memo
from profref.formats.preaggregated import ALL_KINDS, read_preaggregated
from profref.formats.trace import Recording
from profref.image.elf import Elf, Machine
from profref.model.bolt_yaml import YamlProfile
from profref.model.fdata import (
    UNKNOWN,
    Aggregate,
    BlockProfile,
    Edge,
    Fdata,
    Location,
    Statistics,
    Taken,
    add_taken,
)
from profref.model.tuples import many
from profref.versions import OPCODE_NAMES

__all__ = [
    "Conversion",
    "Program",
    "analyse",
    "as_yaml",
    "attribute",
    "block_profile",
    "count",
    "open_program",
    "read_input",
]


@dataclass(frozen=True, slots=True)
class Conversion:
    fdata: Fdata
    statistics: Statistics | None
    """None in a dialect that prints none."""
    unverified: Mapping[str, str]
    """By name, the functions for which perf2bolt may rightly differ, each with the reason."""
    density: float | None = None
    """None if the samples are basic."""


def open_program(
    binary: Path,
    options: Options,
    diagnostics: Diagnostics,
    relocations: Callable[[Relocations], Relocations] = lambda found: found,
    kind: type[Program] = Program,
) -> Program:
    program = kind(Elf(binary), options.dialect, relocations)
    if options.spe and program.elf.machine is not Machine.AARCH64:
        raise UsageError("-spe is available only on AArch64.", remedy="leave out --spe")
    if options.lite and options.strict and program.has_relocations:
        raise UsageError(
            "-strict and -lite cannot be used at the same time", remedy="add --strict=0"
        )
    if not len(program.elf.symbol_table) and not options.allow_stripped:
        raise InputError(
            binary,
            "stripped binaries are not supported",
            remedy="give the binary as it was before stripping, or pass --allow-stripped",
        )
    if not program.bat and any(s.name.startswith(".bolt.") for s in program.elf.sections):
        raise InputError(
            binary,
            "input file was processed by BOLT, and has no address translation note",
            remedy="run llvm-bolt with --enable-bat, or record the original binary",
        )
    if program.bat and program.bat.is_old_layout and options.dialect.delta_encoded_bat:
        diagnostics.warn(
            "old-bat",
            "the address translation note has the layout of LLVM 15 and 16. "
            "profref reads it; perf2bolt 19 and later misread or refuse it",
        )
    return program


def read_input(
    path: Path, program: Program, options: Options, is_ours: Callable[[str], bool] | None = None
) -> Staged[Aggregate]:
    """`is_ours` stands in for the rule of `owners`."""
    if not options.preaggregated:
        return count(Recording(path, options.salvage), program, options)
    with accounting() as diagnostics:
        is_ours = is_ours or partial(owners.is_ours, elf=program.elf, options=options)
        return Staged(
            _read_preaggregated(path, program, options, is_ours, diagnostics), diagnostics
        )


def _read_preaggregated(
    path: Path,
    program: Program,
    options: Options,
    is_ours: Callable[[str], bool],
    diagnostics: Diagnostics,
) -> Aggregate:
    @cache
    def noting(build_id: str) -> bool:
        if build_id and not owners.is_own_id(build_id, program.elf):
            diagnostics.account.tallies["other-build-ids"] += 1
        elif build_id:
            diagnostics.account.tallies["own-build-ids"] += 1
        return is_ours(build_id)

    kinds = ALL_KINDS if options.dialect.trace_records else "BFf"
    lenient = options.dialect.optional_mispredictions
    aggregate = read_preaggregated(path, kinds, diagnostics, lenient=lenient, is_ours=noting)
    if not (aggregate.runs or aggregate.hits):
        remedy = "check that the program that wrote it had samples to count"
        raise InputError(path, "holds no samples", remedy=remedy, code="no-samples")
    total = sum(taken.times for taken in aggregate.runs.values()) + sum(aggregate.hits.values())
    diagnostics.account.read += total
    diagnostics.account.used += total
    bias = offsets.given_bias(program, options, diagnostics)
    return offsets.shifted(aggregate, bias) if bias else aggregate


def count(recording: Recording, program: Program, options: Options) -> Staged[Aggregate]:
    with accounting() as diagnostics:
        trace = recording.open(diagnostics, need_branches=False)
        placed = offsets.placed(offsets.placer_for(trace, program, options, diagnostics))
        if options.basic:
            counted = count_hits(placed, program.layout, diagnostics)
        else:
            if options.max_samples is not None:
                placed = offsets.limit(placed, options.max_samples, diagnostics)
            counter = branch_counter(program, options, diagnostics)
            for sample, bias in placed:
                counter.add(sample, bias)
            counted = counter.finish()
        return Staged(aggregate_of(counted, trace.path, program, options, diagnostics), diagnostics)


def branch_counter(
    program: Program,
    options: Options,
    diagnostics: Diagnostics,
    counter: type[BranchCounter] = BranchCounter,
) -> BranchCounter:
    affected = program.elf.machine is Machine.X86_64 or not options.dialect.skylake_only_on_x86
    return counter(
        program.layout,
        diagnostics,
        keep_interrupts=program.is_kernel or not options.ignore_interrupt_lbr,
        distrust_skylake=program.bat is not None and affected,
        keep_outside_sources=options.impute_trace_fall_through,
        # perf2bolt rebases address 0 to the value that marks a trace record without a branch.
        skip_zero_sources=program.layout.relocatable and options.dialect.trace_records,
        heed_types=options.dialect.heeds_branch_types,
    )


def aggregate_of(
    counted: Counted, path: Path, program: Program, options: Options, diagnostics: Diagnostics
) -> Aggregate:
    """What is left to do at the end of the trace at `path`."""
    if options.itrace and diagnostics.account.tallies["aux-bytes"]:
        raise UnsupportedError(
            f"--itrace: {path} has an instruction trace, which profref does not decode",
            remedy="make branch samples first: perf inject --itrace=i1000il --strip -i IN -o OUT",
        )
    warn_of_repeats(counted.repeats, program, diagnostics)
    if diagnostics.first("no-mmap") and not diagnostics.account.used and not program.is_kernel:
        process = f'PID "{options.pid}" for ' if options.pid else ""
        raise InputError(
            path,
            f'could not find a profile matching {process}binary "{program.elf.path}"',
            remedy="give the binary the name that it was recorded under, or pass --custom_offset",
            code="no-mmap",
            llvm_says="could not find a profile matching",
        )
    return counted.aggregate if options.parse_mem_profile else replace(counted.aggregate, loads={})


def analyse(
    aggregate: Aggregate, program: Program, options: Options, kind: type[Analysis] = Analysis
) -> Analysis:
    return kind(
        program,
        program.functions.reaching_any(sampled_addresses(aggregate)),
        options.dialect,
        strict=options.strict,
        lite=options.lite,
        skipped=_skipped(program, options),
    )


def _skipped(program: Program, options: Options) -> set[Function]:
    """A function and its fragments are skipped together."""
    return {
        member
        for function in (program.functions if options.skip_funcs else ())
        if any(pattern.search(name) for pattern in options.skip_funcs for name in function.names)
        for member in function.family()
    }


def attribute(
    aggregate: Aggregate,
    program: Program,
    options: Options,
    samples: Account | None = None,
    count_edges: Callable[..., Edges] = count_edges,
    kind: type[Analysis] = Analysis,
) -> Staged[Conversion]:
    """Name every count by function and offset. If there is none, `samples` tells why."""
    diagnostics = Diagnostics()
    guessed: list[int] = []
    if options.impute_trace_fall_through:
        guessed = [] if options.preaggregated else list(doubtful_starts(aggregate))
        aggregate = impute_runs(aggregate, program)
    analysis = analyse(aggregate, program, options, kind)
    bolted = program.bat is not None
    unverified: dict[str, str] = {}
    density = None
    if options.basic:
        places = count_places(aggregate, analysis)
        hits = {location(place, program): count for place, count in places.items()}
        fdata = Fdata(hits=hits, basic=True, events=aggregate.events, bolted=bolted)
        with_samples = {place.function for place in places if place.function}
    else:
        edges = count_edges(aggregate, analysis, exact=options.exact)
        _tally_runs(edges, diagnostics)
        loads = name_loads(aggregate.loads, analysis, keep_heap=not options.filter_mem_profile)
        unverified = dict.fromkeys(loads.unnamed, "it loads from data that is in no sized symbol")
        fdata = Fdata(_named_edges(edges, program, options), loads.counts, bolted=bolted)
        with_samples = set(
            filter(None, map(attrgetter("function"), chain.from_iterable(edges.counts)))
        )
        density = density_of(edges, analysis, options.profile_density_cutoff_hot)
    for function in with_samples:
        if doubt := analysis.doubt(function):
            unverified[program.profile_name(function)] = doubt
    for owner in filter(None, (locate(start, analysis).function for start in guessed)):
        reason = "the length of an imputed run depends on addresses outside the binary"
        unverified.setdefault(program.profile_name(owner), reason)
    warn_of_strays(analysis, diagnostics)
    if not fdata.total:
        diagnostics.warn(*_why_empty(aggregate, program, options, samples or Account()))
    statistics = None
    if options.dialect.prints_statistics:
        writes_yaml = options.yaml or options.save_profile is not None
        statistics = count_functions(with_samples, analysis, writes_yaml=writes_yaml)
    return Staged(
        Conversion(fdata, statistics, dict(sorted(unverified.items())), density), diagnostics
    )


def block_profile(
    aggregate: Aggregate, program: Program, options: Options, depth_first: bool = False
) -> BlockProfile:
    """What to hold a YAML profile of the same input against."""
    options = replace(options, profile_use_dfs=depth_first)
    return as_yaml(aggregate, program, options, every_block=True).block_profile()


def as_yaml(
    aggregate: Aggregate, program: Program, options: Options, *, every_block: bool = False
) -> YamlProfile:
    """`every_block` also lists those that perf2bolt leaves out, as nothing ran near them."""
    if options.profile_use_dfs:
        raise UnsupportedError(
            "profref does not number blocks in depth-first order",
            remedy="use fdata, or YAML of LLVM 19 or later without --profile-use-dfs",
        )
    if options.impute_trace_fall_through:
        aggregate = impute_runs(aggregate, program)
    analysis = analyse(aggregate, program, options)
    if options.basic:
        if program.bat:
            raise UnsupportedError(
                "perf2bolt's YAML of a BOLTed binary has no place for basic samples",
                remedy="use fdata",
            )
        counts = count_events_by_block(
            count_places(aggregate, analysis), aggregate.events, analysis
        )
    else:
        counts = count_by_block(count_edges(aggregate, analysis, exact=options.exact), analysis)
    return yaml_profile(
        counts,
        analysis,
        basic=options.basic,
        events=aggregate.events,
        any_llvm=options.llvm_version != OPCODE_NAMES,
        every_block=every_block,
    )


def location(place: Place, program: Program, *, keep_unknown: bool = False) -> Location:
    if not place.function:
        return Location("", place.offset) if keep_unknown else UNKNOWN
    return Location(program.profile_name(place.function), place.offset)


def _named_edges(edges: Edges, program: Program, options: Options) -> dict[Edge, Taken]:
    """Edges merge where their ends are unknown, or are two PLT entries of one name."""
    name_of, new = cache(program.profile_name), tuple.__new__

    def name(place: Place) -> Location:
        if place.function:
            return new(Location, (name_of(place.function), place.offset))
        # A sample's unknown address is made 0 before decoding shows which padding is code.
        survives = options.preaggregated or program.functions.reaching(place.offset) is not None
        keep_unknown = survives and not options.dialect.unknown_ends_are_zero
        return location(place, program, keep_unknown=keep_unknown)

    ends = map(Memo(name, len(edges.counts) * 2).__getitem__, chain.from_iterable(edges.counts))
    keys = many(Edge, ends, ends)
    named = dict(zip(keys, edges.counts.values(), strict=True))
    if len(named) < len(keys):
        named.clear()
        for key, taken in zip(keys, edges.counts.values(), strict=True):
            add_taken(named, key, taken)
    return named


def _tally_runs(edges: Edges, diagnostics: Diagnostics) -> None:
    tallies = Counter(runs=edges.runs)
    tallies.update({"mismatched-runs": edges.mismatched, "out-of-range-runs": edges.out_of_range})
    tallies["lost-after-self-calls"] = edges.lost_after_self_calls
    tallies["invented-self-calls"] = edges.fallen_to_start.total()
    diagnostics.account.tallies.update(+tallies)
    if 10 * edges.mismatched > edges.runs:
        diagnostics.warn_share(
            "mismatched-runs",
            edges.mismatched,
            edges.runs,
            "of the runs between two branches do not fit the binary's control flow; "
            "it may not be the build that was recorded",
        )


def _why_empty(
    aggregate: Aggregate, program: Program, options: Options, account: Account
) -> tuple[str, str]:
    code = "empty-profile"
    if aggregate.runs and options.basic:
        cause = "the input has only branches; leave out --ba"
    elif aggregate.hits and not options.basic:
        cause = "the input has only basic samples; pass --ba"
    elif account.dropped[Drop.NO_BRANCHES] and not account.used:
        code = "no-branch-stacks"
        cause = (
            "the recording has no branch stacks. Record with `perf record -j any,u`, "
            "or pass --ba to count the sampled addresses"
        )
    elif account.used:
        cause = "no sample shows an edge in one of the binary's functions"
    else:
        reasons = ", ".join(f"{count} {drop}" for drop, count in account.dropped.most_common())
        cause = f"every sample was dropped ({reasons})"
        if program.is_kernel or options.custom_offset is not None:
            cause += ". Check where the binary was loaded: see --custom_offset and --kallsyms"
    return code, f"the profile is empty: {cause}"
