"""One case: a program, built once and run once, then recorded and converted in several ways."""

import io
import subprocess
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from profaudit import oracle, truth
from profaudit.check.audit import check_tool
from profaudit.converters import converter
from profaudit.converters.case import Case, Settings, check_command
from profaudit.converters.runner import unknown_flag
from profaudit.fuzz import builds, programs
from profaudit.fuzz.builds import BINARY, Build, BuildError
from profaudit.fuzz.dice import Dice
from profaudit.fuzz.flags import perf2bolt_flags, profgen_flags
from profaudit.fuzz.recordings import Recording, choose_recording, write_trace
from profaudit.fuzz.toolchain import Toolchain
from profaudit.reduce.symptom import symptom_of
from profaudit.report import terminal
from profaudit.results.check import CheckResult, Verdict
from profaudit.tools import Tool, ToolKind
from profaudit.truth.truthfile import Truth, truth_of, write_truth
from profref.bolt.options import Options as BoltOptions
from profref.diagnostics import Diagnostics, UsageError
from profref.fast import bolt as fast
from profref.formats.fdata import write_fdata
from profref.image.binary import Image

RECORDINGS = 3
_SEVERAL = 0.1
_MAX_BRANCHES = 200_000
_RUN_SECONDS = 300
_TRUTH = "truth.json"


def conversions(kind: ToolKind) -> int:
    """Of each recording. A converter of machine code has few flags, and takes longer."""
    return 3 if converter(kind).uses_source else 1


class Kind(StrEnum):
    KNOWN = "known"
    NEW = "new"
    """A divergence or a failure of the tool that the ledger does not account for."""
    REFERENCE = "reference"
    """The reference fails, or differs from the truth. That is a fault in profaudit."""


@dataclass(frozen=True)
class Plan:
    """With its index, this is all that a case depends on."""

    tool: Tool
    toolchain: Toolchain
    seed: int
    timeout: float
    llvm_version: int | None = None
    tool_reads_perf_data: bool = False


@dataclass(frozen=True)
class Sighting:
    kind: Kind
    cause: str
    summary: str
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    """All that it takes to see it again. Empty for a known one."""


