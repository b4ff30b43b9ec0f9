"""The reference for llvm-profgen: counters, the raw profile, and the final one."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Self

from profaudit.compare.comparison import Comparison, equality
from profaudit.compare.sample_profile import (
    function_weights,
    profile_size,
    unhasher,
    with_attributes_of_any_part,
)
from profaudit.compare.table import Entry, Table
from profaudit.convert import without_deleted_marks
from profaudit.converters.case import Case
from profaudit.converters.hash_order import Choice, best_choice
from profaudit.converters.merging import total
from profaudit.converters.output import SAMPLE_PROFILES, Output, Value, read_output
from profaudit.converters.profgen_miscounts import context_miscounts
from profaudit.converters.reference import (
    Alteration,
    Outcome,
    PlainForm,
    Reference,
    Requirement,
    require_same_files,
    through,
)
from profaudit.converters.sizes import size_between
from profaudit.converters.unverified import Verification
from profaudit.converters.witness import source_of, source_witness
from profaudit.results.check import Cause, Size, Stage, Unverified, Witness
from profaudit.text import counted
from profaudit.tools import Tool, ToolKind
from profref.addrspace import Placer
from profref.cli.profgen_flags import FLAGS, RAW_PROFILE_FLAGS, parse_options
from profref.diagnostics import Diagnostics, Notice, Staged, UsageError
from profref.dialect import Dialect, for_llvm
from profref.fast import profgen as fast
from profref.formats.counters_text import read_counters
from profref.formats.detect import FileKind, detect
from profref.formats.perfscript import write_perfscript
from profref.formats.profile import ProfileFormat, as_kept, read_profile
from profref.formats.trace import Trace
from profref.image.binary import Image, Reading
from profref.image.elf import Elf
from profref.image.functions import Function
from profref.image.names import source_function
from profref.model.counters import EXTERNAL, CounterProfile, Range
from profref.model.profile import Frame, Profile
from profref.profgen import pipeline
from profref.profgen.density import density_of
from profref.profgen.gaps import ProbeGaps
from profref.profgen.options import Options, OutputFormat
from profref.profgen.string_hash import CxxLibrary
from profref.versions import DEFAULT, Trait, features_of, has

COUNTER_FLAGS = ("--skip-symbolization", "--use-offset=0", "--compress-recursion=0")
"""With these, llvm-profgen writes ELF addresses under contexts that it has not shortened."""

_SHORTEN_CONTEXTS = (
    "compress-recursion",
    "csprof-max-context-depth",
    "csprof-max-unsymbolized-context-depth",
    "exact",  # It cuts a context where a frame is missing.
)
_INPUT_FLAGS = ("perfscript", "perfdata", "unsymbolized-profile", "llvm-sample-profile")
_COUNTER_FLAGS = ("skip-symbolization", "use-offset", "use-first-loadable-segment-as-base")
_FORMAT_FLAGS = ("format", "use-md5", "populate-profile-symbol-list")


@dataclass(frozen=True, slots=True)
class ProfgenAlteration(Alteration):
    """Each function makes a new value from the one that the rules give."""

    image: Callable[[Reading], Reading] | None = None
    symbolizer: Callable[[Reading], Reading] | None = None
    """Likewise, for the stages after the counters only."""
    counters: "Callable[[CounterProfile, ProfgenReference], CounterProfile] | None" = None
    raw: "Callable[[Profile, ProfgenReference], Profile] | None" = None
    """These two are also given the altered conversion, for its earlier stages."""
    finishing: Callable[[Options], Options] | None = None
    """The options of post-processing."""


class ProfgenReference(Reference):
    """`image`, `counters`, `raw` and `final` each follow from those before."""

    kind = ToolKind.PROFGEN
    known_flags = FLAGS
    file_flags = ("binary", "output", "perfscript", "perfdata", "unsymbolized-profile")
    readable_flags = ("--format=text",)
    plain_forms = dict.fromkeys(
        (FileKind.PERF_SCRIPT, FileKind.PERF_DATA), PlainForm("perfscript", "plain.perfscript")
    )

    def __init__(self, case: Case, llvm_version: int, dialect: Dialect) -> None:
        super().__init__(case, llvm_version, dialect)
        self.options = parse_options(case.flags, dialect)
        self._undecodable: dict[str, int | None] = {}
        self._preinlined: Counter[str] = Counter()
        _require_a_conversion(self.options, case)
        if self.options.salvage:
            self.case = replace(case, salvage=True)

    @cached_property
    def image(self) -> Image:
        return self._open(
            [each.image for each in _ours(self.alterations)], self._accounts["binary"]
        )

    @cached_property
    def counters(self) -> CounterProfile | None:
        """None if the input is a profile to post-process."""
        counters = self._counted
        for each in _ours(self.alterations):
            counters = each.counters(counters, self) if each.counters and counters else counters
        return counters

    @cached_property
    def raw(self) -> Profile:
        raw = self._symbolized
        for each in _ours(self.alterations):
            raw = each.raw(raw, self) if each.raw else raw
        return raw

    @cached_property
    def final(self) -> Profile:
        if self.case.merged:
            merged = total(self._of_each("finish", lambda part: part.final))
            self._preinlined = sum((part._preinlined for part in self.parts), Counter[str]())
            return merged
        options = through(self.options, (each.finishing for each in _ours(self.alterations)))
        inputs = self.raw, self.counters, self.symbolizer, options
        return self._run("finish", lambda: pipeline.finish(*inputs, self._note_preinlined))

    @cached_property
    def symbolizer(self) -> Image:
        """The image for the stages after the counters."""
        ours = _ours(self.alterations)
        if not any(each.symbolizer for each in ours):
            return self.image
        return self._open([e.image for e in ours] + [e.symbolizer for e in ours], Diagnostics())

    def _open(
        self, changes: list[Callable[[Reading], Reading] | None], diagnostics: Diagnostics
    ) -> Image:
        reading = through(pipeline.reading_for(self.options), changes)
        return pipeline.open_image(self.case.binary, self.options, diagnostics, reading)

    @cached_property
    def _counted(self) -> CounterProfile | None:
        image, options = self.image, self.options
        if options.llvm_sample_profile:
            return None
        if self.case.others:
            counted = self._of_each("count", lambda part: part._counted or CounterProfile())
            return total(counted)
        if self._input_flag(self.case.trace) == "unsymbolized-profile":
            return read_counters(self.case.trace, pipeline.offset_base(image, options))
        return self._run("count", lambda: fast.count(self.recording, image, options))

    @cached_property
    def _symbolized(self) -> Profile:
        return self._run("symbolize", self._symbolize)

    def _symbolize(self) -> Staged[Profile]:
        if self.counters is not None:
            return fast.symbolize(self.counters, self.symbolizer, self.options)
        diagnostics = Diagnostics()
        return Staged(read_profile(self.case.trace, diagnostics), diagnostics)

    @cached_property
    def _raw_as_written(self) -> Profile:
        if self.case.merged:
            return total(self._of_each("raw", lambda part: part._raw_as_written))
        options = self._options_for(Stage.RAW)
        return pipeline.finish(self.raw, self.counters, self.symbolizer, options).value

    def _share(self, original: Self, alterations: Sequence[Alteration]) -> None:
        ours = _ours(alterations)
        if any(each.image for each in ours):
            return
        self.image, self._accounts["binary"] = original.image, original._accounts["binary"]
        if any(each.alters_trace for each in alterations):
            return
        self._counted = original._counted
        self._accounts["count"] = original._accounts.get("count", Diagnostics())
        if any(each.counters or each.symbolizer for each in ours):
            return
        self.counters, self.symbolizer = original.counters, original.symbolizer
        self._symbolized = original._symbolized
        self._accounts["symbolize"] = original._accounts["symbolize"]

    def _share_across_rules(self, original: Self) -> None:
        """Up to the raw profile, versions differ only in how they read the binary. So does
        `--exact`, but for contexts: it cuts those of lines in counting, and of probes after."""
        ours, theirs, counters = self.options, original.options, original.counters
        reading = pipeline.reading_for(ours)
        is_flat = counters and not counters.context_sensitive
        if original.image.probes:
            is_alike = pipeline.trusts_symbols(ours) == pipeline.trusts_symbols(theirs)
        else:
            is_alike = original.image.names_alike(reading)
        if original.image.probes or ours.use_dwarf_correlation:
            is_alike &= reading.probe_marks is original.image.probe_marks
        if ours.debug_binary:
            is_alike &= reading.probes_from_debug_file == theirs.dialect.probes_from_debug_file
        cuts_alike = is_flat or ours.exact == theirs.exact
        if is_alike and cuts_alike and "symbolize" in original._accounts:
            self._share(original, ())
            return
        if is_alike:
            self.image, self._accounts["binary"] = original.image, original._accounts["binary"]
        if is_flat or (is_alike and original.image.probes):
            self._counted = original._counted
            self._accounts["count"] = original._accounts.get("count", Diagnostics())

    @property
    def product(self) -> Stage:
        return Stage.COUNTERS if self.options.skip_symbolization else Stage.FINAL

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Where no post-processing is asked for, the final profile is the raw one."""
        if self.product is Stage.COUNTERS:
            return (Stage.COUNTERS,)
        inputs = set(map(self._input_flag, self.case.traces))
        from_samples = inputs <= {"perfscript", "perfdata"}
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
        if not has(version, Trait.COUNTERS_MODELLED):
            return f"the reference does not model LLVM {version}"
        if not has(version, Trait.PROFILES_MODELLED):
            if stage is not Stage.COUNTERS:
                return f"the reference does not model how LLVM {version} symbolizes"
            return self._why_old_counters_differ()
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

    def _verify(self, stage: Stage, output: Output) -> Verification:
        """Equal profiles need no tables, which take far more time and memory than they do."""
        found = output.value
        if isinstance(found, Profile) and not self._with_faults(output).notices:
            with suppress(RecursionError):
                if self.output(stage, output).value == found:
                    return Verification(equality(*profile_size(found)))
        return super()._verify(stage, output)

    def _with_faults(self, output: Output) -> Output:
        if output.short_summary and not self.options.generate_merged_base_profiles:
            return replace(output, notices=(Notice("wrong-summary", ""),))
        return output

    def tables(self, stage: Stage, output: Output) -> tuple[Table, Table]:
        expected, value = self.output(stage, output), self.compute(stage)
        output = self._with_faults(output)
        hashed = expected.has_hashed_names or output.has_hashed_names
        rename = unhasher(value) if hashed and isinstance(value, Profile) else str
        right, found = (each.table(rename, self.function_at) for each in (expected, output))
        if self.case.merged:
            parts = (part.output(stage, output).table(rename) for part in self.parts)
            right = with_attributes_of_any_part(right, found, parts)
        return right, found

    def why_unverified(self, entry: Entry) -> str:
        """LLVM may know an instruction that our decoder does not."""
        if entry.function not in self._undecodable:
            function = self.image.functions.named(entry.function) if entry.function else None
            self._undecodable[entry.function] = _first_undecodable(function, self.image)
        address = self._undecodable[entry.function]
        return "" if address is None else f"the bytes at {address:#x} do not decode"

    def function_at(self, address: int) -> str:
        part = self.image.functions.range_at(address)
        return part.function.name if part else ""

    def in_hash_order_of(self, outcome: Outcome) -> "ProfgenReference":
        """A tool does not say which C++ library it was built with, so either is right."""
        usual, output = self._with_marks_of(outcome), outcome.runs[self.product].output
        if self.dialect.orders_contexts_by_md5 or self.product is Stage.COUNTERS or not output:
            return usual
        if not self.raw.context_sensitive or usual.compare(Stage.FINAL, output).agrees:
            return usual
        library = ProfgenAlteration(finishing=partial(replace, cxx_library=CxxLibrary.LLVM))
        other = self.altered(library)._with_marks_of(outcome)
        if not other.compare(Stage.FINAL, output).agrees:
            return usual
        text = "the contexts were visited in the order of libc++'s string hash, not libstdc++'s"
        other._accounts["cxx-library"] = Diagnostics(warnings=[Notice("hash-order", text)])
        return other

    def _with_marks_of(self, outcome: Outcome) -> "ProfgenReference":
        counters = self.counters
        if not counters or not (ties := sorted(counters.inlined & counters.called)):
            return self
        outputs = {
            stage: run.output
            for stage, run in outcome.runs.items()
            if run.output and stage is not Stage.COUNTERS and not self.why_not_judged(stage)
        }

        @lru_cache(maxsize=1)
        def choosing(unmarked: Choice) -> ProfgenReference:
            if not unmarked:
                return self

            def choose(counted: CounterProfile, _: ProfgenReference) -> CounterProfile:
                return replace(counted, inlined=counted.inlined - (unmarked & counted.called))

            other = self.altered(ProfgenAlteration(counters=choose))
            text = (
                "a context that ran both inlined and out of line is marked by LLVM's hash order; "
                f"the reference follows the tool in {counted(len(unmarked), 'such context')}"
            )
            other._accounts["hash-order"] = Diagnostics(warnings=[Notice("hash-order", text)])
            return other

        def distance(choice: Choice) -> int:
            return sum(choosing(choice).compare(*each).differing for each in outputs.items())

        values = (outputs[stage].value for stage in Stage if stage in outputs)
        return choosing(best_choice(ties, (v for v in values if isinstance(v, Profile)), distance))

    def unverified(self, output: Output | None) -> tuple[tuple[Unverified, ...], float]:
        """Code whose `.dwo` file is missing has no lines, for the tool or for the reference."""
        is_missing = self.diagnostics.first("missing-dwo")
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
        return source_witness(self, comparison, self.image, self._ranges_by_function)

    @cached_property
    def _ranges_by_function(self) -> dict[str, list[Range]]:
        contexts = self.counters.contexts.values() if self.counters else ()
        found = defaultdict(list)
        for span in {span for each in contexts for span in each.ranges}:
            found[self.function_at(span[0])].append(span)
        return found

    @property
    def elf(self) -> Elf:
        return self.image.elf

    @property
    def source_image(self) -> Image | None:
        return None if self.product is Stage.COUNTERS else self.image

    @cached_property
    def code_image(self) -> Image:
        return self.image

    def branch_counts(self) -> Counter[tuple[int, int]]:
        counts: Counter[tuple[int, int]] = Counter()
        for each in self.counters.contexts.values() if self.counters else ():
            counts.update(each.branches)
        return counts

    @property
    def is_empty(self) -> bool:
        if self.product is Stage.COUNTERS:
            return super().is_empty
        return not any(function.total for function in self.final.functions.values())

    @property
    def density(self) -> float | None:
        if self.product is Stage.COUNTERS:
            return None
        return density_of(self.final, self.options.profile_density_cutoff_hot)

    @property
    def is_exhaustive(self) -> bool:
        options = self.options
        return not (options.trim_cold_profile or options.use_md5 or self.raw.context_sensitive)

    @cached_property
    def miscounts(self) -> dict[str, Size]:
        if self.product is Stage.COUNTERS or self.why_not_judged(Stage.RAW):
            return {}
        profiles = self.raw, self.final, self._preinlined
        found = dict(context_miscounts(self._false_calls, *profiles, self.diagnostics))
        if self._may_lose_static_functions:
            whole = self.with_dialect(replace(self.dialect, functions_from_symbols=True))
            size = size_between(*whole.tables(Stage.FINAL, self.output(Stage.FINAL)))
            found |= {"static-functions-lost": size} if size.moved_percent else {}
        return found

    @property
    def may_differ_from_exact(self) -> bool:
        """`--exact` cuts a context at a missing frame, even where that costs clang nothing."""
        has_contexts = self.counters is not None and self.counters.context_sensitive
        return has_contexts or super().may_differ_from_exact

    def _note_preinlined(self, profile: Profile) -> None:
        self._preinlined = function_weights(profile)

    @property
    def _may_lose_static_functions(self) -> bool:
        """Whether code was sampled that has a symbol and lines, but no function in DWARF."""
        image, counters = self.image, self.counters
        is_mended = self.options.exact or for_llvm(self.llvm_version).functions_from_symbols
        if is_mended or not counters or not image.probes:
            return False
        starts = {first for each in counters.contexts.values() for first, _ in each.ranges}
        return any(image.source_at(at) for at in starts if not image.functions.range_at(at))

    @property
    def false_calls(self) -> set[tuple[str, str]]:
        return {(caller.function, callee) for caller, callee in self._false_calls}

    @cached_property
    def _false_calls(self) -> set[tuple[Frame, str]]:
        counters = self.counters
        if not counters or self.options.exact:
            return set()
        if counters.context_sensitive and self.image.probes:
            return ProbeGaps(self.image, counters).false_calls()
        return counters.false_calls

    def for_counters(self) -> "ProfgenReference":
        kept = self.flags_without(*_COUNTER_FLAGS, *_FORMAT_FLAGS, *_SHORTEN_CONTEXTS)
        case = replace(self.case, flags=(*kept, *COUNTER_FLAGS, "--format=text"))
        whole = ProfgenReference(case, self.llvm_version, self.dialect)
        whole.image = self.image
        return whole

    def source_of(self, entry: Entry) -> str:
        return source_of(entry, self.image, self._ranges_by_function)

    @property
    def uses_stacks(self) -> bool:
        return not self.options.ignore_stack_samples

    def placer(self, trace: Trace, diagnostics: Diagnostics) -> Placer:
        return pipeline.placer_for(trace, self.image, self.options, diagnostics)

    def needs_mmap_record(self) -> bool:
        """It picks the processes of perf.data by their records."""
        return self.options.kernel or detect(self.case.trace) is FileKind.PERF_DATA

    @classmethod
    def requirement(cls, elf: Elf) -> Requirement | None:
        if not elf.layout.is_kernel:
            return None
        cause = Cause("kernel", "the binary is a kernel", "pass --kernel")
        return Requirement("--kernel", cause, is_fault=False)

    def misread_debug_info(self) -> Iterator[Cause]:
        if not self.source_image:
            return
        debug = self.image.debug_file
        path = shlex.quote(str(debug.path))
        if debug is not self.elf and not self.options.debug_binary:
            yield Cause(
                "separate-debug-file",
                f"the DWARF is in {debug.path}, where llvm-profgen does not look for functions",
                f"pass --debug-binary={path}",
            )
        if debug.section(".zdebug_info"):
            yield Cause(
                "zdebug-sections",
                "the DWARF is in .zdebug sections, which llvm-profgen does not read",
                f"run objcopy --decompress-debug-sections {path}",
            )

    @classmethod
    def reads_architecture(cls, architecture: str, llvm_version: int) -> bool:
        return architecture != "aarch64" or "aarch64" in features_of(cls.kind, llvm_version)

    def litters_beside_input(self, tool: Tool) -> bool:
        is_tidy = has(tool.major or DEFAULT, Trait.LEAVES_NO_FILES)
        return not is_tidy and detect(self.case.trace) is FileKind.PERF_DATA

    def for_profile(self, output: Output) -> Self:
        return self.with_flag("--use-md5=1") if output.has_hashed_names else self

    @classmethod
    def flags_for_file(cls, kind: FileKind) -> tuple[str, ...]:
        return ("--skip-symbolization",) if kind is FileKind.COUNTERS else ()

    def flags_suggested_by(self, output: Output) -> list[str]:
        found, expected = output.value, self.compute(self.product)
        if not isinstance(found, Profile) or not isinstance(expected, Profile):
            return []
        signs = {
            "--populate-profile-symbol-list": bool(found.symbols and not expected.symbols),
            "--gen-cs-nested-profile=0": found.context_sensitive and not expected.context_sensitive,
            "--use-dwarf-correlation": expected.probe_based and not found.probe_based,
        }
        return [flag for flag, is_seen in signs.items() if is_seen]

    def tool_arguments(self, tool: Tool, stage: Stage, trace: Path, out: Path) -> list[str]:
        return [
            f"--binary={self.case.binary}",
            f"--{self._input_flag(trace)}={trace}",
            f"--output={out}",
            *self._flags_for(stage),
            *(["--salvage"] if self.case.salvage and tool.is_reference else []),
        ]

    def merge_command(self, stage: Stage) -> list[str]:
        options = self._options_for(stage)
        md5 = ["--use-md5"] * options.use_md5
        return [*super().merge_command(stage), f"--{options.format.value}", *md5]

    def read_output(self, stage: Stage, path: Path) -> Output:
        if stage is not Stage.COUNTERS:
            return read_output(path, SAMPLE_PROFILES, "a sample profile")
        base = pipeline.offset_base(self.image, self._options_for(stage))
        output = read_output(path, frozenset({FileKind.COUNTERS}), "an unsymbolized profile", base)
        if isinstance(output.value, CounterProfile) and not has(
            self.llvm_version, Trait.ONE_EXTERNAL_MARK
        ):
            _unbias_marks(output.value, self._biases())
        return output

    def _biases(self) -> set[int]:
        if self._input_flag(self.case.trace) not in ("perfscript", "perfdata"):
            return set()
        return {bias for _, bias in self.placer(self.open_trace(), Diagnostics()).samples()}

    def write_plain_input(self, folder: Path) -> Path:
        plain = folder / "plain.perfscript"
        with plain.open("wb") as out:
            write_perfscript(without_deleted_marks(self.open_trace(need_branches=True)), out)
        return plain

    def _input_flag(self, trace: Path) -> str:
        if self.options.llvm_sample_profile:
            return "llvm-sample-profile"
        flags = {FileKind.PERF_DATA: "perfdata", FileKind.COUNTERS: "unsymbolized-profile"}
        return flags.get(detect(trace), "perfscript")

    def _flags_for(self, stage: Stage) -> list[str]:
        """The user's flags as they are, or changed to stop the tool at an earlier stage."""
        ours = ("binary", "output", "salvage", "cxx-library", *_INPUT_FLAGS)
        if stage is self.product:
            return self.flags_without(*ours)
        if stage is Stage.COUNTERS:
            kept = self.flags_without(*ours, *_COUNTER_FLAGS, *_FORMAT_FLAGS)
            return [*kept, "--skip-symbolization", "--format=text"]
        kept = self.flags_without(*ours, *RAW_PROFILE_FLAGS, *_FORMAT_FLAGS)
        return [*kept, *(f"--{k}={v}" for k, v in RAW_PROFILE_FLAGS.items()), "--format=text"]

    def _options_for(self, stage: Stage) -> Options:
        return parse_options(self._flags_for(stage), self.dialect)


