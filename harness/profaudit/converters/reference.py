"""The interface of a converter: the reference's conversion of a case, and how to ask a tool."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypeVar

from profaudit.compare.comparison import Comparison
from profaudit.compare.table import Entry, Table
from profaudit.consumer.obstacle import Obstacle
from profaudit.converters.case import Case
from profaudit.converters.output import Output, Value
from profaudit.converters.unverified import Verification, verify
from profaudit.results.check import Cause, Failure, Samples, Share, Size, Stage, Unverified, Witness
from profaudit.tools import Tool, ToolKind
from profref.addrspace import Placer
from profref.cli.flags import Flag, without_flags
from profref.diagnostics import Account, Diagnostics, Notice, ProfrefError, Staged, UsageError
from profref.dialect import Dialect, for_llvm
from profref.formats.detect import FileKind
from profref.formats.trace import Recording, Trace
from profref.image.binary import Image
from profref.image.elf import Elf
from profref.merge import Part
from profref.model.trace import Event

T = TypeVar("T")
Events = Iterable[Event]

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
    obstacle: Obstacle | None = None
    """What keeps the consumer from loading the file that held the output."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """All that a tool did with a case. For a ready profile, there is one run and no tool."""

    subject: str
    runs: Mapping[Stage, Run]
    tool: Tool | None = None
    implied_flags: tuple[str, ...] = ()
    """Those that the form of a ready profile shows, and that the user did not give."""


@dataclass(frozen=True, slots=True)
class Alteration:
    """How a conversion departs from the rules, as under a bug. Each converter adds its stages."""

    reader: Callable[[Diagnostics], Events] | None = None
    """Stands in for the trace's reader. It is given the account of the stage that reads."""
    events: Callable[[Events], Events] | None = None
    by_recording: "tuple[Alteration | None, ...]" = ()
    """Of several recordings, what stands in for this alteration in the conversion of each."""

    def of_recording(self, index: int) -> "Alteration | None":
        return self.by_recording[index] if self.by_recording else self

    @property
    def alters_trace(self) -> bool:
        return bool(self.reader or self.events)


_OTHER_TRACE = Alteration(events=iter)
"""What shares the binary with another conversion, and no later stage."""


class PlainForm(NamedTuple):
    """What `profaudit convert` writes for a tool that misreads a trace."""

    to: str
    file: str
    needs_binary: bool = False


class Requirement(NamedTuple):
    """A flag without which nothing of this binary is converted."""

    flag: str
    cause: Cause
    is_fault: bool


