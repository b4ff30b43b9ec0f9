"""Group the lines of a trace into events. A sample is one of:

    [count]                           [count]
    [columns] [ip] [branches]         [columns]
                                          frame ...
                                      [branches]

A line that holds only a number may be a count, a frame, a pid, or a sample with no branches.
Such lines wait in a `run` until the line that ends the run shows what they are.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from profref import limits
from profref.diagnostics import Diagnostics, InputError
from profref.formats.damage import Damage
from profref.formats.forms import Form
from profref.formats.memo import Memo
from profref.formats.perfscript import syntax
from profref.formats.perfscript.columns import Columns, parse_columns
from profref.formats.perfscript.frames import FrameResolver
from profref.formats.perfscript.syntax import AddressLine, DamagedLine
from profref.formats.perfscript.tasks import MARK, Tasks, holds_sample
from profref.formats.source import Source, quote
from profref.model.trace import BranchRecord, Event, Sample

_COMMENT = re.compile(r"\s*(?://|;|#(?!\S+ .*\d\.\d{6,9}: ))")  # A comm may start with `#`.
_GARBLED_ADDRESS = re.compile(r"(?:\t\s*|\s{4,})(?=\S*\d)[^\s:\[/]+|\t\s*\w+\s+[0-9a-fA-F]{4,}")
_SHORT = 256
"""A line this short is worth remembering."""
_NO_COLUMNS = Columns()


def read_perfscript(source: Source, diagnostics: Diagnostics, damage: Damage) -> Iterator[Event]:
    return _Reader(source, diagnostics, damage).events()


class _Reader:
    def __init__(self, source: Source, diagnostics: Diagnostics, damage: Damage) -> None:
        self.source = source
        self.diagnostics = diagnostics
        self.account = diagnostics.account
        self.damage = damage
        self.tasks = Tasks(self.account)
        self.frames = FrameResolver(source.path, self.tasks, diagnostics)
        self.branches = syntax.BranchParser()
        self.address_lines = Memo(syntax.parse_address_line, 1 << 16)
        self.known_columns: dict[str, Columns] = {}
        self.ready: list[Event] = []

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

    def events(self) -> Iterator[Event]:
        number = 0
        for lines in self.source.line_blocks():
            if number == 0:
                self.double_spaced = not any(a.strip() and b.strip() for a, b in pairwise(lines))
            self.take_block(lines, number + 1)
            number += len(lines)
            yield from self.ready
            self.ready.clear()
        try:
            self.finish(number)
        except DamagedLine as error:
            self.damaged(error, "", number)
        yield from self.ready

    def take_block(self, lines: list[str], first_number: int) -> None:
        run, known_address = self.run, self.address_lines.get
        in_stack = False
        for number, line in enumerate(lines, first_number):
            address = known_address(line) if len(line) < _SHORT else None
            if address and in_stack and len(run) < limits.MAX_STACK_DEPTH:
                run.append(address)  # Most lines are one more frame, so this is a short cut.
                self.run_end = number
                continue
            try:
                if address:
                    self.take_address(address, number)
                else:
                    self.take(line, number)
            except DamagedLine as error:
                self.damaged(error, line, number)
            in_stack = bool(run and address and address.tabbed)

    def take(self, line: str, number: int) -> None:
        if not line or line.isspace():
            self.gap += 1
            if self.spoiled and not self.double_spaced:
                self.reset()
        elif _COMMENT.match(line) and "\0" not in line:
            self.account.tallies["skipped-lines"] += 1
        elif "_" in line and MARK in line and len(line) <= limits.MAX_MESSAGE_LENGTH:
            self.end_run()
            self.known_columns.clear()
            if event := self.tasks.parse(line, number):
                self.ready.append(event)
        elif first := syntax.FIRST_BRANCH.search(line, 0, limits.MAX_MESSAGE_LENGTH):
            start = first.start()
            self.take_branches(line[:start], line[start:], number)
        else:
            self.take_other(line, number)

    def take_other(self, line: str, number: int) -> None:
        if len(line) > limits.MAX_MESSAGE_LENGTH:
            raise DamagedLine(f"a line of {len(line)} characters is no record: {quote(line)}")
        syntax.refuse_debris(line)
        parse = self.address_lines.__getitem__ if len(line) < _SHORT else syntax.parse_address_line
        if address := parse(line):
            self.take_address(address, number)
            return
        if negative := syntax.parse_negative_line(line):
            self.end_run()
            self.take_address(negative, number)
            return
        in_stack = bool(self.run) and self.run[-1].tabbed and self.gap <= self.double_spaced
        if _GARBLED_ADDRESS.fullmatch(line.rstrip()) or (in_stack and line[0] == "\t"):
            raise DamagedLine(f"expected an address in hexadecimal, found {quote(line.strip())}")
        columns = parse_columns(line, self.tasks)
        if columns.from_perf and columns.ip is not None:
            if self.has_branches and not self.source.ends_in_newline:
                raise DamagedLine("the trace ends inside a sample")
            self.add_flat(columns, (), number, indented=line[0].isspace())
        elif in_stack and not columns.from_perf:
            self.account.tallies["skipped-lines"] += 1  # A source line, or a message.
        else:
            if not self.run_is_count(above_indented=columns.from_perf and line[0].isspace()):
                self.end_run()
            self.drop_header()
            self.header = number, line

    def take_address(self, address: AddressLine, number: int) -> None:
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

    def take_branches(self, before: str, text: str, number: int) -> None:
        if "(" in text:
            Form.EXTRA_COLUMNS.note(self.account)
            text, dso = syntax.without_dsos(text)
        else:
            dso = ""
        branches = self.branches.parse(text, finished=self.source.ends_in_newline)
        self.has_branches = True
        if dso:
            self.refuse_branch_offsets(branches[0].source, dso)
        if "\t" in text and "\t" in text.rstrip():
            Form.TABS_BETWEEN_BRANCHES.note(self.account)
        if before and not before.isspace():
            columns = self.known_columns.get(before) or self.new_columns(before, branches)
            self.add_flat(columns, branches, number, indented=before[0].isspace())
            return
        if self.gap > 1 + self.double_spaced and not self.run_is_count():
            self.end_run()
        if self.spoiled:
            self.reset()
        elif self.run:
            self.add_stack(branches, before, number)
        else:
            if number == self.last_located + 1:
                self.warn_of_wrapping(number)
            self.add_flat(_NO_COLUMNS, branches, number, indented=False)

    def new_columns(self, text: str, branches: Sequence[BranchRecord]) -> Columns:
        syntax.refuse_debris(text)
        columns = parse_columns(text, self.tasks, branches)
        if columns.extra:
            Form.EXTRA_COLUMNS.note(self.account)
            if self.last_located > 0 and columns.ip is None and len(text.split()) == 1:
                raise DamagedLine(
                    f"expected an address in hexadecimal, found {quote(text.strip())}"
                )
        if len(self.known_columns) >= 1 << 16:
            self.known_columns.clear()
        if len(text) < _SHORT:
            self.known_columns[text] = columns
        return columns

    def add_flat(
        self, columns: Columns, branches: tuple[BranchRecord, ...], number: int, *, indented: bool
    ) -> None:
        weight = 1
        if self.run or self.header or self.spoiled:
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
        if self.tasks.is_code(first.value, branches):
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
                self.add_addresses()
        self.reset()

    def add_addresses(self) -> None:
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

    def finish(self, number: int) -> None:
        finished = self.source.ends_in_newline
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
                f"{self.source.path}:{number}: the last line has no newline; the trace may be cut",
            )

    def damaged(self, error: DamagedLine, line: str, number: int) -> None:
        problem = InputError(
            self.source.path, error.cause, remedy=error.remedy, line=error.line or number
        )
        in_sample = MARK not in line or holds_sample(line)
        if not (self.spoiled and in_sample):
            self.damage.found(problem, samples=int(in_sample))
        self.reset()
        # What is left of a damaged stack must not pass for a whole one.
        at_end = syntax.FIRST_BRANCH.search(line) or line.rstrip().endswith("/")
        self.spoiled = in_sample and not at_end

    def refuse_branch_offsets(self, source: int, dso: str) -> None:
        is_address, if_offset = self.tasks.readings(source, dso, None)
        if if_offset is not None and not is_address:
            cause = "the branches are file offsets (`-F brstackoff`), not addresses"
            raise DamagedLine(cause, syntax.PRINT_REMEDY)

    def warn_of_wrapping(self, number: int) -> None:
        if not self.account.tallies[Form.WRAPPED_LINES.tally]:
            Form.WRAPPED_LINES.note(self.account)
            self.diagnostics.warn(
                "wrapped-lines",
                f"{self.source.path}:{number}: these branches have no ip or stack, unlike those"
                f" above. If long lines were wrapped, counts are lost: {syntax.PRINT_REMEDY} again",
            )
