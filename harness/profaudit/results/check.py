"""What a check found. Plain values, which pickle."""

from dataclasses import dataclass, field
from enum import StrEnum

from profaudit.compare.comparison import Comparison
from profaudit.compare.drift import Drift
from profaudit.compare.thresholds import Measurement
from profaudit.tools import ToolKind
from profref.diagnostics import Notice


class Verdict(StrEnum):
    AGREE = "agree"
    KNOWN_DIVERGENCE = "known divergence"
    NEW_DIVERGENCE = "new divergence"
    TOOL_FAILURE = "tool failure"
    INCONCLUSIVE = "inconclusive"
    BAD_RECORDING = "bad recording"
    UNUSABLE_PROFILE = "unusable profile"
    BAD_PARTS = "bad parts"
    """Of a merge: they must not be mixed."""

    @property
    def exit_status(self) -> int:
        return {Verdict.AGREE: 0, Verdict.INCONCLUSIVE: 3}.get(self, 1)


class Question(StrEnum):
    """What a pass vouches for, in the order in which a no is taken as the cause."""

    RECORDING = "recording"
    """Are these samples of this binary, and enough of them?"""
    CONVERSION = "conversion"
    """Is the profile what these samples give?"""
    USE = "use"
    """Will clang or llvm-bolt load it and apply it?"""


class Reply(StrEnum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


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


class Combination(StrEnum):
    """How the reference made one profile of several recordings."""

    JOINT = "one conversion"
    MERGED = "merge"
    """Of one conversion each."""
    EITHER = "either"
    """Both come equally near to the profile."""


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
    """Why it was not judged. Where ground truth differs, the first relation that does not hold."""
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
class Size:
    """What a bug does to the profile."""

    moved_percent: float = 0.0
    """Of the right profile's weight. At most 100."""
    lost_hot_functions: tuple[str, ...] = ()
    empties: bool = False
    """It leaves no profile, or one with no count."""
    moved: int = 0
    """The counts that `moved_percent` stands for."""


@dataclass(frozen=True, slots=True)
class Finding:
    """An entry of the ledger whose predictor gives exactly what the tool gave."""

    id: str
    title: str
    explanation: str = ""
    remedy: str = ""
    report: str = ""
    """The address of the public report, if there is one."""
    size: Size | None = None
    followed: bool = False
    """The reference copies this miscount, as most builds meet it."""


@dataclass(frozen=True, slots=True)
class Cause:
    """Something about the input that bears on the verdict. Programs match on `code`."""

    code: str
    text: str
    remedy: str = ""


@dataclass(frozen=True, slots=True)
class Answer:
    question: Question
    reply: Reply
    text: str = ""
    """Worded by `report.verdicts`."""
    causes: tuple[Cause, ...] = ()
    """Those that make it a no."""


@dataclass(frozen=True, slots=True)
class Unverified:
    """A function whose counts the reference cannot vouch for."""

    function: str
    reason: str
    weight: int = 0


class ObstacleKind(StrEnum):
    UNSUPPORTED = "unsupported"
    UNRESPONSIVE = "unresponsive"
    UNVERIFIED = "unverified"
    """More of the counts are in unverified functions than `limit` allows."""
    EMPTY = "empty"
    NOT_JUDGED = "not judged"


@dataclass(frozen=True, slots=True)
class Obstacle:
    kind: ObstacleKind
    stage: Stage | None = None
    reason: str = ""
    limit: float = 0.0


@dataclass(frozen=True, slots=True)
class Judgement:
    """The verdict on one profile or one tool."""

    subject: str
    verdict: Verdict
    summary: str = ""
    """Worded by `report.verdicts`, from the other fields."""
    kind: ToolKind | None = None
    version: str | None = None
    judged_as: int | None = None
    """The LLVM version whose dialect the reference spoke."""
    stages: tuple[StageResult, ...] = ()
    witness: Witness | None = None
    findings: tuple[Finding, ...] = ()
    allowed: bool = False
    """The findings pass: they are on the allow list, or small enough to tolerate."""
    causes: tuple[Cause, ...] = ()
    unverified: tuple[Unverified, ...] = ()
    unverified_percent: float = 0.0
    notes: tuple[Notice, ...] = ()
    reproduce: str = ""
    obstacle: Obstacle | None = None
    """What stands in the way of a pass, even if nothing diverges."""
    answers: tuple[Answer, ...] = ()
    mend: str = ""
    """A command that writes the right profile, where the recording allows one."""
    sources: dict[str, str] = field(default_factory=dict)
    """For the functions that differ most, the `file:line` of their largest difference."""
    combination: Combination | None = None
    """None for one recording."""

    def answer(self, question: Question) -> Answer | None:
        return next((each for each in self.answers if each.question == question), None)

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
    measurements: tuple[Measurement, ...] = ()
    lost_hot_functions: tuple[str, ...] = ()
    unmeasured: bool = False
    """Thresholds were given, but one of the tools gave no profile to hold against them."""

    @property
    def missed(self) -> tuple[Measurement, ...]:
        return tuple(each for each in self.measurements if not each.passed)

    @property
    def summary(self) -> str:
        """Empty if the outputs could not be compared, and nothing else is known."""
        if self.missed:
            options = " and ".join(f"--{each.measure}" for each in self.missed)
            return f"the upgrade changes more than {options} allows"
        if self.unmeasured:
            return "there are not two profiles with counts to hold against the thresholds"
        if self.changes:
            changes = ", ".join(f"{change.name} ({change.kind})" for change in self.changes)
            return f"what changes with the upgrade: {changes}"
        same = self.stages and all(stage.state is State.AGREE for stage in self.stages)
        return "the upgrade changes nothing" if same else ""


@dataclass(frozen=True, slots=True)
class Share:
    """The samples of one recording or one process, or those that were taken in one file."""

    name: str
    pid: int | None = None
    read: int = 0
    used: int = 0
    dropped: dict[str, int] = field(default_factory=dict)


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
    density: float | None = None
    """As llvm-profgen computes it."""
    own_counts_kept: float | None = None
    """The percentage of the binary's own counts that no policy drops."""
    recordings: tuple[Share, ...] = ()
    """Where there are several, the account of each."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    binary: str
    trace: str
    flags: tuple[str, ...]
    judgements: tuple[Judgement, ...]
    samples: Samples = field(default_factory=Samples)
    upgrade: Upgrade | None = None
    traces: tuple[str, ...] = ()
    """All the recordings. `trace` is the first."""

    @property
    def deciding(self) -> Judgement:
        """With two tools, the second decides."""
        return self.judgements[-1]

    @property
    def verdict(self) -> Verdict:
        if self.upgrade and not self.deciding.exit_status:
            if self.upgrade.missed:
                return Verdict.NEW_DIVERGENCE
            if self.upgrade.unmeasured:
                return Verdict.INCONCLUSIVE
        return self.deciding.verdict

    @property
    def summary(self) -> str:
        change = self.upgrade.summary if self.upgrade else ""
        return f"{self.deciding.summary}; {change}" if change else self.deciding.summary

    @property
    def exit_status(self) -> int:
        is_overruled = self.verdict is not self.deciding.verdict
        return self.verdict.exit_status if is_overruled else self.deciding.exit_status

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
    drift: Drift | None = None
    """None if the profiles are equal, or do not name functions."""

    @property
    def exit_status(self) -> int:
        return self.verdict.exit_status

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        """So that `assert diff(...)` can fail."""
        return self.passed
