"""The reference for perf2bolt: fdata or the counts of YAML, and the statistics line."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from profaudit.compare.bolt_profile import entry_locations, rests_on_control_flow, shape_tables
from profaudit.compare.comparison import Comparison
from profaudit.compare.table import Entry, Table
from profaudit.convert import without_deleted_marks
from profaudit.converters.case import Case
from profaudit.converters.merging import total
from profaudit.converters.output import BOLT_PROFILES, Output, Value, read_output
from profaudit.converters.reference import (
    Alteration,
    Events,
    PlainForm,
    Reference,
    Requirement,
    Run,
    require_same_files,
    through,
)
from profaudit.converters.sizes import size_between, size_of
from profaudit.converters.witness import code_source, code_witness, largest_difference
from profaudit.results.check import Cause, Size, Stage, Witness
from profaudit.text import counted
from profaudit.tools import Tool, ToolKind
from profref.addrspace import Placer
from profref.bolt import offsets, owners, pipeline
from profref.bolt.program.relocations import Relocations
from profref.bolt.statistics import parse_statistics, statistics_line
from profref.cli.perf2bolt_flags import FLAGS, parse_options
from profref.diagnostics import Diagnostics, Notice, Staged
from profref.dialect import Dialect
from profref.fast import bolt as fast
from profref.formats.detect import FileKind, detect
from profref.formats.preaggregated import write_preaggregated
from profref.formats.trace import Trace
from profref.image.bat import Bat
from profref.image.elf import Elf
from profref.merge import merge_aggregates
from profref.model.fdata import Aggregate, BlockProfile, Fdata, Statistics
from profref.versions import DEFAULT, Trait, has

_OURS_ONLY = ("custom_offset", "kallsyms", "salvage")


@dataclass(frozen=True, slots=True)
class BoltAlteration(Alteration):
    """Each function makes a new value from the one that the rules give."""

    relocations: Callable[[Relocations], Relocations] | None = None
    bat: Callable[[Bat], Bat] | None = None
    is_ours: Callable[[str], bool] | None = None
    """Stands in for the rule for pre-aggregated build ids."""
    aggregate: Callable[[Aggregate], Aggregate] | None = None
    conversion: Callable[[pipeline.Conversion, Aggregate], pipeline.Conversion] | None = None
    blocks: Callable[[BlockProfile], BlockProfile] | None = None
    """Changes the counts of a YAML profile, and not the fdata."""


class Perf2boltReference(Reference):
    """`program`, `aggregate` and `conversion` each follow from those before."""

    kind = ToolKind.PERF2BOLT
    known_flags = FLAGS
    file_flags = ("perfdata", "o")
    plain_forms = {  # noqa: RUF012
        FileKind.PERF_DATA: PlainForm("perfdata", "plain.data"),
        FileKind.PREAGGREGATED: PlainForm("preagg", "plain.preagg", needs_binary=True),
    }
    reads_text = False
    uses_source = False
    has_fixed_order = False
    flag_for_no_branches = "-nl"
    undoes_kaslr = False

    def __init__(self, case: Case, llvm_version: int, dialect: Dialect) -> None:
        super().__init__(case, llvm_version, dialect)
        options = parse_options(case.flags, dialect)
        require_same_files("--binary", [options.binary], [case.binary])
        require_same_files("--trace", options.perfdata, case.traces)
        preaggregated = options.preaggregated or detect(case.trace) is FileKind.PREAGGREGATED
        self.case = replace(case, salvage=case.salvage or options.salvage)
        self.options = replace(
            options,
            llvm_version=llvm_version,
            preaggregated=preaggregated,
            salvage=self.case.salvage,
        )

    @cached_property
    def program(self) -> pipeline.Program:
        ours = _ours(self.alterations)
        changes = [each.relocations for each in ours]
        rest = self.options, self._accounts["binary"], lambda found: through(found, changes)
        program = fast.open_program(self.case.binary, *rest)
        program.bat = program.bat and through(program.bat, (each.bat for each in ours))
        return program

    @cached_property
    def aggregate(self) -> Aggregate:
        return through(self._counted, (each.aggregate for each in _ours(self.alterations)))

    @cached_property
    def conversion(self) -> pipeline.Conversion:
        aggregate = self.aggregate
        if self.case.merged:
            parts = self._of_each("attribute", lambda part: part.conversion.fdata)
            unverified = {k: v for p in self.parts for k, v in p.conversion.unverified.items()}
            return pipeline.Conversion(total(parts), None, unverified)
        inputs = aggregate, self.program, self.options, self.diagnostics.account
        conversion = self._run("attribute", lambda: fast.attribute(*inputs))
        for each in _ours(self.alterations):
            conversion = each.conversion(conversion, aggregate) if each.conversion else conversion
        return conversion

    @cached_property
    def _counted(self) -> Aggregate:
        if self.case.others:
            parts = self._of_each("count", lambda part: part._counted)
            return merge_aggregates(each.profile for each in parts)
        return self._run("count", self._count)

    def _count(self) -> Staged[Aggregate]:
        for each in _ours(self.alterations):
            if each.is_ours:
                return pipeline.read_input(
                    self.case.trace, self.program, self.options, each.is_ours
                )
        if self.recording.events:
            return fast.count(self.recording, self.program, self.options)
        return fast.read_input(self.case.trace, self.program, self.options)

    def _share(self, original: Self, alterations: Sequence[Alteration]) -> None:
        if not any(each.relocations or each.bat for each in _ours(alterations)):
            self.program, self._accounts["binary"] = original.program, original._accounts["binary"]
        rereads = any(each.is_ours for each in _ours(alterations))
        if not rereads and not any(each.alters_trace for each in alterations):
            self._counted, self._accounts["count"] = original._counted, original._accounts["count"]

    def _share_across_rules(self, original: Self) -> None:
        """Versions count samples alike, but for those of a BOLTed binary."""
        if self.dialect == original.dialect:
            self._share(original, ())
        elif not (self.options.preaggregated or original.program.bat):
            self._counted, self._accounts["count"] = original._counted, original._accounts["count"]

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (
            Stage.FINAL,
            *([Stage.YAML] if self.options.save_profile else []),
            *(
                [Stage.STATISTICS]
                if self.dialect.prints_statistics and not self.case.merged
                else []
            ),
        )

    def why_not_judged(self, stage: Stage) -> str:
        old = not has(self.llvm_version, Trait.FDATA_MODELLED)
        return f"the reference does not model LLVM {self.llvm_version}" if old else ""

    def compute(self, stage: Stage) -> Value:
        if stage is Stage.STATISTICS:
            assert self.conversion.statistics
            return self.conversion.statistics
        if stage is Stage.YAML:
            return self._blocks()
        return self.conversion.fdata

    def _blocks(self, *, depth_first: bool = False) -> BlockProfile:
        if self.case.merged:
            return total(self._of_each("blocks", lambda p: p._blocks(depth_first=depth_first)))
        blocks = pipeline.block_profile(self.aggregate, self.program, self.options, depth_first)
        return through(blocks, (each.blocks for each in _ours(self.alterations)))

    def output(self, stage: Stage, like: Output | None = None) -> Output:
        if like and isinstance(like.value, BlockProfile):
            return Output(self._blocks(depth_first=like.value.depth_first))
        return Output(self.compute(stage))

    def tables(self, stage: Stage, output: Output) -> tuple[Table, Table]:
        expected = self.output(stage, output)
        if isinstance(expected.value, Statistics) and isinstance(output.value, Statistics):
            expected = Output(self._but_for_unverified(expected.value, output.value))
        if isinstance(output.value, Fdata) and self._events_may_differ(output.value):
            output = replace(
                output, value=replace(output.value, events=self.conversion.fdata.events)
            )
        if isinstance(expected.value, BlockProfile) and isinstance(output.value, BlockProfile):
            self._note_unverified_hashes(expected.value, output.value)
            ours, theirs = shape_tables(expected.value, output.value)
            return expected.table() | ours, output.table() | theirs
        return expected.table(), output.table()

    def _note_unverified_hashes(self, ours: BlockProfile, theirs: BlockProfile) -> None:
        is_comparable = ours.hash_function == theirs.hash_function
        shapes = [shape for shape in ours.shapes.values() if shape.block_count]
        unknown = sum(not (shape.hash and is_comparable) for shape in shapes)
        if unknown:
            text = (
                f"the hashes of {unknown} of {counted(len(shapes), 'function')} were not verified; "
                "llvm-bolt drops the counts of a function whose hash is wrong"
            )
        elif not all(block.hash for shape in shapes for block in shape.blocks.values()):
            text = "the hashes of blocks were not verified; only --infer-stale-profile uses them"
        else:
            return
        self._accounts["hashes"] = Diagnostics(warnings=[Notice("hashes-not-verified", text)])

    def _events_may_differ(self, fdata: Fdata) -> bool:
        """Text need not say what was sampled. perf.data does, so perf2bolt's header names it.
        merge-fdata then leaves the names out."""
        return (self.case.merged and not fdata.events) or any(
            not part.aggregate.events and detect(part.case.trace) is FileKind.PERF_SCRIPT
            for part in self.parts
        )

    def _but_for_unverified(self, ours: Statistics, theirs: Statistics) -> Statistics:
        """BOLT may or may not be able to rewrite a function whose control flow is beyond us."""
        moved = theirs.profiled - ours.profiled
        if abs(moved) > len(self.conversion.unverified):
            return ours
        return ours._replace(profiled=theirs.profiled, unoptimizable=ours.unoptimizable - moved)

    def why_unverified(self, entry: Entry) -> str:
        reason = self.conversion.unverified.get(entry.function, "")
        return reason if reason and rests_on_control_flow(entry) else ""

    def witness(self, comparison: Comparison) -> Witness | None:
        entry, functions = largest_difference(comparison), self.program.functions
        if entry is None:
            return None
        addresses = self._addresses_of(entry)
        if not addresses:
            return Witness(entry.function)
        function = functions.containing(addresses[0])
        inside = range(function.address, function.end) if function else ()
        return code_witness(self, entry, addresses, inside)

    def function_at(self, address: int) -> str:
        function = self.program.functions.reaching(address)
        return function.name if function else ""

    @property
    def elf(self) -> Elf:
        return self.program.elf

    def branch_counts(self) -> Counter[tuple[int, int]]:
        counts: Counter[tuple[int, int]] = Counter()
        for run, taken in self.aggregate.runs.items():
            if isinstance(run.source, int):
                counts[run.source, run.start] += taken.times
        return counts

    @property
    def is_empty(self) -> bool:
        return not self.conversion.fdata.total

    @property
    def density(self) -> float | None:
        return self.conversion.density

    @property
    def is_exhaustive(self) -> bool:
        options = self.options
        is_whole = options.max_samples is None and not options.skip_funcs
        return is_whole and not options.impute_trace_fall_through

    @cached_property
    def miscounts(self) -> dict[str, Size]:
        weight, tallies = self.conversion.fdata.total, self.diagnostics.account.tallies
        names = ("lost-after-self-calls", "invented-self-calls")
        found = {n: size_of(tallies[n], weight) for n in names if tallies[n]}
        if tallies["other-build-ids"] and not (self.dialect.heeds_build_ids or self.options.exact):
            elf = self.program.elf
            right = self.altered(
                BoltAlteration(is_ours=lambda it: not it or owners.is_own_id(it, elf))
            )
            size = size_between(*right.tables(Stage.FINAL, self.output(Stage.FINAL)))
            # It only adds counts, so no function is without its profile.
            found |= (
                {"foreign-addresses": replace(size, lost_hot_functions=())}
                if size.moved_percent
                else {}
            )
        return found

    def source_of(self, entry: Entry) -> str:
        addresses = self._addresses_of(entry)
        return code_source(self, addresses[0]) if addresses else ""

    def _addresses_of(self, entry: Entry) -> list[int]:
        """After BOLT, the profile's offsets are the original binary's, which we do not have."""
        functions = () if self.program.bat else self.program.functions
        starts = {each.name: each.address for each in functions}
        return [starts[name] + at for name, at in entry_locations(entry) if name in starts]

    @property
    def uses_branches(self) -> bool:
        return not self.options.basic

    def placer(self, trace: Trace, diagnostics: Diagnostics) -> Placer:
        return offsets.placer_for(trace, self.program, self.options, diagnostics)

    def as_identified(self, events: Events) -> Events:
        if not self.options.ignore_build_id:
            return events
        return (offsets.without_other_build_id(event, self.program) for event in events)

    def needs_mmap_record(self) -> bool:
        return not self.program.is_kernel

    def flag_for_bias(self, bias: int) -> str:
        return f"--custom_offset={-bias} to profref-perf2bolt"

    @classmethod
    def requirement(cls, elf: Elf) -> Requirement | None:
        if len(elf.symbol_table):
            return None
        text, remedy = "the binary is stripped of its symbols", "give the unstripped binary"
        return Requirement(
            "--allow-stripped", Cause("stripped-binary", text, remedy), is_fault=True
        )

    def tool_arguments(self, tool: Tool, stage: Stage, trace: Path, out: Path) -> list[str]:
        flags = self.flags_without(
            "perfdata", "o", "w", "pa", "ps", *(() if tool.is_reference else _OURS_ONLY)
        )
        return [
            str(self.case.binary),
            *(["--pa"] if self.options.preaggregated else []),
            *(["--ps"] if trace.exists() and detect(trace) is FileKind.PERF_TEXT else []),
            *("-p", str(trace), "-o", str(out)),
            *(word for file in self.other_files(out).values() for word in ("-w", str(file))),
            *(flag for flag in flags if Path(flag) != self.options.binary),
            *(["--salvage"] if self.case.salvage and tool.is_reference else []),
        ]

    def arguments_for_more(self, tool: Tool, traces: Sequence[Path]) -> list[str] | None:
        takes_several = tool.is_reference or has(tool.major or DEFAULT, Trait.SEVERAL_RECORDINGS)
        if takes_several and len({part.options.preaggregated for part in self.parts}) == 1:
            return [word for trace in traces for word in ("-p", str(trace))]
        return None

    def other_files(self, out: Path) -> dict[Stage, Path]:
        return {Stage.YAML: Path(f"{out}.yaml")} if self.options.save_profile else {}

    def runs_in_log(self, log: str) -> dict[Stage, Run]:
        if Stage.STATISTICS not in self.stages:
            return {}
        statistics = parse_statistics(log)
        if statistics is None:
            return {Stage.STATISTICS: Run(skipped="the tool printed none")}
        line = statistics_line(statistics)
        notices = () if line in log else (Notice("wrong-percentage", f"expected {line}"),)
        return {Stage.STATISTICS: Run(Output(statistics, notices=notices))}

    def read_output(self, stage: Stage, path: Path) -> Output:
        if stage is not Stage.YAML:
            return read_output(path, BOLT_PROFILES, "fdata or YAML")
        output = read_output(path, frozenset({FileKind.YAML}), "YAML")
        self.output(stage, output)  # YAML that is beyond us must not cost the fdata its verdict.
        return output

    def write_plain_input(self, folder: Path) -> Path:
        plain = folder / "plain.data"
        from profref.formats.perfdata import write_perfdata

        with plain.open("wb") as out:
            if self.options.preaggregated:
                needs_id = self.dialect.heeds_build_ids
                write_preaggregated(self.aggregate, out, owners.library_id(self.elf) * needs_id)
            else:
                write_perfdata(without_deleted_marks(self.open_trace()), out)
        return plain


CONVERTER = Perf2boltReference


def _ours(alterations: Sequence[Alteration]) -> list[BoltAlteration]:
    return [each for each in alterations if isinstance(each, BoltAlteration)]
