"""The reference's conversion of one case, and how to ask a tool for the same."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from profaudit.check.case import Case
from profaudit.check.doubt import Examination, examine
from profaudit.check.miscounts import followed_miscounts
from profaudit.check.output import Output, Value
from profaudit.check.result import Failure, Samples, Stage, Unverified, Witness
from profaudit.compare.comparison import Comparison
from profaudit.compare.table import WEIGHTS, Entry, Table
from profaudit.tools import Tool, ToolKind
from profref.cli.flags import Flag, without_flags
from profref.diagnostics import Diagnostics, Notice, UsageError
from profref.dialect import Dialect
from profref.formats.trace import Trace, open_trace
from profref.model.trace import Event

HOTTEST = 12

BY_PRODUCTS = frozenset({Stage.YAML, Stage.STATISTICS})
"""They come of the run that makes the product, and a pass needs them as much."""


@dataclass(frozen=True, slots=True)
class Run:
    """What the tool gave at one stage: an output, a failure, or the reason for neither."""

    output: Output | None = None
    failure: Failure | None = None
    skipped: str = ""
    command: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    """All that a tool did with a case. For a ready profile, there is one run and no tool."""

    subject: str
    runs: Mapping[Stage, Run]
    tool: Tool | None = None


class Reference(ABC):
    """One subclass for each kind of converter. Every stage is computed once, when asked for."""

    kind: ClassVar[ToolKind]
    known_flags: ClassVar[Sequence[Flag]]

    def __init__(self, case: Case, llvm_version: int, dialect: Dialect) -> None:
        self.case = case
        self.llvm_version = llvm_version
        self.dialect = dialect
        self.diagnostics = Diagnostics()
        self.events: Iterable[Event] | None = None
        """Stands in for the trace's content. It must be possible to iterate it again."""
        self._examined: dict[Stage, tuple[Output, Examination]] = {}

    def open_trace(self, diagnostics: Diagnostics, *, need_branches: bool = True) -> Trace:
        case = self.case
        if self.events is not None:
            return Trace.of(self.events, diagnostics, case.trace)
        return open_trace(
            case.trace, diagnostics, salvage=case.salvage, need_branches=need_branches
        )

    def with_dialect(self, dialect: Dialect) -> Self:
        return type(self)(self.case, self.llvm_version, dialect)

    def _copy_without(self, *computed: str) -> Self:
        other = copy.copy(self)
        other.diagnostics = copy.deepcopy(self.diagnostics)
        other._examined = {}
        for name in computed:
            vars(other).pop(name, None)
        return other

    def with_flag(self, flag: str) -> Self:
        """The same case with one more flag, `--name=value`, in place of any of that name."""
        kept = self.flags_without(flag.lstrip("-").partition("=")[0])
        return type(self)(replace(self.case, flags=(*kept, flag)), self.llvm_version, self.dialect)

    def flags_without(self, *names: str) -> list[str]:
        keys = {flag.key for flag in self.known_flags if {flag.name, *flag.aliases} & set(names)}
        return without_flags(self.case.flags, self.known_flags, keys)

    def settled(self, outcome: Outcome) -> "Reference":
        """Where LLVM's result depends on hash order, the reference that chooses as the tool did."""
        return self

    def examine(self, stage: Stage, output: Output) -> Examination:
        """The right output against `output`. A check asks often, so the answer is kept."""
        known = self._examined.get(stage)
        if known is None or known[0] is not output:
            known = self._examined[stage] = output, self._examine(stage, output)
        return known[1]

    def _examine(self, stage: Stage, output: Output) -> Examination:
        return examine(*self.tables(stage, output), self.doubt)

    def compare(self, stage: Stage, output: Output) -> Comparison:
        return self.examine(stage, output).comparison

    def unverified(self, output: Output | None) -> tuple[tuple[Unverified, ...], float]:
        """The functions that could not be verified, and their percentage of the counts."""
        return self.examine(self.product, output)[1:] if output else ((), 0.0)

    def can_judge(self, stage: Stage, comparison: Comparison) -> bool:
        """An empty output can be judged at any stage: no version's policy is to write nothing."""
        return not self.why_not_judged(stage) or not comparison.actual_weight

    def warning(self, code: str) -> str:
        """The text of the first warning with this code, or nothing."""
        return next((n.text for n in self.diagnostics.warnings if n.code == code), "")

    def notes(self) -> tuple[Notice, ...]:
        """The reference's warnings. How many samples to take is not a check's business."""
        warnings = dict.fromkeys(self.diagnostics.warnings)
        kept = (notice for notice in warnings if "density" not in notice.code)
        return (*kept, *followed_miscounts(self.diagnostics.account))

    def samples(self) -> Samples:
        account = self.diagnostics.account
        table = Output(self.compute(self.product)).table(function_at=self.function_at)
        weights: Counter[str] = Counter()
        for entry, count in table.items():
            if count and entry.kind in WEIGHTS:
                weights[entry.innermost] += count
        return Samples(
            account.read,
            account.used,
            {str(reason): count for reason, count in (+account.dropped).most_common()},
            dict(sorted((+account.tallies).items())),
            dict(weights.most_common(HOTTEST)),
            weights.total(),
        )

    # The reference's side.

    @property
    @abstractmethod
    def stages(self) -> tuple[Stage, ...]:
        """Those that this case goes through, in order."""

    @property
    def product(self) -> Stage:
        """The stage whose output the user's flags ask for."""
        return Stage.FINAL

    @property
    def tool_stages(self) -> tuple[Stage, ...]:
        """Those that each take a run of the tool."""
        return tuple(stage for stage in self.stages if stage not in BY_PRODUCTS)

    @abstractmethod
    def why_not_judged(self, stage: Stage) -> str:
        """Empty if the reference models this stage of this LLVM version."""

    @abstractmethod
    def compute(self, stage: Stage) -> Value:
        """The reference's own value at this stage."""

    @abstractmethod
    def output(self, stage: Stage, like: Output | None = None) -> Output:
        """The right output, as it would read back from a file of the same format as `like`."""

    def function_at(self, address: int) -> str:
        """Groups the entries of counters."""
        return ""

    @abstractmethod
    def tables(self, stage: Stage, output: Output) -> tuple[Table, Table]:
        """The right output and the given one, ready to compare."""

    @abstractmethod
    def doubt(self, entry: Entry) -> str:
        """Why a tool may rightly differ on this entry. Mostly empty."""

    @abstractmethod
    def witness(self, comparison: Comparison) -> Witness | None:
        """Trace the largest difference back to code and to a sample."""

    # The tool's side.

    @abstractmethod
    def tool_arguments(self, tool: Tool, stage: Stage, trace: Path, out: Path) -> list[str]:
        """Make `tool` convert `trace` up to `stage`."""

    def other_files(self, out: Path) -> dict[Stage, Path]:
        """What else a tool writes when it is asked for `out`."""
        return {}

    def runs_in_log(self, log: str) -> dict[Stage, Run]:
        """The stages that a tool prints rather than writes."""
        return {}

    @abstractmethod
    def read_output(self, stage: Stage, path: Path) -> Output:
        """InputError if the file is damaged, or is not what this stage writes."""

    @abstractmethod
    def write_plain_input(self, folder: Path) -> Path:
        """Rewrite the trace in the plainest form that this kind of tool reads."""


def require_same_file(option: str, in_flags: Path | None, given: Path) -> None:
    if in_flags and not (in_flags.exists() and in_flags.samefile(given)):
        raise UsageError(
            f"FLAGS name {in_flags}, but {option} is {given}",
            remedy="leave the input and output files out of FLAGS",
        )