CONVERTER = ProfgenReference


def _ours(alterations: Sequence[Alteration]) -> list[ProfgenAlteration]:
    return [each for each in alterations if isinstance(each, ProfgenAlteration)]


def _require_a_conversion(options: Options, case: Case) -> None:
    """FLAGS may be a whole command line, if it names the same files."""
    require_same_files("--binary", [options.binary], [case.binary])
    for name in _INPUT_FLAGS:
        require_same_files("--trace", [getattr(options, name.replace("-", "_"))], case.traces)
    if options.help or options.version or options.show_disassembly_only:
        raise UsageError("with these FLAGS the tool writes no profile", remedy="leave them out")
    if options.skip_symbolization and options.llvm_sample_profile:
        raise UsageError("a sample profile has no counters", remedy="drop --skip-symbolization")


def _unbias_marks(counters: CounterProfile, biases: set[int]) -> None:
    marks = {(EXTERNAL - bias) % 2**64 for bias in biases if bias}
    for each in counters.contexts.values():
        for source, target in [branch for branch in each.branches if branch[0] in marks]:
            each.branches[EXTERNAL, target] += each.branches.pop((source, target))


def _first_undecodable(function: Function | None, image: Image) -> int | None:
    for start, end in function.ranges if function else ():
        for address in start, *(each.end for each in image.code.between(start, end - 1)):
            if address < end and not image.code.at(address) and image.code.undecodable(address):
                return address
    return None
