"""llvm-profgen's stages. Each is a function from values to values, and changes no argument:
it returns its account with its value.

recording --count--> counters --symbolize--> raw profile --finish--> profile
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from profref.addrspace import PlacedSample, Placer
from profref.diagnostics import Diagnostics, Staged, UnsupportedError, accounting
from profref.formats.trace import Recording, Trace
from profref.image.binary import Image, Reading
from profref.image.names import canonical_name, source_function
from profref.image.probes.marks import ProbeMarks
from profref.model.counters import CounterProfile, Counters
from profref.model.profile import Attribute, Profile
from profref.model.trace import Mmap
from profref.profgen import density, functions, lines, probes, trimming
from profref.profgen.context_tree import Node, build_tree, flatten_tree
from profref.profgen.counting import SampleCounter
from profref.profgen.nesting import nest_contexts
from profref.profgen.options import Options
from profref.profgen.preinliner import PreInliner
from profref.profgen.sizes import Sizes
from profref.profgen.source import Source
from profref.profgen.thresholds import Thresholds, thresholds_of

Watcher = Callable[[Profile], None]
"""Is shown a profile on its way, and must not keep it."""


def open_image(
    binary: Path, options: Options, diagnostics: Diagnostics, reading: Reading | None = None
) -> Image:
    """`diagnostics` hears of each of the binary's flaws once, when it is first met."""
    return Image(
        binary,
        diagnostics,
        debug_binary=options.debug_binary,
        dwp=options.dwp,
        use_probes=not options.use_dwarf_correlation,
        functions_from_symbols=trusts_symbols(options),
        reading=reading or reading_for(options),
    )


def trusts_symbols(options: Options) -> bool:
    return options.dialect.functions_from_symbols or options.exact


def reading_for(options: Options) -> Reading:
    dialect = options.dialect
    marks = ProbeMarks.INDEX if dialect.probe_index_as_discriminator else ProbeMarks.NOTHING
    return Reading(
        line_name=source_function if dialect.frames_keep_suffixes else _without_suffixes,
        probe_marks=ProbeMarks.INDEX_AND_BASE if dialect.probes_hold_base_discriminators else marks,
        probes_from_debug_file=dialect.probes_from_debug_file,
    )


def _without_suffixes(name: str) -> str:
    return canonical_name(source_function(name))


def offset_base(image: Image, options: Options) -> int:
    """What the addresses in a file of counters are relative to."""
    if not options.use_offset:
        return 0
    layout = image.layout
    return (
        layout.first_loadable_address if options.use_first_loadable_segment_as_base else layout.base
    )


def placer_for(trace: Trace, image: Image, options: Options, diagnostics: Diagnostics) -> Placer:
    return Placer(trace, image.layout, diagnostics, options.pid, options.kernel)


def place(
    trace: Trace, image: Image, options: Options, diagnostics: Diagnostics
) -> Iterator[PlacedSample]:
    return placer_for(trace, image, options, diagnostics).samples()


def count(
    recording: Recording,
    image: Image,
    options: Options,
    on_mmap: Callable[[Mmap], None] | None = None,
) -> Staged[CounterProfile]:
    with accounting() as diagnostics:
        trace = recording.open(diagnostics)
        placer = placer_for(trace, image, options, diagnostics)
        counter = SampleCounter(image, options, diagnostics)
        for sample, bias in placer.samples(on_mmap):
            counter.add(sample, bias)
        return Staged(counter.finish(trace_has_stacks=trace.has_stacks), diagnostics)


def symbolize(
    counters: CounterProfile,
    image: Image,
    options: Options,
    source: type[Source] = Source,
    profiler: type[probes.ContextProfiler] = probes.ContextProfiler,
) -> Staged[Profile]:
    """The raw profile: every count in its place, and nothing merged or trimmed."""
    _require_matching_contexts(counters, image)
    diagnostics = Diagnostics()
    flat = counters.contexts.get((), Counters())
    if image.probes:
        table = image.probes.of(functions.sampled_functions(counters, image))
        if counters.context_sensitive:
            profile = profiler(counters, image, table, options).run()
        else:
            profile = probes.flat_profile(flat, image, table, options)
    elif counters.context_sensitive:
        profile = lines.context_profile(counters, source(image), options, diagnostics)
    else:
        zeros = functions.ranges_to_zero_fill(flat, image, options)
        profile = lines.flat_profile(flat, source(image), zeros, options)
    profile.flow_sensitive = image.flow_sensitive
    sampled = any(counted.ranges for counted in counters.contexts.values())
    if sampled and not any(function.total for function in profile.functions.values()):
        missing = "probes" if image.probes else "debug info"
        diagnostics.warn(
            "nothing-symbolized",
            f"The profile has no counts: the sampled code, or a caller of it, has no {missing}.",
        )
    return Staged(profile, diagnostics)


