"""Tell what kind of line each is, parse it, and hand it to the assembler."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from profref import limits
from profref.diagnostics import Diagnostics, InputError
from profref.formats.damage import Damage
from profref.formats.forms import Form
from profref.formats.memo import Memo
from profref.formats.perfscript import syntax
from profref.formats.perfscript.assembler import Assembler
from profref.formats.perfscript.columns import Columns, parse_columns
from profref.formats.perfscript.syntax import DamagedLine
from profref.formats.perfscript.tasks import MARK, Tasks, holds_sample
from profref.formats.source import Source, quote
from profref.model.trace import BranchRecord, Event

_COMMENT = re.compile(r"\s*(?://|;|#(?!\S+ .*\d\.\d{6,9}: ))")  # A comm may start with `#`.
_GARBLED_ADDRESS = re.compile(r"(?:\t\s*|\s{4,})(?=\S*\d)[^\s:\[/]+|\t\s*\w+\s+[0-9a-fA-F]{4,}")
_SHORT = 256
"""A line this short is worth remembering."""


def read_perfscript(source: Source, diagnostics: Diagnostics, damage: Damage) -> Iterator[Event]:
    reader = Reader(source, diagnostics, damage)
    for lines in source.line_blocks():
        yield from reader.read(lines)
    yield from reader.finish()


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line)) and "\0" not in line


def _is_double_spaced(lines: list[str]) -> bool:
    return not any(above.strip() and below.strip() for above, below in pairwise(lines))


class Reader:
    def __init__(self, source: Source, diagnostics: Diagnostics, damage: Damage) -> None:
        self.source = source
        self.account = diagnostics.account
        self.damage = damage
        self.tasks = Tasks(self.account)
        self.samples = Assembler(source.path, self.tasks, diagnostics)
        self.branches = syntax.BranchParser()
        self.address_lines = Memo(syntax.parse_address_line, 1 << 16)
        self.known_columns: dict[str, Columns] = {}
        self.lines_read = 0

    def read(self, lines: list[str]) -> list[Event]:
        """The events that these next lines complete."""
        if self.lines_read == 0:
            self.samples.double_spaced = _is_double_spaced(lines)
        self.take_block(lines, self.lines_read + 1)
        self.lines_read += len(lines)
        events, self.samples.ready = self.samples.ready, []
        return events

    def finish(self) -> list[Event]:
        try:
            self.samples.finish(self.lines_read, finished=self.source.ends_in_newline)
        except DamagedLine as error:
            self.damaged(error, "", self.lines_read)
        return self.samples.ready

    def take_block(self, lines: list[str], first_number: int) -> None:
        run, known_address = self.samples.run, self.address_lines.get
        in_stack = False
        for number, line in enumerate(lines, first_number):
            address = known_address(line) if len(line) < _SHORT else None
            if address and in_stack and len(run) < limits.MAX_STACK_DEPTH:
                run.append(address)  # Most lines are one more frame, so this is a short cut.
                self.samples.run_end = number
                continue
            try:
                if address:
                    self.samples.add_address(address, number)
                else:
                    self.take(line, number)
            except DamagedLine as error:
                self.damaged(error, line, number)
            in_stack = bool(run and address and address.tabbed)

    def take(self, line: str, number: int) -> None:
        if not line or line.isspace():
            self.samples.add_blank()
        elif is_comment(line):
            self.account.tallies["skipped-lines"] += 1
        elif "_" in line and MARK in line and len(line) <= limits.MAX_MESSAGE_LENGTH:
            self.samples.end_run()
            self.known_columns.clear()
            if event := self.tasks.parse(line, number):
                self.samples.ready.append(event)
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
            self.samples.add_address(address, number)
            return
        if negative := syntax.parse_negative_line(line):
            self.samples.end_run()
            self.samples.add_address(negative, number)
            return
        if _GARBLED_ADDRESS.fullmatch(line.rstrip()) or (self.samples.in_stack and line[0] == "\t"):
            raise DamagedLine(f"expected an address in hexadecimal, found {quote(line.strip())}")
        columns = parse_columns(line, self.tasks)
        if columns.from_perf and columns.ip is not None:
            if self.samples.has_branches and not self.source.ends_in_newline:
                raise DamagedLine("the trace ends inside a sample")
            self.samples.add_flat(columns, (), number, indented=line[0].isspace())
        else:
            self.samples.add_text(line, number, from_perf=columns.from_perf)

    def take_branches(self, before: str, text: str, number: int) -> None:
        if "(" in text:
            Form.EXTRA_COLUMNS.note(self.account)
            text, dso = syntax.without_dsos(text)
        else:
            dso = ""
        branches = self.branches.parse(text, finished=self.source.ends_in_newline)
        self.samples.has_branches = True
        if dso:
            self.refuse_branch_offsets(branches[0].source, dso)
        if "\t" in text and "\t" in text.rstrip():
            Form.TABS_BETWEEN_BRANCHES.note(self.account)
        if before and not before.isspace():
            columns = self.known_columns.get(before) or self.new_columns(before, branches)
            self.samples.add_flat(columns, branches, number, indented=before[0].isspace())
        else:
            self.samples.add_branches(branches, before, number)

    def new_columns(self, text: str, branches: Sequence[BranchRecord]) -> Columns:
        syntax.refuse_debris(text)
        columns = parse_columns(text, self.tasks, branches)
        if columns.extra:
            Form.EXTRA_COLUMNS.note(self.account)
            if self.samples.last_located > 0 and columns.ip is None and len(text.split()) == 1:
                raise DamagedLine(
                    f"expected an address in hexadecimal, found {quote(text.strip())}"
                )
        if len(self.known_columns) >= 1 << 16:
            self.known_columns.clear()
        if len(text) < _SHORT:
            self.known_columns[text] = columns
        return columns

    def refuse_branch_offsets(self, source: int, dso: str) -> None:
        is_address, if_offset = self.tasks.readings(source, dso, None)
        if if_offset is not None and not is_address:
            cause = "the branches are file offsets (`-F brstackoff`), not addresses"
            raise DamagedLine(cause, syntax.PRINT_REMEDY)

    def damaged(self, error: DamagedLine, line: str, number: int) -> None:
        problem = InputError(
            self.source.path, error.cause, remedy=error.remedy, line=error.line or number
        )
        in_sample = MARK not in line or holds_sample(line)
        if not (self.samples.spoiled and in_sample):
            self.damage.found(problem, samples=int(in_sample))
        self.samples.reset()
        # What is left of a damaged stack must not pass for a whole one.
        at_end = syntax.FIRST_BRANCH.search(line) or line.rstrip().endswith("/")
        self.samples.spoiled = in_sample and not at_end
