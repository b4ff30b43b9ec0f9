"""The reference for perf2bolt: fdata or the counts of YAML, and the statistics line."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from profaudit.check.case import Case
from profaudit.check.output import BOLT_PROFILES, Output, Value, read_output
from profaudit.check.reference import Reference, Run, require_same_file
from profaudit.check.result import Stage, Witness
from profaudit.compare.bolt_profile import rests_on_control_flow
from profaudit.compare.comparison import Comparison
from profaudit.compare.table import Entry, Table
from profaudit.tools import Tool, ToolKind
from profref.bolt import pipeline
from profref.bolt.statistics import parse_statistics, statistics_line
from profref.cli.perf2bolt_flags import FLAGS, parse_options
from profref.diagnostics import Diagnostics, Notice
from profref.dialect import Dialect
from profref.formats.detect import FileKind, detect
from profref.model.fdata import Aggregate, BlockProfile, Fdata, Statistics

OLDEST = 15

_OURS_ONLY = ("custom_offset", "kallsyms", "salvage")


class Perf2boltReference(Reference):
    """`program`, `aggregate` and `conversion` each follow from those before. Assign one before it
    is first read, or use `altered`, and the later ones follow from that instead."""

    kind = ToolKind.PERF2BOLT
    known_flags = FLAGS
    block_changes: Sequence[Callable[[BlockProfile], BlockProfile]] = ()
    """In a prediction, what known bugs do to the YAML."""

    def __init__(self, case: Case, llvm_version: int, dialect: Dialect) -> None:
        super().__init__(case, llvm_version, dialect)
        options = parse_options(case.flags, dialect)
        require_same_file("--binary", options.binary, case.binary)
        require_same_file("--trace", options.perfdata, case.trace)
        preaggregated = options.preaggregated or detect(case.trace) is FileKind.PREAGGREGATED
        self.case = replace(case, salvage=case.salvage or options.salvage)
        self.options = replace(options, preaggregated=preaggregated, salvage=self.case.salvage)

    @cached_property
    def program(self) -> pipeline.Program:
        return pipeline.open_program(self.case.binary, self.options, self.diagnostics)

    @cached_property
    def aggregate(self) -> Aggregate:
        rest = self.program, self.options, self.diagnostics
        if self.events is None:
            return pipeline.read_input(self.case.trace, *rest)
        return pipeline.count(self.open_trace(self.diagnostics), *rest)

    @cached_property
    def conversion(self) -> pipeline.Conversion:
        return pipeline.attribute(self.aggregate, self.program, self.options, self.diagnostics)

    def altered(
        self, *, aggregate: Aggregate | None = None, conversion: pipeline.Conversion | None = None
    ) -> Self:
        """A copy that has this value at that stage, and computes the later stages anew."""
        other = self._copy_without("conversion")
        if aggregate is not None:
            other.aggregate = aggregate
        if conversion is not None:
            other.conversion = conversion
        return other

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (
            Stage.FINAL,
            *([Stage.YAML] if self.options.save_profile else []),
            *([Stage.STATISTICS] if self.dialect.prints_statistics else []),
        )

    def why_not_judged(self, stage: Stage) -> str:
        old = self.llvm_version < OLDEST
        return f"the reference does not model LLVM {self.llvm_version}" if old else ""

    def compute(self, stage: Stage) -> Value:
        if stage is Stage.STATISTICS:
            assert self.conversion.statistics
            return self.conversion.statistics
        if stage is Stage.YAML:
            return self._blocks()
        return self.conversion.fdata

    def _blocks(self, *, depth_first: bool = False) -> BlockProfile:
        blocks = pipeline.block_profile(self.aggregate, self.program, self.options, depth_first)
        for change in self.block_changes:
            blocks = change(blocks)
        return blocks

    def output(self, stage: Stage, like: Output | None = None) -> Output:
        if like and isinstance(like.value, BlockProfile):
            return Output(self._blocks(depth_first=like.value.depth_first))
        return Output(self.compute(stage))

    def tables(self, stage: Stage, output: Output) -> tuple[Table, Table]:
        expected = self.output(stage, output)
        if isinstance(expected.value, Statistics) and isinstance(output.value, Statistics):
            expected = Output(self._within_doubt(expected.value, output.value))
        if isinstance(output.value, Fdata) and self._events_are_unnamed:
            output = replace(output, value=replace(output.value, events=frozenset()))
        return expected.table(), output.table()

    @property
    def _events_are_unnamed(self) -> bool:
        """Text need not say what was sampled. perf.data does, so perf2bolt's header names it."""
        return not self.aggregate.events and detect(self.case.trace) is FileKind.PERF_SCRIPT

    def _within_doubt(self, ours: Statistics, theirs: Statistics) -> Statistics:
        """BOLT may or may not be able to rewrite a function whose control flow is beyond us."""
        moved = theirs.profiled - ours.profiled
        if abs(moved) > len(self.conversion.unverified):
            return ours
        return ours._replace(profiled=theirs.profiled, unoptimizable=ours.unoptimizable - moved)

    def doubt(self, entry: Entry) -> str:
        reason = self.conversion.unverified.get(entry.function, "")
        return reason if reason and rests_on_control_flow(entry) else ""

    def witness(self, comparison: Comparison) -> Witness | None:
        from profaudit.check.witness import perf2bolt_witness

        return perf2bolt_witness(self, comparison)

    def tool_arguments(self, tool: Tool, stage: Stage, trace: Path, out: Path) -> list[str]:
        flags = self.flags_without(
            "perfdata", "o", "w", "pa", *(() if tool.is_reference else _OURS_ONLY)
        )
        return [
            str(self.case.binary),
            *(["--pa"] if self.options.preaggregated else []),
            *("-p", str(trace), "-o", str(out)),
            *(word for file in self.other_files(out).values() for word in ("-w", str(file))),
            *(flag for flag in flags if Path(flag) != self.options.binary),
            *(["--salvage"] if self.case.salvage and tool.is_reference else []),
        ]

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
        from profaudit.convert import without_deleted_marks
        from profref.formats.perfdata import write_perfdata
        from profref.formats.preaggregated import write_preaggregated

        plain = folder / "plain.data"
        with plain.open("wb") as out:
            if self.options.preaggregated:
                write_preaggregated(self.aggregate, out)
            else:
                trace = self.open_trace(Diagnostics(), need_branches=False)
                write_perfdata(without_deleted_marks(trace), out)
        return plain
