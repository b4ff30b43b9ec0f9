"""perf2bolt's bugs in reading the binary's code, and in translating the code that BOLT wrote."""

import re
import signal
from collections import Counter
from dataclasses import replace
from itertools import pairwise, takewhile
from operator import attrgetter

from profaudit.converters.perf2bolt import BoltAlteration
from profaudit.ledger.bolt_loading import BoltStudy
from profaudit.ledger.effect import Effect, crash, refusal
from profaudit.results.check import FailureKind
from profref.bolt import pipeline
from profref.bolt.edges import locate, sampled_addresses
from profref.bolt.program.ehframe import call_site_table
from profref.bolt.program.flow import Analysis
from profref.bolt.program.functions import Function
from profref.bolt.program.relocations import Pointer, rows
from profref.bolt.strays import stray_relocations
from profref.image.bat import Table
from profref.image.elf import Machine
from profref.image.symbols import STB_LOCAL, STT_FILE
from profref.model.fdata import Aggregate, BlockCount, BlockProfile, Location, Run, Taken, add_taken
from profref.versions import Trait, has

_ADD_ABS_LO12_NC = 277
_exception_table = attrgetter("exception_table")
_ADR, _ADR_MASK = 0x1000_0000, 0x9F00_0000


def _analysis(study: BoltStudy) -> Analysis:
    reference = study.reference
    return pipeline.analyse(reference.aggregate, reference.program, reference.options)


def emptied_block_skipped(study: BoltStudy) -> Effect | None:
    """Both ends of a fall-through are looked up by their new address, where the last entry wins."""
    bat = study.reference.program.bat
    if not bat:
        return None

    def looked_up(table: Table) -> Table:
        return Table(tuple(e._replace(original=table.target(e.output)) for e in table.entries))

    wrong = {address: looked_up(table) for address, table in bat.tables.items()}
    struck = [f.name for f in _sampled(study) if wrong.get(f.address) != bat.tables.get(f.address)]
    if not struck:
        return None
    return Effect(
        f"two blocks of {min(struck)} start at one address",
        BoltAlteration(bat=lambda right: replace(right, tables=wrong)),
    )


def _sampled(study: BoltStudy) -> set[Function]:
    functions, addresses = study.reference.program.functions, study.reference.aggregate
    return functions.reaching_any(sampled_addresses(addresses))


def unclaimed_relocation(study: BoltStudy) -> Effect | None:
    """Strict mode wants every relative pointer to code to be an entry of a jump table."""
    analysis = _analysis(study)
    is_checked = analysis.strict and analysis.program.elf.machine is Machine.X86_64
    places = stray_relocations(analysis) if is_checked else []
    if not places:
        return None
    return Effect(
        f"the relative pointer at {places[0]:#x} is in no jump table",
        failure=refusal(rf"\b{len(places)} unclaimed PC-relative relocation"),
    )


def fixed_table_entry(study: BoltStudy) -> Effect | None:
    """The rule for a jump through one entry of a table runs before that table exists."""
    analysis = _analysis(study)
    functions = (f for f in _sampled(study) if not f.is_stub)
    jump = min(filter(None, (analysis.jumps(f).not_modelled for f in functions)), default=None)
    if jump is None:
        return None
    trigger = f"the jump at {jump:#x} reads a fixed entry of a jump table"
    return Effect(trigger, failure=crash(signal.SIGABRT, signal.SIGSEGV))


def untranslated_fall_throughs(study: BoltStudy) -> Effect | None:
    """With a translation note, fall-throughs come only from its tables."""
    program = study.reference.program
    if not program.bat:
        return None
    tables = program.bat.tables
    lacking = {f for f in _sampled(study) if f.address not in tables and not f.is_stub}

    def without_runs(aggregate: Aggregate) -> Aggregate:
        runs: dict[Run, Taken] = {}
        for run, taken in aggregate.runs.items():
            run = (
                run._replace(end=None) if program.functions.reaching(run.start) in lacking else run
            )
            add_taken(runs, run, taken)
        return replace(aggregate, runs=runs)

    if not lacking:
        return None
    return Effect(
        f"llvm-bolt left {min(f.name for f in lacking)} as it was",
        BoltAlteration(aggregate=without_runs),
    )


def cold_hits_from_hot_start(study: BoltStudy) -> Effect | None:
    """A sampled address in a cold fragment is measured from, and translated as, the hot one."""
    reference, analysis = study.reference, _analysis(study)
    bat = reference.program.bat
    if not bat or not reference.options.basic:
        return None
    cold = [f.name for f in _sampled(study) if f.address in bat.parents]

    def misplaced(right: pipeline.Conversion, aggregate: Aggregate) -> pipeline.Conversion:
        hits: Counter[Location] = Counter()
        for address, count in aggregate.hits.items():
            function, place = analysis.function_at(address), locate(address, analysis)
            if function and (hot := bat.parents.get(function.address)):
                place = place._replace(offset=bat.tables[hot].target(address - hot))
            if function:
                hits[pipeline.location(place, reference.program)] += count
        return replace(right, fdata=replace(right.fdata, hits=dict(hits)))

    if not cold:
        return None
    return Effect(
        f"the cold fragment {min(cold)} has samples", BoltAlteration(conversion=misplaced)
    )


