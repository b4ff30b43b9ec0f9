"""The reference for llvm-profgen: counters, the raw profile, and the final one."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

from profaudit.check.case import Case
from profaudit.check.doubt import Examination
from profaudit.check.hash_order import Choice, best_choice
from profaudit.check.output import SAMPLE_PROFILES, Output, Value, read_output
from profaudit.check.reference import Outcome, Reference, require_same_file
from profaudit.check.result import Stage, Unverified, Witness
from profaudit.compare.comparison import Comparison, equality
from profaudit.compare.sample_profile import profile_size, unhasher
from profaudit.compare.table import Entry, Table
from profaudit.report.wording import counted
from profaudit.tools import Tool, ToolKind
from profref.cli.profgen_flags import FLAGS, RAW_PROFILE_FLAGS, parse_options
from profref.diagnostics import Diagnostics, Notice, UsageError
from profref.dialect import Dialect
from profref.formats.counters_text import read_counters
from profref.formats.detect import FileKind, detect
from profref.formats.profile import ProfileFormat, as_kept, read_profile
from profref.image.binary import Image
from profref.image.functions import Function
from profref.image.names import source_function
from profref.model.counters import EXTERNAL, CounterProfile
from profref.model.profile import Profile
from profref.profgen import pipeline
from profref.profgen.options import Options, OutputFormat

OLDEST_COUNTERS = 14
OLDEST_RAW = 15
OLDEST_FINAL = 19
"""The oldest LLVM whose every stage up to that one the dialects describe."""

_INPUT_FLAGS = ("perfscript", "perfdata", "unsymbolized-profile", "llvm-sample-profile")
_COUNTER_FLAGS = ("skip-symbolization", "use-offset", "use-first-loadable-segment-as-base")
_FORMAT_FLAGS = ("format", "use-md5", "populate-profile-symbol-list")


class ProfgenReference(Reference):
    """`image`, `counters`, `raw` and `final` each follow from those before. Assign one before it
    is first read, or use `altered`, and the later ones follow from that instead."""

    kind = ToolKind.PROFGEN
    known_flags = FLAGS

    def __init__(self, case: Case, llvm_version: int, dialect: Dialect) -> None:
        super().__init__(case, llvm_version, dialect)
        self.options = parse_options(case.flags, dialect)
        self._undecodable: dict[str, int | None] = {}
        _require_a_conversion(self.options, case)
        if self.options.salvage:
            self.case = replace(case, salvage=True)

    @cached_property
    def image(self) -> Image:
        return pipeline.open_image(self.case.binary, self.options, self.diagnostics)

    @cached_property
    def counters(self) -> CounterProfile | None:
        """None if the input is a profile to post-process."""
        image, options, diagnostics = self.image, self.options, self.diagnostics
        if options.llvm_sample_profile:
            return None
        if self._input_flag(self.case.trace) == "unsymbolized-profile":
            return read_counters(self.case.trace, pipeline.offset_base(image, options))
        return pipeline.count(self.open_trace(diagnostics), image, options, diagnostics)

    @cached_property
    def raw(self) -> Profile:
        if self.counters is None:
            return read_profile(self.case.trace, self.diagnostics)
        return pipeline.symbolize(self.counters, self.image, self.options, self.diagnostics)

    @cached_property
    def final(self) -> Profile:
        return pipeline.finish(self.raw, self.counters, self.image, self.options, self.diagnostics)

    @cached_property
    def _raw_as_written(self) -> Profile:
        options = self._options_for(Stage.RAW)
        return pipeline.finish(self.raw, self.counters, self.image, options, Diagnostics())

    def altered(
        self, *, counters: CounterProfile | None = None, raw: Profile | None = None
    ) -> Self:
        """A copy that has this value at that stage, and computes the later stages anew."""
        other = self._copy_without("raw", "final", "_raw_as_written")
        if counters is not None:
            other.counters = counters
        if raw is not None:
            other.raw = raw
        return other

    @property
    def product(self) -> Stage:
        return Stage.COUNTERS if self.options.skip_symbolization else Stage.FINAL

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Where no post-processing is asked for, the final profile is the raw one."""
        if self.product is Stage.COUNTERS:
            return (Stage.COUNTERS,)
        from_samples = self._input_flag(self.case.trace) in ("perfscript", "perfdata")
        return (
            *([Stage.COUNTERS] if from_samples else []),
            *([Stage.RAW] if self._is_post_processed else []),
            Stage.FINAL,
        )

    @property
    def _is_post_processed(self) -> bool:
        options = self.options
        if not self.raw.context_sensitive:
            return options.trim_cold_profile
        merges = options.merge_cold_context is not False
        return options.trim_cold_profile or options.preinliner or options.nest_contexts or merges

    def why_not_judged(self, stage: Stage) -> str:
        version = self.llvm_version
        if version < OLDEST_COUNTERS:
            return f"the reference does not model LLVM {version}"
        if version < OLDEST_RAW:
            if stage is not Stage.COUNTERS:
                return f"the reference does not model how LLVM {version} symbolizes"
            return self._why_old_counters_differ()
        if version < OLDEST_FINAL and stage is Stage.FINAL and self._is_post_processed:
            return f"the reference does not model LLVM {version}'s post-processing"
        return ""

    def can_judge(self, stage: Stage, comparison: Comparison) -> bool:
        """Nor is it any version's policy to count under a name that clang never looks up."""
        misnamed = (
            each.actual_weight and source_function(each.function) != each.function
            for each in comparison.functions
            if not each.expected_weight
        )
        is_lines = stage is not Stage.COUNTERS and not self.image.probes
        return super().can_judge(stage, comparison) or (is_lines and any(misnamed))

    def _why_old_counters_differ(self) -> str:
        assert self.counters
        if self.counters.context_sensitive and self.image.probes:
            return f"LLVM {self.llvm_version} names the contexts of probes in another way"
        contexts = self.counters.contexts.values()
        if any(source == EXTERNAL for each in contexts for source, _ in each.branches):
            return f"LLVM {self.llvm_version} has other rules for branches that leave the binary"
        return ""

    def compute(self, stage: Stage) -> Value:
        if stage is Stage.COUNTERS:
            assert self.counters
            return self.counters
        return self._raw_as_written if stage is Stage.RAW else self.final

    def output(self, stage: Stage, like: Output | None = None) -> Output:
        value = self.compute(stage)
        if not isinstance(value, Profile):
            return Output(value)
        kind = like.format if like else ProfileFormat.TEXT
        if stage is Stage.FINAL and value.symbols and self.options.format is OutputFormat.EXTBINARY:
            kind = ProfileFormat.EXTENSIBLE  # A file of another format lacks what was asked for.
        md5 = self.options.use_md5 and stage is Stage.FINAL
        if kind not in (ProfileFormat.TEXT, ProfileFormat.EXTENSIBLE) and (
            value.context_sensitive or value.probe_based
        ):
            return Output(value, kind)  # No file of that format can be right.
        return Output(as_kept(value, kind, md5=md5), kind)

    def _examine(self, stage: Stage, output: Output) -> Examination:
        """Equal profiles need no tables, which take far more time and memory than they do."""
        found = output.value
        if isinstance(found, Profile) and not self._with_faults(output).notices:
            with suppress(RecursionError):
                if self.output(stage, output).value == found:
                    return Examination(equality(*profile_size(found)))
        return super()._examine(stage, output)

    def _with_faults(self, output: Output) -> Output:
        if output.short_summary and not self.options.generate_merged_base_profiles:
            return replace(output, notices=(Notice("wrong-summary", ""),))
        return output

    def tables(self, stage: Stage, output: Output) -> tuple[Table, Table]:
        expected, value = self.output(stage, output), self.compute(stage)
        output = self._with_faults(output)
        hashed = expected.has_hashed_names or output.has_hashed_names
        rename = unhasher(value) if hashed and isinstance(value, Profile) else str
        return expected.table(rename, self.function_at), output.table(rename, self.function_at)

    def doubt(self, entry: Entry) -> str:
        """LLVM may know an instruction that our decoder does not."""
        if entry.function not in self._undecodable:
            function = self.image.functions.named(entry.function) if entry.function else None
            self._undecodable[entry.function] = _first_undecodable(function, self.image)
        address = self._undecodable[entry.function]
        return "" if address is None else f"the bytes at {address:#x} do not decode"

    def function_at(self, address: int) -> str:
        part = self.image.functions.range_at(address)
        return part.function.name if part else ""

    def settled(self, outcome: Outcome) -> "ProfgenReference":
        counters = self.counters
        if not counters or not (ties := sorted(counters.inlined & counters.called)):
            return self
        outputs = {
            stage: run.output
            for stage, run in outcome.runs.items()
            if run.output and stage is not Stage.COUNTERS and not self.why_not_judged(stage)
        }

        @lru_cache(maxsize=1)
        def choosing(unmarked: Choice) -> "ProfgenReference":
            if not unmarked:
                return self
            other = self.altered(counters=replace(counters, inlined=counters.inlined - unmarked))
            text = (
                "a context that ran both inlined and out of line is marked by LLVM's hash order; "
                f"the reference follows the tool in {counted(len(unmarked), 'such context')}"
            )
            other.diagnostics.warnings.append(Notice("hash-order", text))
            return other

        def distance(choice: Choice) -> int:
            return sum(choosing(choice).compare(*each).differing for each in outputs.items())

        values = (outputs[stage].value for stage in Stage if stage in outputs)
        return choosing(best_choice(ties, (v for v in values if isinstance(v, Profile)), distance))

    def unverified(self, output: Output | None) -> tuple[tuple[Unverified, ...], float]:
        """Code whose `.dwo` file is missing has no lines, for the tool or for the reference."""
        is_missing = any(notice.code == "missing-dwo" for notice in self.diagnostics.warnings)
        if not is_missing or not self.counters or self.product is Stage.COUNTERS:
            return super().unverified(output)
        weights: Counter[tuple[str, str | None]] = Counter()
        for each in self.counters.contexts.values():
            for (first, _), count in each.ranges.items():
                weights[self._symbol_at(first), self._missing_file_at(first)] += count
        found = tuple(
            Unverified(function, f"its debug info is in {file}, which is missing", weight)
            for (function, file), weight in weights.most_common()
            if file
        )
        others, percent = super().unverified(output)
        percent += 100 * sum(each.weight for each in found) / (weights.total() or 1)
        return (*found, *others), min(percent, 100.0)

    def _missing_file_at(self, address: int) -> str | None:
        has_probes = self.image.probes and self.image.functions.range_at(address)
        return None if has_probes else self.image.missing_dwo_at(address)

    def _symbol_at(self, address: int) -> str:
        around = (s for s in self.image.symbols.functions if 0 <= address - s.address < s.size)
        return self.function_at(address) or next((symbol.name for symbol in around), "")

    def witness(self, comparison: Comparison) -> Witness | None:
        from profaudit.check.witness import profgen_witness

        return profgen_witness(self, comparison)

    def tool_arguments(self, tool: Tool, stage: Stage, trace: Path, out: Path) -> list[str]:
        return [
            f"--binary={self.case.binary}",
            f"--{self._input_flag(trace)}={trace}",
            f"--output={out}",
            *self._flags_for(stage),
            *(["--salvage"] if self.case.salvage and tool.is_reference else []),
        ]

    def read_output(self, stage: Stage, path: Path) -> Output:
        if stage is not Stage.COUNTERS:
            return read_output(path, SAMPLE_PROFILES, "a sample profile")
        base = pipeline.offset_base(self.image, self._options_for(stage))
        return read_output(path, frozenset({FileKind.COUNTERS}), "an unsymbolized profile", base)

    def write_plain_input(self, folder: Path) -> Path:
        from profaudit.convert import without_deleted_marks
        from profref.formats.perfscript import write_perfscript

        plain = folder / "plain.perfscript"
        with plain.open("wb") as out:
            write_perfscript(without_deleted_marks(self.open_trace(Diagnostics())), out)
        return plain

    def _input_flag(self, trace: Path) -> str:
        if self.options.llvm_sample_profile:
            return "llvm-sample-profile"
        flags = {FileKind.PERF_DATA: "perfdata", FileKind.COUNTERS: "unsymbolized-profile"}
        return flags.get(detect(trace), "perfscript")

    def _flags_for(self, stage: Stage) -> list[str]:
        """The user's flags as they are, or changed to stop the tool at an earlier stage."""
        ours = ("binary", "output", "salvage", *_INPUT_FLAGS)
        if stage is self.product:
            return self.flags_without(*ours)
        if stage is Stage.COUNTERS:
            kept = self.flags_without(*ours, *_COUNTER_FLAGS, *_FORMAT_FLAGS)
            return [*kept, "--skip-symbolization", "--format=text"]
        kept = self.flags_without(*ours, *RAW_PROFILE_FLAGS, *_FORMAT_FLAGS)
        return [*kept, *(f"--{k}={v}" for k, v in RAW_PROFILE_FLAGS.items()), "--format=text"]

    def _options_for(self, stage: Stage) -> Options:
        return parse_options(self._flags_for(stage), self.dialect)


def _require_a_conversion(options: Options, case: Case) -> None:
    """FLAGS may be a whole command line, if it names the same files."""
    require_same_file("--binary", options.binary, case.binary)
    for name in _INPUT_FLAGS:
        require_same_file("--trace", getattr(options, name.replace("-", "_")), case.trace)
    if options.help or options.version or options.show_disassembly_only:
        raise UsageError("with these FLAGS the tool writes no profile", remedy="leave them out")
    if options.skip_symbolization and options.llvm_sample_profile:
        raise UsageError("a sample profile has no counters", remedy="drop --skip-symbolization")
    if any(flag.lstrip("-").startswith("llvm-version") for flag in case.flags):
        raise UsageError(
            "--llvm-version is not among the tool's FLAGS", remedy="put it before `--`"
        )


def _first_undecodable(function: Function | None, image: Image) -> int | None:
    for start, end in function.ranges if function else ():
        for address in start, *(each.end for each in image.code.between(start, end - 1)):
            if address < end and not image.code.at(address) and image.code.undecodable(address):
                return address
    return None