def finish(
    raw: Profile,
    counters: CounterProfile | None,
    image: Image,
    options: Options,
    on_preinlined: Watcher | None = None,
) -> Staged[Profile]:
    """Post-process `raw`, which came from `counters`, or with None from a file."""
    profile = replace(raw)
    if not (raw.context_sensitive and options.preinliner):  # That makes its own copies.
        profile.functions = {context: each.copy() for context, each in raw.functions.items()}
    return finish_in_place(profile, counters, image, options, on_preinlined)


def finish_in_place(
    profile: Profile,
    counters: CounterProfile | None,
    image: Image,
    options: Options,
    on_preinlined: Watcher | None = None,
) -> Staged[Profile]:
    """`finish`, for a caller that has no more use for the raw profile."""
    diagnostics = Diagnostics()
    profile.flow_sensitive = image.flow_sensitive
    profile.symbols = image.symbol_list() if options.populate_profile_symbol_list else None
    if profile.context_sensitive:
        thresholds = thresholds_of(profile, options)
        if options.preinliner:
            _preinline(profile, thresholds, counters, image, options, diagnostics)
            if on_preinlined:
                on_preinlined(profile)
        _trim_and_nest(profile, thresholds, options)
    elif options.trim_cold_profile:
        cold = thresholds_of(profile, options).cold
        profile.functions = trimming.drop_cold(profile.functions, cold)
    if options.dialect.drops_ambiguous_initializers:
        profile.functions = trimming.drop_ambiguous(profile.functions)
    if options.mark_all_context_preinlined:
        _mark_preinlined(profile)
    found = density.density_of(profile, options.profile_density_cutoff_hot)
    density.advise(found, options.profile_density_threshold, diagnostics)
    return Staged(profile, diagnostics)


def _mark_preinlined(profile: Profile) -> None:
    profile.preinlined = True
    for function in profile.functions.values():
        for nested in function.walk():
            nested.attributes |= Attribute.SHOULD_BE_INLINED


def _preinline(
    profile: Profile,
    thresholds: Thresholds,
    counters: CounterProfile | None,
    image: Image,
    options: Options,
    diagnostics: Diagnostics,
) -> None:
    before = _weight(profile)
    root = build_tree(profile.functions, options)
    size_of = _size_measure(root, counters, image, options)
    preinliner = PreInliner(root, size_of, thresholds, options)
    preinliner.run()
    profile.functions, profile.preinlined = flatten_tree(root), True
    lost = before - _weight(profile)
    diagnostics.account.tallies["stranded-contexts"] += preinliner.stranded
    diagnostics.account.tallies["lost-in-recursion"] += lost
    diagnostics.warn_share(
        "lost-in-recursion",
        lost,
        before,
        "of head and total counts are lost, as in LLVM, where the pre-inliner "
        "merges a recursive context into its own caller.",
    )


def _trim_and_nest(profile: Profile, thresholds: Thresholds, options: Options) -> None:
    # Contexts are held to a higher bar than functions: whatever is not hot is cold.
    merge = options.merge_cold_context
    if not options.preinliner if merge is None else merge:
        profile.functions = trimming.merge_cold_contexts(
            profile.functions,
            thresholds.hot,
            options.max_cold_context_depth,
            options.trim_cold_profile,
        )
    elif options.trim_cold_profile:
        profile.functions = trimming.drop_cold(
            profile.functions, thresholds.hot, base_only=options.preinliner
        )
    if options.nest_contexts:
        profile.functions = nest_contexts(profile.functions, options)
        profile.context_sensitive = False


def _weight(profile: Profile) -> int:
    return sum(function.head + function.total for function in profile.functions.values())


def _size_measure(
    root: Node, counters: CounterProfile | None, image: Image, options: Options
) -> Callable[[Node], int]:
    """Bytes in the binary, or failing that, locations in the profile."""
    if not options.use_context_cost:
        return lambda node: len(node.profile.body) if node.profile else 0
    if counters is not None:
        return Sizes(functions.sampled_functions(counters, image), image, root.order).of
    names = {node.function for node in root.descendants()}
    return Sizes(filter(None, map(image.functions.named, names)), image, root.order).of


def _require_matching_contexts(counters: CounterProfile, image: Image) -> None:
    wanted = "addresses" if image.probes else "source frames"
    for context in counters.contexts:
        if context and isinstance(context[0], int) != bool(image.probes):
            raise UnsupportedError(
                f"the contexts of the unsymbolized profile are not {wanted}, as this binary needs",
                remedy="give both steps the same binary and the same --use-dwarf-correlation",
            )
