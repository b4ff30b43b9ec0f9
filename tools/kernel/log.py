"""The taken branches in the log of qemu-system-x86_64 `-d in_asm,exec,nochain,int`.

qemu lists a block of code when it translates it, and prints a `Trace` line each time it starts
it. The listing has the code as it runs, with the kernel's patches.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import iced_x86
from iced_x86 import FlowControl

_STARTED = re.compile(rb"Trace \d+: (\S+) \[\w+/(\w+)/")
_LISTED = re.compile(rb"0x\w+: ((?: [0-9a-f]{2}\b)+)")
_INTERRUPTED = re.compile(rb" *\d+: v=\w+ .* pc=(\w+) ")
_ABANDONED = (b"Stopped execution", b"cpu_io_recompile")

Branch = tuple[int, int]


class _Block(NamedTuple):
    start: int
    last: int
    end: int
    flow: int

    @classmethod
    def decode(cls, start: int, code: bytes) -> "_Block":
        *_, last = iced_x86.Decoder(64, code, ip=start)
        return cls(start, last.ip, last.next_ip, last.flow_control)

    def branches_to(self, address: int) -> bool:
        """`rep movs` starts itself again, and blocks also end where nothing branches."""
        if self.flow == FlowControl.CONDITIONAL_BRANCH:
            return address != self.end
        return self.flow not in (FlowControl.NEXT, FlowControl.EXCEPTION)


def taken_branches(lines: Iterable[bytes]) -> Iterator[Branch]:
    """As in a CPU's records, an interrupt is a branch from the instruction that it came before."""
    by_host_address: dict[bytes, _Block] = {}
    listing = b""
    running: _Block | None = None
    interrupted: int | None = None
    is_fault = False
    for line in lines:
        if started := _STARTED.match(line):
            host_address, start = started[1], int(started[2], 16)
            if listing:
                by_host_address[host_address], listing = _Block.decode(start, listing), b""
            if interrupted is not None:
                yield interrupted, start
            elif running and running.branches_to(start):
                yield running.last, start
            running, interrupted = by_host_address[host_address], None
        elif listed := _LISTED.match(line):
            listing += bytes.fromhex(listed[1].decode())
        elif line.startswith(b"IN:"):
            listing = b""
        elif line.startswith(_ABANDONED):
            running = None  # It did not reach its end, and the rest will be logged as a block.
        elif line.startswith(b"check_exception"):
            is_fault = True
        elif interrupt := _INTERRUPTED.match(line):
            interrupted = int(interrupt[1], 16)
            if running and running.branches_to(interrupted):
                cut_short = is_fault and running.start <= interrupted < running.end
                if not cut_short:
                    yield running.last, interrupted
            running, is_fault = None, False
