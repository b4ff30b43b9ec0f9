"""Stack frames as run-time addresses. perf 6.1 prints user frames as offsets into their files."""

from collections.abc import Sequence
from pathlib import Path

from profref.diagnostics import Diagnostics
from profref.formats.forms import Form
from profref.formats.perfscript.syntax import AddressLine
from profref.formats.perfscript.tasks import NEAR, Tasks
from profref.model.layout import KERNEL_SPACE, PAGE_SIZE
from profref.model.trace import BranchRecord


class FrameResolver:
    def __init__(self, path: Path, tasks: Tasks, diagnostics: Diagnostics) -> None:
        self._path = path
        self._tasks = tasks
        self._diagnostics = diagnostics
        self._offsets = False
        """What the last stack that told us used."""
        self._warned = False

    def resolve(
        self, frames: Sequence[AddressLine], branches: Sequence[BranchRecord], pid: int | None
    ) -> tuple[int, ...]:
        target = branches[0].target if branches else None
        leaf = frames[0]
        if leaf.symbol or leaf.dso:
            Form.SYMBOLS_IN_STACKS.note(self._diagnostics.account)
            # An inlined function's line repeats the address of the real frame after it.
            frames = [frame for frame in frames if frame.dso != "inlined"] or frames
        stack = tuple([frame.value for frame in frames])
        if frames[0].dso:
            stack = self._through_dsos(frames, target, pid) or stack
        if target is not None and not self._warned and self._is_offset(stack, target):
            self._warned = True
            Form.FILE_OFFSET_FRAMES.note(self._diagnostics.account)
            self._diagnostics.warn(
                "file-offset-frames",
                f"{self._path}: stack frames are file offsets, as perf 6.1 prints them, and nothing"
                " says of which file, so the callers are lost. Pass the perf.data file itself, or"
                " print it with `perf script -F ip,dso,brstack --show-mmap-events`",
            )
        return stack

    def _through_dsos(
        self, frames: Sequence[AddressLine], target: int | None, pid: int | None
    ) -> tuple[int, ...] | None:
        """The stack, if its frames are offsets."""
        if pid is None and target is not None and (home := self._tasks.mapping_at(target)):
            pid = home.pid
        readings = [self._tasks.readings(frame.value, frame.dso, pid) for frame in frames]
        moved = [reading.if_offset for reading in readings]
        as_offsets = len(moved) - moved.count(None)
        # Kernel frames are addresses either way.
        as_addresses = sum(
            reading.is_address and frame.value < KERNEL_SPACE
            for reading, frame in zip(readings, frames, strict=True)
        )
        if as_offsets != as_addresses:
            self._offsets = as_offsets > as_addresses
        elif target is not None and moved[0] is not None:
            # In a large fixed-address binary both readings fit. The leaf follows the last branch.
            self._offsets = abs(moved[0] - target) < abs(frames[0].value - target)
        if not (self._offsets and as_offsets):
            return None
        Form.FILE_OFFSET_FRAMES.note(self._diagnostics.account)
        return tuple(f.value if new is None else new for f, new in zip(frames, moved, strict=True))

    def _is_offset(self, stack: tuple[int, ...], target: int) -> bool:
        """Whether the leaf lies just past the newest branch's target only if read as an offset."""
        leaf = stack[0]
        if leaf > target - NEAR:
            return False
        mapping = self._tasks.mapping_at(target)
        if mapping is None:
            return (leaf - target) % PAGE_SIZE < 64 and not self._tasks.mapping_at(leaf)
        return 0 <= leaf - (target - mapping.start + mapping.file_offset) < PAGE_SIZE
