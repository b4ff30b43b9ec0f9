"""What `fit` found."""

from dataclasses import dataclass
from enum import StrEnum

from profaudit.results.check import Cause


class Fate(StrEnum):
    """What becomes of a count."""

    EXACT = "exact"
    GUESSED = "guessed"
    """The consumer's stale matching picks a place for it."""
    MISPLACED = "misplaced"
    """The consumer applies it without a word, to code that it was not counted on."""
    LOST = "lost"
    UNKNOWN = "unknown"
    """The binary cannot tell."""


class Reason(StrEnum):
    GONE = "gone"
    RENAMED = "renamed"
    SUFFIX = "suffix"
    SHORT_NAME = "short-name"
    ABSOLUTE_LINES = "absolute-lines"
    NO_PROBES = "no-probes"
    CHECKSUM_CHANGED = "checksum-changed"
    LINES_MOVED = "lines-moved"
    REWRITTEN = "rewritten"
    CALL_CHANGED = "call-changed"
    GRAPH_CHANGED = "graph-changed"
    CODE_MOVED = "code-moved"
    SECOND_NAME = "second-name"
    # The binary cannot tell.
    NO_DEBUG_INFO = "no-debug-info"
    OPTIMIZED_AWAY = "optimized-away"
    NO_GRAPH = "no-graph"


@dataclass(frozen=True, slots=True)
class Weights:
    """Sums of counts, by `Fate`."""

    exact: int = 0
    guessed: int = 0
    misplaced: int = 0
    lost: int = 0
    unknown: int = 0

    def of(self, fate: Fate) -> int:
        weight: int = getattr(self, fate)
        return weight

    @property
    def total(self) -> int:
        return self.exact + self.guessed + self.misplaced + self.lost + self.unknown

    def share(self, fate: Fate) -> float:
        return self.of(fate) / self.total

    @property
    def applied(self) -> float:
        """From 0 to 1: what applies exactly, of the weight that the binary can tell of."""
        return self.exact / (self.total - self.unknown) if self.exact else 0.0


@dataclass(frozen=True, slots=True)
class Misfit:
    """The counts of one function that are not known to apply exactly, for one reason."""

    function: str
    reason: Reason
    weights: Weights
    new_name: str = ""
    """What the function is, or is likely to be, called in this build."""
    place: str = ""
    """The first line offset, probe or edge of the profile that shows the reason."""
    shift: int = 0
    """How many lines further down that place is now."""


class FitVerdict(StrEnum):
    FITS = "fits"
    STALE = "stale"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True, slots=True)
class FitResult:
    binary: str
    profile: str
    consumer: str
    verdict: FitVerdict
    summary: str
    applied_percent: float
    min_applied: float
    weights: Weights
    misfits: tuple[Misfit, ...] = ()
    """Heaviest first, and those of which the binary cannot tell last."""
    problems: tuple[Cause, ...] = ()
    """What keeps the consumer from reading the file, whatever the build."""
    notes: tuple[Cause, ...] = ()

    @property
    def exit_status(self) -> int:
        return {FitVerdict.FITS: 0, FitVerdict.STALE: 1, FitVerdict.INCONCLUSIVE: 3}[self.verdict]

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        """So that `assert fit(...)` can fail."""
        return self.passed
