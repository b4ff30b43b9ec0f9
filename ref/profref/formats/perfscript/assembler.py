"""Put the lines of a sample together. A sample is one of:

    [count]                           [count]
    [columns] [ip] [branches]         [columns]
                                          frame ...
                                      [branches]

A line that holds only a number may be a count, a frame, a pid, or a sample with no branches.
Such lines wait in a `run` until the line that ends the run shows what they are.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from profref import limits
from profref.diagnostics import Diagnostics
from profref.formats.forms import Form
from profref.formats.perfscript import syntax
from profref.formats.perfscript.columns import Columns, parse_columns
from profref.formats.perfscript.frames import FrameResolver
from profref.formats.perfscript.syntax import AddressLine, DamagedLine
from profref.formats.perfscript.tasks import Tasks
from profref.formats.source import quote
from profref.model.trace import BranchRecord, Event, Sample

_NO_COLUMNS = Columns()


class Assembler:
    """Takes parsed lines with their numbers. Finished samples appear in `ready`."""

    def __init__(self, path: Path, tasks: Tasks, diagnostics: Diagnostics) -> None:
        self.path = path
        self.tasks = tasks
        self.diagnostics = diagnostics
        self.account = diagnostics.account
        self.frames = FrameResolver(path, tasks, diagnostics)
        self.ready: list[Event] = []

        # What the trace has been like so far.
        self.double_spaced = False
        self.has_stacks = self.has_branches = False
        self.last_located = -1
        """The line of the last branches that came with an ip or a stack."""

        # The sample in progress.
        self.header: tuple[int, str] | None = None
        """The last line that was no record. If frames follow, it holds their columns."""
        self.run: list[AddressLine] = []
        self.run_start = self.run_end = 0
        self.gap = 0
        """Blank lines since the end of the run."""
        self.spoiled = False
        """When salvaging: a line of this sample was damaged."""

    @property
    def in_stack(self) -> bool:
        return bool(self.run) and self.run[-1].tabbed and self.gap <= self.double_spaced

    @property
    def is_between_samples(self) -> bool:
        return not (self.run or self.header or self.spoiled)

    def add_blank(self) -> None:
        self.gap += 1
        if self.spoiled and not self.double_spaced:
            self.reset()

    def add_text(self, line: str, number: int, *, from_perf: bool) -> None:
        """A line with no address: the columns above a stack, or no record at all."""
        if self.in_stack and not from_perf:
            self.account.tallies["skipped-lines"] += 1  # A source line, or a message.
            return
        if not self.run_is_count(above_indented=from_perf and line[0].isspace()):
            self.end_run()
        self.drop_header()
        self.header = number, line

    def add_address(self, address: AddressLine, number: int) -> None:
        run = self.run
        if run and self.gap > self.double_spaced and not self.run_is_count():
            self.end_run()
        elif len(run) >= limits.MAX_STACK_DEPTH:
            if self.run_is_stack():
                raise DamagedLine(f"a stack is deeper than the limit of {len(run)} frames")
            self.end_run()
        elif run and address.tabbed and not run[-1].tabbed and self.last_is_header(address):
            self.drop_header()
            last = run.pop()
            self.header = self.run_end, f"{last.indent}{last.digits} {last.symbol}"
        if not run:
            self.run_start = number
        run.append(address)
        self.run_end, self.gap = number, 0

    def last_is_header(self, frame: AddressLine) -> bool:
        """Whether the number before a stack is a column of perf's: a pid, a period or a comm."""
        last = self.run[-1]
        if not last.maybe_decimal:
            return not last.padded
        # perf ends each column with a space, and a frame with none.
        return last.trailing_spaces > frame.trailing_spaces or self.is_id(last)

    def is_id(self, line: AddressLine) -> bool:
        return self.tasks.has_id_column and int(line.digits) in self.tasks.process_of

    def add_branches(self, branches: tuple[BranchRecord, ...], indent: str, number: int) -> None:
        """A line of nothing but branches. It ends a stack, if one is open."""
        if self.gap > 1 + self.double_spaced and not self.run_is_count():
            self.end_run()
        if self.spoiled:
            self.reset()
        elif self.run:
            self.add_stack(branches, indent, number)
        else:
            if number == self.last_located + 1:
                self.warn_of_wrapping(number)
            self.add_flat(_NO_COLUMNS, branches, number, indented=False)

    def add_flat(
        self, columns: Columns, branches: tuple[BranchRecord, ...], number: int, *, indented: bool
    ) -> None:
        weight = 1
        if not self.is_between_samples:
            if self.run and self.run[-1].tabbed and not self.gap:
                raise DamagedLine("a call stack is not followed by its line of branches")
            if self.run and self.is_count_of_flat(self.run[-1], branches, indented):
                weight = self.count(self.run.pop(), self.run_end, number)
            if self.run and not self.gap and branches and self.last_located < 0:
                Form.LONE_ADDRESS_FIRST.note(self.account)
            self.end_run()
        ip, pid, event, data_address, _, _ = columns
        if ip is not None and branches:
            self.last_located = number
        self.ready.append(Sample(branches, (), ip, pid, weight, data_address, event, number))

    def is_count_of_flat(
        self, line: AddressLine, branches: Sequence[BranchRecord], above_indented: bool
    ) -> bool:
        """The other readings are the ip, pid or period of a sample with no branches."""
        if not line.maybe_decimal or self.is_id(line) or (line.indent and line.trailing_spaces):
            return False
        return (above_indented and not line.indent) or not self.tasks.is_code(line.value, branches)

    def add_stack(self, branches: tuple[BranchRecord, ...], indent: str, number: int) -> None:
        frames, weight = self.run, 1
        if frames[0].maybe_decimal and self.is_count_of_stack(branches, indent):
            weight = self.count(frames.pop(0), self.run_start, self.run_start + 1)
        columns = _NO_COLUMNS
        if self.header and self.header[0] + 2 + self.double_spaced > self.run_start:
            columns = parse_columns(self.header[1], self.tasks)
            self.header = None
        stack = self.frames.resolve(frames, branches, columns.pid) if frames else ()
        if stack and branches:
            self.has_stacks, self.last_located = True, number
            if indent != " ":
                Form.CHANGED_INDENTATION.note(self.account)
            if frames[0].trailing_spaces:
                Form.TRAILING_SPACES.note(self.account)
            if number - self.run_start > len(frames) + 2 or number > self.run_end + 1:
                Form.SPLIT_SAMPLES.note(self.account)
        ip = stack[0] if stack else None
        address = columns.ip if columns.event else None
        self.ready.append(
            Sample(branches, stack, ip, columns.pid, weight, address, columns.event, self.run_start)
        )
        self.reset()

    def is_count_of_stack(self, branches: Sequence[BranchRecord], branch_indent: str) -> bool:
        """The other reading is the leaf frame. Only indentation tells them apart for sure."""
        first = self.run[0]
        next_indent = self.run[1].indent if len(self.run) > 1 else branch_indent
        if (next_indent and not first.indent) or first.value < 0:
            return True
        like_next_frame = len(self.run) > 1 and first.indent == next_indent != ""
        if like_next_frame or self.tasks.is_code(first.value, branches):
            return False
        raise DamagedLine(
            f"{quote(first.digits)} may be a count or an address:"
            " only indentation tells, and it has been changed",
            f"indent frames but not counts, or {syntax.PRINT_REMEDY} again",
            self.run_start,
        )

    def count(self, line: AddressLine, number: int, sample_number: int) -> int:
        count = int(line.digits)
        if not 0 < count <= limits.MAX_COUNT:
            fault = "negative" if count < 0 else "not between 1 and 2^64-1"
            raise DamagedLine(f"the count {count} is {fault}", line=number)
        for form, met in (
            (Form.CHANGED_INDENTATION, line.indent),
            (Form.TRAILING_SPACES, line.trailing_spaces),
            (Form.SPLIT_SAMPLES, sample_number > number + 1),
        ):
            if met:
                form.note(self.account)
        return count

    def run_is_count(self, *, above_indented: bool = False) -> bool:
        return len(self.run) == 1 and self.is_count_of_flat(self.run[0], (), above_indented)

    def run_is_stack(self) -> bool:
        return self.run[-1].tabbed or (self.has_stacks and not self.run[-1].padded)

    def end_run(self) -> None:
        """No branches follow: the run is one stack, or one sample to a line."""
        if self.run and not self.spoiled:
            if self.run_is_stack():
                self.add_stack((), "", self.run_end)
            else:
                self.add_lone_addresses()
        self.reset()

    def add_lone_addresses(self) -> None:
        weight = 1
        for index, line in enumerate(self.run):
            following = self.run[index + 1 : index + 2]
            above_indented = following and following[0].indent and not line.indent
            if line.maybe_decimal and above_indented and not self.is_id(line):
                weight = self.count(line, self.run_start + index, self.run_start + index + 1)
                continue
            is_ip = not line.maybe_decimal or self.tasks.is_code(line.value, ())
            ip = line.value if is_ip else None
            self.ready.append(Sample(ip=ip, weight=weight, place=self.run_start + index))
            weight = 1

    def drop_header(self) -> None:
        if self.header:
            self.account.tallies["skipped-lines"] += 1
            self.header = None

    def reset(self) -> None:
        self.drop_header()
        self.run.clear()
        self.spoiled = False

    def finish(self, number: int, *, finished: bool) -> None:
        """The trace has ended on line `number`, which has its newline if `finished`."""
        if self.run and not self.spoiled and not self.gap:
            if self.run_is_stack() or self.has_stacks:
                raise DamagedLine("the trace ends after a call stack, before its branches")
            if self.has_branches and (not finished or self.run_is_count()):
                raise DamagedLine("the trace ends inside a sample")
        last_line = self.header[1] if self.header and self.header[0] == number else ""
        # Every record has a digit, and few messages do.
        like_record = re.search(r"[0-9]|(?<!\S)PERF", last_line)
        if like_record and not finished:
            raise DamagedLine("the trace ends inside a record")
        self.end_run()
        if not finished:
            self.diagnostics.warn(
                "no-final-newline",
                f"{self.path}:{number}: the last line has no newline; the trace may be cut",
            )

    def warn_of_wrapping(self, number: int) -> None:
        if not self.account.tallies[Form.WRAPPED_LINES.tally]:
            Form.WRAPPED_LINES.note(self.account)
            self.diagnostics.warn(
                "wrapped-lines",
                f"{self.path}:{number}: these branches have no ip or stack, unlike those"
                f" above. If long lines were wrapped, counts are lost: {syntax.PRINT_REMEDY} again",
            )
