"""One thread's log.

qemu lists a block of code under `IN:` when it translates it, and prints a `Trace` line each time
it runs it. Threads share translations, so a block may be listed in another thread's log.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from profaudit.truth.errors import RecordError, UnrecordableError
from profaudit.truth.execution import Origin
from profaudit.truth.recording import Block, Recording

_EXECUTED = re.compile(rb"Trace \d+: (\S+ \[[0-9a-f]+/([0-9a-f]+)/)")
_LISTED = re.compile(rb"0x([0-9a-f]+): ((?: [0-9a-f]{8}\b)|(?: [0-9a-f]{2}\b)+)")
_STOPPED = re.compile(r"Stopped execution of TB chain before \S+ \[(?:0x)?([0-9a-f]+)\]")
_CALL = re.compile(r"\d+ (\w+)\((.*?)\)(?: = .*|page layout changed.*)?")
_INTERRUPTED_CALL = re.compile(r"\d+ (\w+)\((.*?)\)")
"""In a shared log, a new thread may write before the call that made it has printed its result."""
_RESULT = re.compile(r" = (0x[0-9a-f]+|-?\d+)(?: errno=.*)?$")
_SIGNAL = re.compile(r"--- (SIG\w+|\d+) ")
_FAULT = re.compile(r"--- (SIG(?:SEGV|BUS|FPE|ILL|TRAP)) .*si_addr")
_HANDLER_BEGINS = re.compile(r"user_setup(_rt)?_frame ")
_HANDLER_ENDS = re.compile(r"(\d+ \w+\(.*\))?user_do(_rt)?_sigreturn ")
_NEW_STACK = re.compile(r"child_stack=0x0*[1-9a-f]")
_CLONES = ("clone", "fork", "vfork")


@dataclass
class Translations:
    """What a process and its forks have translated."""

    by_trace: dict[bytes, Block] = field(default_factory=dict)
    """By the part of a `Trace` line that is the same in every thread."""
    by_address: dict[int, Block] = field(default_factory=dict)
    """The newest."""


class LogReader:
    def __init__(
        self, recording: Recording, translations: Translations, *, follows_children: bool
    ) -> None:
        self.recording = recording
        """The thread's own, or that of the signal handler that it is in."""
        self.branches = 0
        self.has_exited = False
        self.children: list[tuple[int, LogReader]] = []
        """The readers for the threads and processes that it started, each with the real id."""
        self._translations = translations
        self._follows_children = follows_children
        self._interrupted: list[Recording] = []
        self._block_of_line: dict[bytes, Block] = {}
        self._listing: list[tuple[int, bytes]] | None = None
        self._unfinished_call: tuple[str, str] | None = None
        self._fault: str | None = None

    def read(self, lines: Iterator[bytes], *, can_wait: bool) -> bytes | None:
        """Stops at a line that needs more of another thread's log, and returns it."""
        while True:
            recording = self.recording
            before = len(recording.history)
            line = self._read_known(lines, recording)
            self.branches += len(recording.history) - before
            if line is None:
                return None
            if not (executed := _EXECUTED.match(line)):
                self._read_other(line)
            elif block := self._block(executed[1], int(executed[2], 16), can_wait):
                self._block_of_line[line] = block
                before = len(recording.history)
                self._read_known(iter([line]), recording)
                self.branches += len(recording.history) - before
            else:
                return line

    def _read_known(self, lines: Iterator[bytes], recording: Recording) -> bytes | None:
        """Nearly every line repeats a `Trace` line, and costs two look-ups. Returns any other."""
        block_of, step_of = self._block_of_line.get, recording.step_of_blocks.get
        run, record = recording.run, recording.history.append
        for line in lines:
            block = block_of(line)
            if block is None:
                return line
            if run and block.start != (last := run[-1]).falls_to:
                if block.start == last.repeats_at:
                    continue
                step = step_of((run[0], last, block))
                record(recording.add_step(block) if step is None else step)
                run.clear()
            run.append(block)
        return None

    def _block(self, key: bytes, address: int, can_wait: bool) -> Block | None:
        known = self._translations
        listing, self._listing = self._listing, None
        if listing and listing[0][0] == address:
            code = b"".join(part for _, part in listing)
            if address not in known.by_address or known.by_address[address].code != code:
                architecture = self.recording.process.launch.program.architecture
                known.by_address[address] = Block(address, code, architecture)
            known.by_trace[key] = known.by_address[address]
        if key in known.by_trace:
            return known.by_trace[key]
        if can_wait and listing is None:
            return None
        if address not in known.by_address:
            raise RecordError(
                f"qemu ran code at {address:#x} without listing its bytes",
                remedy="use a qemu-user that was built with capstone, such as Debian's",
            )
        return known.by_address[address]

    def _read_other(self, line: bytes) -> None:
        if line.startswith(b"IN:"):
            self._listing = []
        elif self._listing is not None and (listed := _LISTED.match(line)):
            address = int(listed[1], 16)
            if not self._listing and address in self._translations.by_address:
                self._block_of_line.clear()  # The same line may now stand for other code.
            # A unit is a byte or a little-endian word.
            code = b"".join(bytes.fromhex(unit.decode())[::-1] for unit in listed[2].split())
            self._listing.append((address, code))
        elif line and not line.startswith(b"-----"):
            self._read_event(os.fsdecode(line))

    def _read_event(self, line: str) -> None:
        recording = self.recording
        if not recording.process.is_loaded:
            recording.add_mappings(recording.process.load(line))
        elif stopped := _STOPPED.match(line):
            # The block did not run, and will be logged again.
            if recording.run and recording.run[-1].start == int(stopped[1], 16):
                recording.run.pop()
        elif _SIGNAL.match(line):
            fault = _FAULT.match(line)
            self._fault = fault[1] if fault else None
        elif _HANDLER_BEGINS.match(line):
            self._begin_handler()
        elif _HANDLER_ENDS.match(line):
            self.recording = self._interrupted.pop() if self._interrupted else recording
        else:
            self._read_call(line)

    def _begin_handler(self) -> None:
        recording = self.recording
        if self._fault:
            raise self._refusal(
                f"handles {self._fault}",
                "record a workload that does not fault: the log does not show which "
                "instruction did",
            )
        self._interrupted.append(recording)
        self.recording = recording.begin(Origin.SIGNAL, recording.process)

    def _read_call(self, line: str) -> None:
        if call := _CALL.fullmatch(line) or _INTERRUPTED_CALL.match(line):
            self._unfinished_call = (call[1], call[2])
            self._enter(call[1])
        # A change of the page layout is logged between a call and its result.
        if self._unfinished_call and (result := _RESULT.search(line)):
            (name, arguments), self._unfinished_call = self._unfinished_call, None
            if int(result[1], 0) >= 0:
                self._leave(name, arguments, int(result[1], 0))

    def _enter(self, name: str) -> None:
        if name == "exit":
            self.has_exited = True
        elif name == "exit_group":
            self.recording.process.is_over = True
        elif name in (*_CLONES, "execve", "execveat") and not self._follows_children:
            raise self._refusal(
                f"calls {name} on this machine",
                "record on an x86-64 host that allows ptrace and seccomp, and not under a debugger",
            )

    def _leave(self, name: str, arguments: str, result: int) -> None:
        recording = self.recording
        if name not in _CLONES:
            recording.add_mappings(recording.process.call(name, arguments, result))
            return
        if "CLONE_THREAD" in arguments:
            child = recording.begin(Origin.THREAD, recording.process)
        else:
            same_stack = not _NEW_STACK.search(arguments)
            child = recording.begin(Origin.FORK, recording.process.forked(), same_stack=same_stack)
        self.children.append((result, LogReader(child, self._translations, follows_children=True)))

    def _refusal(self, deed: str, remedy: str) -> UnrecordableError:
        program = self.recording.process.launch.program.path
        return UnrecordableError(f"{program}: cannot record a program that {deed}", remedy=remedy)
