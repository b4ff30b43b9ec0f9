"""What a check found. Plain values: they pickle, and `report.codec` takes them to JSON and back."""

from dataclasses import dataclass, field
from enum import StrEnum

from profaudit.compare.comparison import Comparison
from profaudit.compare.thresholds import Measurement
from profaudit.tools.identity import ToolKind
from profref.diagnostics import Notice


class Verdict(StrEnum):
    AGREE = "agree"
    KNOWN_DIVERGENCE = "known divergence"
    NEW_DIVERGENCE = "new divergence"
    TOOL_FAILURE = "tool failure"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_status(self) -> int:
        return {Verdict.AGREE: 0, Verdict.INCONCLUSIVE: 3}.get(self, 1)


class Stage(StrEnum):
    """In the order in which they are compared."""

    COUNTERS = "counters"
    RAW = "raw"
    FINAL = "final"
    YAML = "yaml"
    """What perf2bolt's `-w` writes beside the final profile."""
    STATISTICS = "statistics"
    TRUTH = "truth"


class State(StrEnum):
    AGREE = "agree"
    DIFFER = "differ"
    EMPTY = "empty"
    """Neither side has a count."""
    FAILED = "failed"
    NOT_JUDGED = "not judged"


class FailureKind(StrEnum):
    HANG = "hang"
    CRASH = "crash"
    ERROR = "error"
    NO_OUTPUT = "no output"
    WRONG_OUTPUT = "wrong output"


@dataclass(frozen=True, slots=True)
class Failure:
    """The tool gave no profile."""

    kind: FailureKind
    text: str
    status: int = 0
    """The exit status; after a crash, the signal's number."""
    log: str = ""
    """The end of what it printed."""


@dataclass(frozen=True, slots=True)
class StageResult:
    stage: Stage
    state: State
    comparison: Comparison | None = None
    failure: Failure | None = None
    reason: str = ""
    """Why it was not judged."""
    command: str = ""
    """Makes the tool write this stage's output."""


@dataclass(frozen=True, slots=True)
class Witness:
    """Where the largest difference of the first diverging stage comes from."""

    function: str
    source: str = ""
    addresses: tuple[int, ...] = ()
    """ELF addresses."""
    sample_place: str = ""
    sample: str = ""
    """The branch records of that sample which show it, at their run-time addresses."""


@dataclass(frozen=True, slots=True)
class Finding:
    """An entry of the ledger whose predictor gives exactly what the tool gave."""

    id: str
    title: str
    explanation: str = ""
    remedy: str = ""
    report: str = ""
    """The address of the public report, if there is one."""


@dataclass(frozen=True, slots=True)
class Cause:
    """Something about the input that bears on the verdict. Programs match on `code`."""

    code: str
    text: str
    remedy: str = ""


@dataclass(frozen=True, slots=True)
class Unverified:
    """A function whose counts the reference cannot vouch for."""

    function: str
    reason: str
    weight: int = 0


@dataclass(frozen=True, slots=True)
class Judgement:
    """The verdict on one profile or one tool."""

    subject: str
    verdict: Verdict
    summary: str
    kind: ToolKind | None = None
    version: str | None = None
    judged_as: int | None = None
    """The LLVM version whose dialect the reference spoke."""
    stages: tuple[StageResult, ...] = ()
    witness: Witness | None = None
    findings: tuple[Finding, ...] = ()
    allowed: bool = False
    """Every finding is on the allow list."""
    causes: tuple[Cause, ...] = ()
    unverified: tuple[Unverified, ...] = ()
    unverified_percent: float = 0.0
    notes: tuple[Notice, ...] = ()
    reproduce: str = ""

    @property
    def exit_status(self) -> int:
        return 0 if self.allowed else self.verdict.exit_status

    @property
    def first_divergence(self) -> StageResult | None:
        return next((s for s in self.stages if s.state in (State.DIFFER, State.FAILED)), None)


class ChangeKind(StrEnum):
    POLICY = "policy"
    """A named field of the dialect accounts for it exactly."""
    MISCOUNT = "miscount"
    """One of the two tools differs from the reference."""
    UNMODELLED = "unmodelled"
    """It arises in a stage that the reference does not model for one of the versions."""


@dataclass(frozen=True, slots=True)
class Change:
    """One reason why two tools' outputs differ. `expected` is before it, `actual` after."""

    kind: ChangeKind
    name: str
    description: str
    comparison: Comparison | None
    reproduce: str
    undo: str | None = None
    """The flag that makes the new tool behave as the old one did."""


@dataclass(frozen=True, slots=True)
class Upgrade:
    """From the first tool to the second."""

    stages: tuple[StageResult, ...]
    """The tools' outputs against each other."""
    changes: tuple[Change, ...]

    @property
    def summary(self) -> str:
        """Empty if the outputs could not be compared, and nothing else is known."""
        if self.changes:
            changes = ", ".join(f"{change.name} ({change.kind})" for change in self.changes)
            return f"what changes with the upgrade: {changes}"
        same = self.stages and all(stage.state is State.AGREE for stage in self.stages)
        return "the upgrade changes nothing" if same else ""


@dataclass(frozen=True, slots=True)
class Samples:
    """Where the samples went, by the reference's account."""

    read: int = 0
    used: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    tallies: dict[str, int] = field(default_factory=dict)
    hottest: dict[str, int] = field(default_factory=dict)
    """The heaviest functions of the reference's profile, heaviest first."""
    weight: int = 0
    """Of the whole of that profile."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    binary: str
    trace: str
    flags: tuple[str, ...]
    judgements: tuple[Judgement, ...]
    samples: Samples = field(default_factory=Samples)
    upgrade: Upgrade | None = None

    @property
    def deciding(self) -> Judgement:
        """With two tools, the second decides."""
        return self.judgements[-1]

    @property
    def verdict(self) -> Verdict:
        return self.deciding.verdict

    @property
    def summary(self) -> str:
        change = self.upgrade.summary if self.upgrade else ""
        return f"{self.deciding.summary}; {change}" if change else self.deciding.summary

    @property
    def exit_status(self) -> int:
        return self.deciding.exit_status

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        """So that `assert check(...)` can fail."""
        return self.passed


@dataclass(frozen=True, slots=True)
class DiffResult:
    first: str
    second: str
    verdict: Verdict
    summary: str
    comparison: Comparison
    """`expected` is the first profile, `actual` the second."""
    measurements: tuple[Measurement, ...] = ()
    lost_hot_functions: tuple[str, ...] = ()
    notes: tuple[Notice, ...] = ()

    @property
    def exit_status(self) -> int:
        return self.verdict.exit_status

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        """So that `assert diff(...)` can fail."""
        return self.passed