class Reference(ABC):
    """A subclass is a kind of converter, and an instance its conversion of one case.

    Every stage is computed once, when asked for. Of several recordings, each has a conversion of
    its own in `parts`: only those have a trace to read, and this one adds up their counts.
    """

    kind: ClassVar[ToolKind]
    known_flags: ClassVar[Sequence[Flag]]
    file_flags: ClassVar[Sequence[str]]
    """Those that name the input and the output."""
    readable_flags: ClassVar[Sequence[str]] = ()
    """Those that make the output text."""
    plain_forms: ClassVar[Mapping[FileKind, PlainForm]] = {}
    reads_text: ClassVar[bool] = True
    """LLVM's tool takes perf-script text. One that does not is given the events as perf.data."""
    uses_source: ClassVar[bool] = True
    """It counts by source code, from debug info and call stacks, and not by machine code."""
    has_fixed_order: ClassVar[bool] = True
    """Of the lines of its output."""
    flag_for_no_branches: ClassVar[str] = ""
    """Makes it count sampled addresses, if it can."""
    undoes_kaslr: ClassVar[bool] = True
    """LLVM's tool does. The reference always does."""

    def __init__(self, case: Case, llvm_version: int, dialect: Dialect) -> None:
        if any(flag.lstrip("-").startswith("llvm-version") for flag in case.flags):
            raise UsageError(
                "--llvm-version is not among the tool's FLAGS", remedy="put it before `--`"
            )
        self.case = case
        self.llvm_version = llvm_version
        self.dialect = dialect
        self.alterations: tuple[Alteration, ...] = ()
        self._accounts = {"binary": Diagnostics()}
        self._verified: dict[Stage, tuple[Output, Verification]] = {}
        self._parts: tuple[Self, ...] = ()

    @property
    def parts(self) -> tuple[Self, ...]:
        """The conversion of each recording by itself."""
        if self.case.others and not self._parts:
            flags = tuple(self.flags_without(*self.file_flags))
            cases = (Case(self.case.binary, t, flags, self.case.salvage) for t in self.case.traces)
            parts = tuple(type(self)(case, self.llvm_version, self.dialect) for case in cases)
            for part in parts:
                part._share(self, [_OTHER_TRACE])
            self._parts = parts
        return self._parts or (self,)

    def of_parts(self, parts: Sequence[Self], *, merged: bool = False) -> Self:
        """The conversion of their recordings, from what they have already computed."""
        first, *others = parts
        if not others:
            return first
        case = replace(first.case, others=tuple(each.case.trace for each in others), merged=merged)
        whole = type(self)(case, self.llvm_version, self.dialect)
        whole._share(first, [_OTHER_TRACE])
        whole._parts = tuple(parts)
        return whole

    def _of_each(self, name: str, stage: Callable[[Self], T]) -> list[Part[T]]:
        """A stage of each recording. Its account here is the sum of theirs."""
        values = [Part(str(part.case.trace), stage(part)) for part in self.parts]
        self._accounts[name] = total = Diagnostics()
        for part in self.parts:
            own = part._accounts.get(name, Diagnostics())
            named = [replace(n, text=f"{part.case.trace}: {n.text}") for n in own.warnings]
            total.add(replace(own, warnings=named))
        return values

    @property
    def diagnostics(self) -> Diagnostics:
        """The sum of the accounts of the stages that have run."""
        total = Diagnostics()
        for account in self._accounts.values():
            total.add(account)
        return total

    def _run(self, name: str, stage: Callable[[], Staged[T]]) -> T:
        """Keep the stage's account, in place of that of any earlier run."""
        try:
            value, self._accounts[name] = stage()
        except ProfrefError as error:
            self._accounts[name] = error.diagnostics or Diagnostics()
            raise
        return value

    @property
    def recording(self) -> Recording:
        """The trace, as the alterations leave it."""
        right = Recording(self.case.trace, self.case.salvage)
        if not any(each.alters_trace for each in self.alterations):
            return right

        def events(diagnostics: Diagnostics) -> Events:
            reader = next((each.reader for each in self.alterations if each.reader), None)
            read = reader(diagnostics) if reader else right.open(Diagnostics(), need_branches=False)
            return through(read, (each.events for each in self.alterations))

        return replace(right, events=events)

    def open_trace(self, *, need_branches: bool = False) -> Trace:
        """Read the trace once more, on no account."""
        return self.recording.open(Diagnostics(), need_branches=need_branches)

    def altered(self, *alterations: Alteration) -> Self:
        """The conversion with these as well. It shares the stages that they leave alone."""
        other = self.with_dialect(self.dialect)
        other.alterations = (*self.alterations, *alterations)
        if self.case.others:
            other._parts = tuple(
                part.altered(*filter(None, (each.of_recording(index) for each in alterations)))
                for index, part in enumerate(self.parts)
            )
        other._share(self, alterations)
        return other

    def as_if_unaltered(self) -> Self:
        """For alterations that only watched: the same stages, and none of them for later runs."""
        other = self.with_dialect(self.dialect)
        other._share(self, ())
        return other

    @abstractmethod
    def _share(self, original: Self, alterations: Sequence[Alteration]) -> None:
        """Take over each stage that comes before all of `alterations`, with its account."""

    def with_dialect(self, dialect: Dialect) -> Self:
        return type(self)(self.case, self.llvm_version, dialect)

    def for_version(self, llvm_version: int) -> Self:
        """The same case by another version's rules."""
        return self._lend_to(type(self)(self.case, llvm_version, for_llvm(llvm_version)))

    def exact(self) -> Self:
        """The same case without the miscounts that the reference follows."""
        return self._lend_to(self.with_flag("--exact"))

    def _lend_to(self, other: Self) -> Self:
        if not (self.alterations or self.case.others):
            other._share_across_rules(self)
        return other

    @abstractmethod
    def _share_across_rules(self, original: Self) -> None:
        """Take over each stage that another dialect, or `--exact`, leaves as it is."""

    def with_flag(self, flag: str) -> Self:
        """The same case with one more flag, `--name=value`, in place of any of that name."""
        kept = self.flags_without(flag.lstrip("-").partition("=")[0])
        return type(self)(replace(self.case, flags=(*kept, flag)), self.llvm_version, self.dialect)

    def has_flag(self, flag: str) -> bool:
        return self.flags_without(flag.lstrip("-")) != self.flags_without()

    def flags_without(self, *names: str) -> list[str]:
        keys = {flag.key for flag in self.known_flags if {flag.name, *flag.aliases} & set(names)}
        return without_flags(self.case.flags, self.known_flags, keys)

    def in_hash_order_of(self, outcome: Outcome) -> "Reference":
        """Where LLVM's result depends on hash order, the reference that chooses as the tool did."""
        return self

    def verify(self, stage: Stage, output: Output) -> Verification:
        """The right output against `output`. A check asks often, so the answer is kept."""
        known = self._verified.get(stage)
        if known is None or known[0] is not output:
            known = self._verified[stage] = output, self._verify(stage, output)
        return known[1]

    def _verify(self, stage: Stage, output: Output) -> Verification:
        return verify(*self.tables(stage, output), self.why_unverified)

    def compare(self, stage: Stage, output: Output) -> Comparison:
        return self.verify(stage, output).comparison

    def unverified(self, output: Output | None) -> tuple[tuple[Unverified, ...], float]:
        """The functions that could not be verified, and their percentage of the counts."""
        return self.verify(self.product, output)[1:] if output else ((), 0.0)

    def can_judge(self, stage: Stage, comparison: Comparison) -> bool:
        """An empty output can be judged at any stage: no version's policy is to write nothing."""
        return not self.why_not_judged(stage) or not comparison.actual_weight

    def notes(self) -> tuple[Notice, ...]:
        """The reference's warnings. The report gives the density and miscounts apart."""
        apart = {"no-density", "low-density", *self.miscounts}
        return tuple(each for each in self.diagnostics.warnings if each.code not in apart)

    @cached_property
    def miscounts(self) -> dict[str, Size]:
        """Those of LLVM's that the product follows, by their ids in the ledger."""
        return {}

    @property
    def may_differ_from_exact(self) -> bool:
        return bool(self.miscounts)

    def samples(self) -> Samples:
        account = self.diagnostics.account
        weights = Output(self.compute(self.product)).weights(self.function_at)
        return Samples(
            account.read,
            account.used,
            _drops(account),
            dict(sorted((+account.tallies).items())),
            dict(weights.most_common(HOTTEST)),
            weights.total(),
            density=self.density,
            recordings=tuple(part._share_of_samples() for part in self._parts),
        )

    def _share_of_samples(self) -> Share:
        account = self.diagnostics.account
        return Share(str(self.case.trace), None, account.read, account.used, _drops(account))

    @property
    def is_empty(self) -> bool:
        return not self.samples().weight

    @property
    def density(self) -> float | None:
        """As LLVM's tool computes it. None if it has no such figure for this product."""
        return None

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
    def why_unverified(self, entry: Entry) -> str:
        """Why a tool may rightly differ on this entry. Mostly empty."""

    @abstractmethod
    def witness(self, comparison: Comparison) -> Witness | None:
        """Trace the largest difference back to code and to a sample."""

    def source_of(self, entry: Entry) -> str:
        """The `file:line` that an entry counts, if debug info tells."""
        return ""

    # The binary and its recording.

    @property
    @abstractmethod
    def elf(self) -> Elf: ...

    @property
    def source_image(self) -> Image | None:
        """The binary with its debug info, if the product depends on that."""
        return None

    @cached_property
    def code_image(self) -> Image:
        """The binary's instructions and functions."""
        return Image(self.case.binary, Diagnostics(), use_probes=False)

    @abstractmethod
    def branch_counts(self) -> Counter[tuple[int, int]]:
        """The input's taken branches, by the ELF addresses of source and target."""

    @property
    def uses_branches(self) -> bool:
        return True

    @property
    def uses_stacks(self) -> bool:
        return False

    @abstractmethod
    def placer(self, trace: Trace, diagnostics: Diagnostics) -> Placer:
        """What finds each sample's bias, under the case's flags."""

    def as_identified(self, events: Events) -> Events:
        """The events without what the flags say to ignore in telling the binary from others."""
        return events

    @abstractmethod
    def needs_mmap_record(self) -> bool:
        """Whether LLVM's tool does, even for a binary at its preferred address."""

    def flag_for_bias(self, bias: int) -> str:
        """How to tell the drop-in where the binary was loaded, if it can be told."""
        return ""

    @classmethod
    def requirement(cls, elf: Elf) -> Requirement | None:
        return None

    def misread_debug_info(self) -> Iterator[Cause]:
        """Forms of this binary's DWARF that the reference reads, and LLVM's tool does not."""
        yield from ()

    # What ground truth can judge.

    @property
    def is_exhaustive(self) -> bool:
        """Whether the product has each count of the samples once, under its function's name."""
        return False

    @property
    def false_calls(self) -> set[tuple[str, str]]:
        """The callers and callees of the calls that a followed miscount invents."""
        return set()

    def for_counters(self) -> "Reference | None":
        """The conversion whose product is the counters with whole contexts, if it has any."""
        return None

    # The tool's side.

    @classmethod
    def reads_architecture(cls, architecture: str, llvm_version: int) -> bool:
        return True

    def litters_beside_input(self, tool: Tool) -> bool:
        """Whether the tool would leave files of its own in the trace's folder."""
        return False

    @abstractmethod
    def tool_arguments(self, tool: Tool, stage: Stage, trace: Path, out: Path) -> list[str]:
        """Make `tool` convert `trace` up to `stage`."""

    def arguments_for_more(self, tool: Tool, traces: Sequence[Path]) -> list[str] | None:
        """Make `tool` count these in the same run too. None if it takes one recording."""
        return None

    def merge_command(self, stage: Stage) -> list[str]:
        """LLVM's program that merges this stage's outputs, with the flags that keep their form."""
        return [self.kind.merger.command, *self.kind.merger.arguments]

    def for_profile(self, output: Output) -> Self:
        """With the flags that a ready profile shows it was made with."""
        return self

    @classmethod
    def flags_for_file(cls, kind: FileKind) -> tuple[str, ...]:
        """Those without which no tool writes a file of this kind."""
        return ()

    def flags_suggested_by(self, output: Output) -> list[str]:
        """Those that the case lacks, and that would give a profile of this form."""
        return []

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


def through(value: T, changes: Iterable[Callable[[T], T] | None]) -> T:
    for change in filter(None, changes):
        value = change(value)
    return value


def require_same_files(option: str, in_flags: Iterable[Path | None], given: Sequence[Path]) -> None:
    def identities(paths: Iterable[Path]) -> Counter[object]:
        return Counter((p.stat().st_dev, p.stat().st_ino) if p.exists() else p for p in paths)

    named = list(filter(None, in_flags))
    if named and identities(named) != identities(given):
        ours, theirs = (" and ".join(map(str, paths)) for paths in (given, named))
        raise UsageError(
            f"FLAGS name {theirs}, but {option} is {ours}",
            remedy=f"give each file with {option}, and leave it out of FLAGS",
        )


def _drops(account: Account) -> dict[str, int]:
    return {str(reason): count for reason, count in (+account.dropped).most_common()}