def blocks_labelled_by_position(study: BoltStudy) -> Effect | None:
    """The counts of block N are labelled with the number of the note's Nth block, by offset."""
    program = study.reference.program
    lists_all = has(study.reference.llvm_version, Trait.HASHLESS_BLOCKS)
    labels = {}
    for address, original in program.bat.originals.items() if program.bat else ():
        numbers = [block.number for _, block in sorted(original.blocks.items())]
        function = program.functions.containing(address)
        if function and numbers != list(range(len(numbers))):
            labels[program.profile_name(function)] = dict(enumerate(numbers))

    def relabelled(right: BlockProfile) -> BlockProfile:
        counts: dict[BlockCount, Taken] = {}
        for key, taken in right.counts.items():
            if key.function in labels and key.block is not None:
                label = labels[key.function].get(key.block, 0)
                # An added block has no hash, and an old version leaves out a block with none.
                if key.block and not label and not lists_all:
                    continue
                key = key._replace(block=label)
            add_taken(counts, key, taken)
        shapes = {n: s._replace(blocks={}) if n in labels else s for n, s in right.shapes.items()}
        return replace(right, counts=counts, shapes=shapes)

    if not labels:
        return None
    return Effect(
        f"the note's blocks of {min(labels)} are not the original ones",
        BoltAlteration(blocks=relabelled),
    )


def old_note_layout(study: BoltStudy) -> Effect | None:
    """The note has no version, and its fixed-width fields are read as deltas."""
    bat = study.reference.program.bat
    if not bat or not bat.is_old_layout:
        return None
    return Effect(
        "the note has the layout of LLVM 15 and 16",
        failure=refusal("failed to parse BOLT address translation table"),
    )


def text_section_needed(study: BoltStudy) -> Effect | None:
    """Code is looked for in a section named `.text`, though only rewriting needs that one."""
    if study.reference.program.elf.section(".text"):
        return None
    return Effect(
        "the binary has no section named .text",
        failure=refusal("its text section is not mapped to a valid segment"),
    )


def fragment_without_parent(study: BoltStudy) -> Effect | None:
    """A name with `.cold` or `.warm` in it must start with the name of another function."""
    functions = study.reference.program.functions
    names = (f.name.partition("/")[0] for f in functions if not f.parents)
    orphans = [name for name in names if re.search(r"\.(cold|warm)", name)]
    if not orphans:
        return None
    message = f"parent function not found for ({'|'.join(map(re.escape, orphans))})"
    return Effect(f"{orphans[0]} has no parent", failure=refusal(message))


def fragment_without_file(study: BoltStudy) -> Effect | None:
    """A local fragment whose parent's name is not unique is matched by its FILE symbol."""
    symbols = list(study.reference.program.elf.symbols)
    before_any_file = takewhile(lambda symbol: symbol.type != STT_FILE, symbols)
    uses = Counter(symbol.name for symbol in symbols)
    for symbol in before_any_file:
        parent = re.fullmatch(r"(.*)\.(cold|warm)(\.\d+)?", symbol.name)
        if parent and symbol.binding == STB_LOCAL and uses[parent[1]] > 1:
            message = f"owning FILE symbol not found for symbol {re.escape(symbol.name)}"
            return Effect(f"no FILE symbol precedes {symbol.name}", failure=refusal(message))
    return None


def relaxed_reference_to_zero(study: BoltStudy) -> Effect | None:
    """For a symbol at 0, the address is read from the `add`, which the linker made an `adr`."""
    program = study.reference.program
    elf, code = program.elf, program.elf.section(".rela.text")
    if elf.machine is not Machine.AARCH64 or not code or not program.has_relocations:
        return None
    misread = [
        Pointer(place, word >> 10 & 0xFFF)
        for place, kind, symbol, _ in rows(elf, code, elf.symbols)
        if kind == _ADD_ABS_LO12_NC and symbol and symbol.address == 0
        if (word := int.from_bytes(elf.read(place, 4), "little")) & _ADR_MASK == _ADR
    ]
    first = next((each for each in misread if program.functions.containing(each.target)), None)
    return first and Effect(
        f"the `adr` at {first.place:#x} is taken to point at {first.target:#x}",
        BoltAlteration(
            relocations=lambda right: replace(right, in_code=[*right.in_code, *misread])
        ),
    )


def branch_to_unmarked_code(study: BoltStudy) -> Effect | None:
    """Code that has lost its `$x` passes for data. Handling a branch to it may crash."""
    analysis = _analysis(study)
    program = analysis.program
    for function in program.functions if program.elf.machine is Machine.AARCH64 else ():
        start = range(function.address, function.address + 1)
        if program.is_island(start.start) and any(
            analysis.program.referrers(start, besides=function)
        ):
            trigger = f"the code at {function.address:#x} is branched to, but marked as data"
            return Effect(trigger, failure=crash(signal.SIGSEGV))
    return None


def shared_action_table(study: BoltStudy) -> Effect | None:
    """A call-site table is read to its stated end, even where another table starts before it."""
    program, analysis = study.reference.program, _analysis(study)
    owners = sorted((f for f in program.functions if f.exception_table), key=_exception_table)
    for function, later in pairwise(owners):
        section = program.section_at(function.exception_table)
        if not section or later.exception_table == function.exception_table:
            continue
        table = call_site_table(program.elf, section, function.exception_table, function.address)
        if section.address + table.end > later.exception_table and analysis.is_readable(function):
            trigger = f"the call sites of {function.name} run over those of {later.name}"
            return Effect(
                trigger, failure=lambda it: it.kind in (FailureKind.CRASH, FailureKind.HANG)
            )
    return None