@dataclass
class CaseResult:
    index: int
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    """Of each conversion by the tool."""
    truth_checks: int = 0
    sightings: list[Sighting] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why there was no program to record, or why a conversion was inconclusive."""


def run_case(plan: Plan, index: int, deadline: float | None = None) -> CaseResult:
    """Past the `deadline`, a `time.time()`, it stops after the conversion at hand."""
    with tempfile.TemporaryDirectory(prefix="profaudit-fuzz-") as folder:
        case = _Case(plan, index, Path(folder).resolve())
        try:
            execution = case.build_and_run()
        except (BuildError, truth.RecordError) as error:
            case.result.obstacles.append(f"no program: {case.local(str(error)).splitlines()[0]}")
            return case.result
        for number in range(RECORDINGS * conversions(plan.tool.kind)):
            case.convert(execution, number)
            if deadline is not None and time.time() > deadline:
                break
        return case.result


class _Case:
    def __init__(self, plan: Plan, index: int, folder: Path) -> None:
        self.plan = plan
        self.folder = folder
        self.binary = folder / BINARY
        self.result = CaseResult(index)
        toolchain = plan.toolchain
        self.program = programs.generate(
            self._dice("program"), libc=toolchain.has_libc, cxx=toolchain.has_cxx_runtime
        )
        self.build: Build = builds.choose_build(
            self._dice("build"), self.program, toolchain, plan.tool
        )
        self._recorded: tuple[Recording, Path, Truth | None] | None = None

    def _dice(self, *path: int | str) -> Dice:
        return Dice.of(self.plan.seed, self.result.index, *path)

    def local(self, text: str) -> str:
        """Names files as they are seen from the folder that a finding is saved in."""
        return text.replace(f"{self.folder}/", "")

    def build_and_run(self) -> truth.Execution:
        for name, text in self.program.files.items():
            (self.folder / name).write_text(text)
        builds.run(self.build.compile, self.folder)
        if self.build.bolt:
            self._train()
            builds.run(self.build.bolt, self.folder)
        if self.build.launcher:
            builds.run(self.build.launcher, self.folder)
        return self._run(builds.LAUNCHER if self.build.launcher else BINARY)

    def _run(self, name: str) -> truth.Execution:
        return truth.record(
            [f"./{name}"],
            timeout=_RUN_SECONDS,
            max_branches=_MAX_BRANCHES,
            cwd=self.folder,
            env={},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def _train(self) -> None:
        """So few samples that llvm-bolt takes some code for cold which then runs."""
        execution, trace = self._run(builds.UNOPTIMIZED), self.folder / "training.perfscript"
        period = 1 + execution.branches // self._dice("training").choice([20, 60, 400])
        write_trace(execution, recording := Recording(truth.Sampling(period, depth=8)), trace)
        self._recorded = recording, trace, None

        def convert() -> None:
            conversion = fast.convert(execution.program, trace, BoltOptions(), Diagnostics())
            with profile.open("wb") as out:
                write_fdata(conversion.fdata, out)

        profile = self.folder / builds.TRAINING
        self._watching_the_reference(Case(execution.program, trace), convert)
        if not profile.exists():
            raise BuildError("no profile for llvm-bolt")

    def convert(self, execution: truth.Execution, number: int) -> None:
        kind = self.plan.tool.kind
        if number % conversions(kind) == 0:
            self._record(execution, self._dice("recording", number))
        assert self._recorded
        recording, trace, _ = self._recorded
        dice = self._dice("flags", number)
        if not converter(kind).uses_source:
            flags = perf2bolt_flags(dice, recording, execution.architecture)
        else:
            flags = profgen_flags(dice, recording, self.build.has_probes)
        case = Case(self.binary, trace, flags)
        if dice.chance(_SEVERAL) and "--skip-symbolization" not in flags:
            case = replace(case, others=(self._another(execution, recording, dice),))
        self._watching_the_reference(case, lambda: self._judge_tool(case))

    def _another(self, execution: truth.Execution, like: Recording, dice: Dice) -> Path:
        """A second recording of the program, with another period and at another address."""
        sampling = replace(like.sampling, period=like.sampling.period + dice.randint(1, 50))
        recording = replace(like, sampling=sampling, slides=like.slides[::-1])
        trace = self.folder / ("other.data" if like.is_perf_data else "other.perfscript")
        write_trace(execution, recording, trace, self.binary)
        return trace

    def _record(self, execution: truth.Execution, dice: Dice) -> None:
        plan = self.plan
        recording = choose_recording(dice, execution, plan.tool.kind, plan.tool_reads_perf_data)
        trace = self.folder / ("trace.data" if recording.is_perf_data else "trace.perfscript")
        try:
            facts: Truth | None = truth_of(execution, recording.sampling, self.binary)
        except truth.RecordError as error:
            self.result.obstacles.append(f"no call stacks: {self.local(error.message)}")
            sampling = replace(recording.sampling, stacks=truth.Stacks.NONE)
            facts, recording = None, replace(recording, sampling=sampling)
        if self.build.bolt and not converter(plan.tool.kind).uses_source:
            facts = None  # The profile is of the program as it was before llvm-bolt.
        plain = replace(recording, artefacts=())
        write_trace(execution, plain, trace, self.binary)
        self._recorded = plain, trace, facts
        if facts:
            case = Case(self.binary, trace)
            self._watching_the_reference(case, lambda: self._judge_reference(case, facts))
        if recording.artefacts:  # The samples are no longer just what ran.
            write_trace(execution, recording, trace, self.binary)
            self._recorded = recording, trace, None

    def _watching_the_reference(self, case: Case, judge: Callable[[], None]) -> None:
        """The input is sound, so whatever goes wrong here is a finding, and the search goes on."""
        try:
            judge()
        except UsageError:
            raise  # The tool can no longer be run.
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1].name
            cause = f"{type(error).__name__} in {place}"
            summary = f"the reference fails on sound input: {error}".splitlines()[0]
            self._sight(Kind.REFERENCE, cause, summary, case, traceback.format_exc())

    def _judge_reference(self, case: Case, facts: Truth) -> None:
        if not converter(self.plan.tool.kind).uses_source:
            image = Image(self.binary, Diagnostics(), use_probes=False)
            relations = oracle.judge_reference_perf2bolt(facts, image, case.trace)
        else:
            image = Image(self.binary, Diagnostics())
            relations = oracle.judge_reference_profgen(facts, image, case.trace)
        self.result.truth_checks += any(relation.weight for relation in relations)
        if broken := [relation for relation in relations if relation.violations]:
            lines = [f"{each.name}, {wrong}" for each in broken for wrong in each.violations[:10]]
            summary = f"the reference differs from what ran: {lines[0]}"
            self._sight(Kind.REFERENCE, f"truth: {broken[0].name}", summary, case, "\n".join(lines))

    def _judge_tool(self, case: Case) -> None:
        case, result = self._check(case)
        judgement = result.deciding
        self.result.verdicts[judgement.verdict] += 1
        symptom = symptom_of(judgement)
        if judgement.verdict is Verdict.INCONCLUSIVE:
            self.result.obstacles.append(self.local(judgement.summary))
        elif judgement.findings:
            self.result.sightings += [
                Sighting(Kind.KNOWN, f.id, f.title) for f in judgement.findings
            ]
        elif symptom:
            report = terminal.plain(terminal.result_lines(result))
            self._sight(Kind.NEW, str(symptom), judgement.summary, case, report)

    def _check(self, case: Case) -> tuple[Case, CheckResult]:
        """Leaves out the flags that this version of the tool does not have."""
        settings = Settings(
            self.plan.llvm_version, timeout=self.plan.timeout, final_only=True, conversion_only=True
        )
        result = check_tool(case, self.plan.tool, settings)
        unknown = {unknown_flag(stage.failure) for stage in result.deciding.stages}
        kept = tuple(f for f in case.flags if f.lstrip("-").partition("=")[0] not in unknown)
        return (case, result) if kept == case.flags else self._check(replace(case, flags=kept))

    def _sight(self, kind: Kind, cause: str, summary: str, case: Case, report: str) -> None:
        is_first = all(each.cause != cause for each in self.result.sightings)
        files = self._evidence(case, report) if is_first else {}
        self.result.sightings.append(Sighting(kind, cause, self.local(summary), files))

    def _evidence(self, case: Case, report: str) -> dict[str, bytes]:
        assert self._recorded
        recording, _, facts = self._recorded
        plan = self.plan
        command = check_command(case, ["--tool", plan.tool.name], plan.llvm_version)
        texts = {
            "build.sh": self.build.script(),
            "check.sh": f"{command}\n",
            "report.txt": (
                f"seed {plan.seed}, case {self.result.index}, {plan.toolchain.architecture}\n"
                f"program: {', '.join(sorted(self.program.features))}\n"
                f"emulated recording: {recording}\n\n{report}"
            ),
        }
        names = [*self.program.files, case.binary.name, *(each.name for each in case.traces)]
        names += [builds.TRAINING] if self.build.bolt and case.binary == self.binary else []
        files = {name: (self.folder / name).read_bytes() for name in names}
        files |= {n: self.local(t).encode(errors="surrogateescape") for n, t in texts.items()}
        if facts and not case.others:
            write_truth(facts, out := io.BytesIO())
            files[_TRUTH] = out.getvalue()
        return files
