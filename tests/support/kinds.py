"""One run of one PIE, recorded in many ways. Each must give the plain recording's profile."""

import shutil
from dataclasses import replace

from profref.image.elf import Elf
from profref.model.trace import Comm, Exit, Fork, Mmap
from support import INPUTS
from support.causes import PID, moved, recording, save

BINARY = INPUTS / "profgen" / "calls-pie"
BUILD_ID = Elf(BINARY).build_id
(MAP,), SAMPLES = recording("profgen/calls-pie.perfscript")
EARLY, LATE = SAMPLES[:13], SAMPLES[13:]
CHILD, GRANDCHILD = PID + 1, PID + 2
FAR = 0x300000


def load(pid=PID, distance=0, **changes):
    return replace(MAP, pid=pid, start=MAP.start + distance, **changes)


def stranger(pid, **changes):
    """Another program at the binary's address, and samples of it that fit the binary's code."""
    return [load(pid, **{"path": "/usr/bin/stranger"} | changes), *moved(EARLY, pid=pid)]


def execs(pid):
    return Comm(pid, "again", by_exec=True)


MEMBERS = {
    "plain": [MAP, *SAMPLES],
    # Processes.
    "two-at-once": [MAP, load(CHILD, FAR), *EARLY, *moved(LATE, FAR, CHILD)],
    "two-in-turn": [MAP, *EARLY, Exit(PID), load(CHILD, FAR), *moved(LATE, FAR, CHILD)],
    "two-at-one-address": [MAP, load(CHILD), *EARLY, *moved(LATE, pid=CHILD)],
    "fork": [MAP, *EARLY, Fork(CHILD, PID), *moved(LATE, pid=CHILD)],
    "daemon": [
        *(MAP, *EARLY, Fork(CHILD, PID), Exit(PID), Fork(GRANDCHILD, CHILD), Exit(CHILD)),
        *moved(LATE, pid=GRANDCHILD),
    ],
    "fork-then-exec": [
        *(MAP, *EARLY, Fork(CHILD, PID), *moved(LATE, pid=CHILD)),
        *(execs(CHILD), *stranger(CHILD)),
    ],
    "fork-then-exec-itself": [
        *(MAP, Fork(CHILD, PID), *moved(EARLY, pid=CHILD)),
        *(execs(CHILD), load(CHILD, FAR), *moved(LATE, FAR, CHILD)),
    ],
    "exec-itself": [MAP, *EARLY, execs(PID), load(distance=FAR), *moved(LATE, FAR)],
    "exec-another": [MAP, *SAMPLES, execs(PID), *stranger(PID)],
    "exec-from-another": [*stranger(PID), execs(PID), MAP, *SAMPLES],
    "pid-reused": [
        MAP,
        *EARLY,
        Exit(PID),
        Fork(PID, 1),
        execs(PID),
        load(PID, FAR),
        *moved(LATE, FAR),
    ],
    "stranger-at-one-address": [MAP, *stranger(CHILD), *SAMPLES],
    # Address layouts.
    "high": [load(distance=0x7F00_0000_0000), *moved(SAMPLES, 0x7F00_0000_0000)],
    "low": [load(distance=0x11000 - MAP.start), *moved(SAMPLES, 0x11000 - MAP.start)],
    "reopened": [MAP, *EARLY, load(distance=FAR), *moved(LATE, FAR)],
    "mapped-twice": [MAP, *EARLY, MAP, *LATE],
    "huge-pages": [MAP, Mmap(PID, MAP.start, MAP.size, 0, "//anon"), *SAMPLES],
    "data-mappings": [
        *(load(distance=-0x1000, executable=False), MAP),
        *(load(distance=0x1000, executable=False, writable=True), *SAMPLES),
    ],
    # The file's identity.
    "deleted": [load(path=f"{MAP.path} (deleted)"), *SAMPLES],
    "deleted-later": [
        *(MAP, *EARLY, load(CHILD, path=f"{MAP.path} (deleted)")),
        *moved(LATE, pid=CHILD),
    ],
    "renamed": [load(path="/opt/old-name", build_id=BUILD_ID), *SAMPLES],
    "two-folders": [MAP, *EARLY, load(CHILD, path="/opt/calls-pie"), *moved(LATE, pid=CHILD)],
    "space-in-folder": [load(path="/my app/calls-pie"), *SAMPLES],
    "namesake": [
        *(load(build_id=BUILD_ID), *SAMPLES),
        *stranger(CHILD, path="/old/calls-pie", build_id=bytes(range(1, 21))),
    ],
    "symlink": [MAP, *SAMPLES],
}


def member(name, folder, suffix=".data"):
    """Its binary and its trace."""
    binary = BINARY
    if name == "symlink":
        binary = folder / "current"
        binary.symlink_to("release")
        (folder / "release").symlink_to(shutil.copy(BINARY, folder))
    return binary, save(folder / f"{name}{suffix}", MEMBERS[name], pids=True)
