"""Run a program under qemu-user, and read the log from a pipe as it is written."""

import fcntl
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from profaudit.truth.errors import RecordError, UnrecordableError
from profaudit.truth.execution import Execution
from profaudit.truth.log import LogReader
from profaudit.truth.process import Process
from profaudit.truth.program import Program, read_program

_LOG_ITEMS = "in_asm,exec,nochain,page,strace"
_PIPE_SIZE = 1 << 20
_Stream = IO[bytes] | int | None


def record(
    command: Sequence[str | Path],
    *,
    timeout: float | None = None,
    max_branches: int | None = None,
    sysroot: Path | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: _Stream = None,
    stdout: _Stream = None,
    stderr: _Stream = None,
) -> Execution:
    """Run `command` to its end, or stop it after `max_branches` taken branches."""
    cwd = (cwd or Path()).resolve()
    program = read_program(_find(str(command[0]), cwd))
    root, loader = _find_loader(program, sysroot)
    process = Process(program, loader, root, cwd)
    reader = LogReader(program.architecture, process)
    emulator = _emulator(program, root)
    deadline = None if timeout is None else time.monotonic() + timeout

    read_end, write_end = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(read_end, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
    log = ["-d", _LOG_ITEMS, "-D", f"/dev/fd/{write_end}"]
    arguments = ["-0", str(command[0]), str(program.path), *map(str, command[1:])]
    try:
        child = subprocess.Popen(
            [*emulator, *log, *arguments],
            pass_fds=[write_end],
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
        )
    except OSError as error:
        os.close(read_end)
        raise RecordError(f"{emulator[0]}: {error.strerror}", remedy="reinstall qemu") from error
    finally:
        os.close(write_end)

    status = None
    try:
        for lines in _batches(read_end, deadline):
            reader.read(lines)
            if max_branches is not None and len(reader.history) >= max_branches:
                del reader.history[max_branches:]
                break
        else:
            status = child.wait(_remaining(deadline))
            _check_ending(program, process, status)
    except (TimeoutError, subprocess.TimeoutExpired):
        raise RecordError(
            f"{program.path}: still running after {timeout:g} seconds",
            remedy="shorten the workload, raise --timeout, or stop early with --max-branches",
        ) from None
    finally:
        child.kill()
        child.wait()
        os.close(read_end)

    return Execution(
        program=program.path.resolve(),
        architecture=program.architecture.name,
        bias=process.bias,
        interpreter=loader.path.resolve() if loader else None,
        mappings=tuple(m for m in process.mappings if m.time <= len(reader.history)),
        steps=reader.steps,
        history=reader.history,
        tail=() if status is None else reader.tail(),
        exit_status=status,
    )


def _find(name: str, cwd: Path) -> Path:
    """As a shell would, but a program in the current folder needs no `./`."""
    found = None if "/" in name else shutil.which(name)
    return Path(found).absolute() if found else cwd / name


def _find_loader(program: Program, sysroot: Path | None) -> tuple[Path | None, Program | None]:
    """The sysroot to run in, and the dynamic loader."""
    if program.interpreter is None:
        return (sysroot.resolve() if sysroot else None), None
    cross = Path(f"/usr/{program.architecture.name}-linux-gnu")
    for root in [sysroot.resolve()] if sysroot else [Path("/"), cross]:
        path = root / program.interpreter.lstrip("/")
        if path.exists():
            return root, read_program(path)
    raise RecordError(
        f"{program.path}: cannot find its dynamic loader, {program.interpreter}",
        remedy="name the folder that holds the program's libraries with --sysroot",
    )


def _emulator(program: Program, root: Path | None) -> list[str]:
    name = f"qemu-{program.architecture.name}"
    path = shutil.which(name) or shutil.which(f"{name}-static")
    if path is None:
        raise UnrecordableError(f"{name} is not installed", remedy="install qemu-user")
    if not os.access(program.path, os.X_OK):
        raise RecordError(f"{program.path}: is not executable", remedy="run chmod +x on it")
    # The seed fixes the bytes that the kernel would draw at random for the process.
    return [path, *program.architecture.qemu_flags, "-seed", "1", "-L", str(root or "/")]


def _batches(pipe: int, deadline: float | None) -> Iterator[list[bytes]]:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    unfinished = b""
    while True:
        left = _remaining(deadline)
        if not poller.poll(None if left is None else min(left, 3600) * 1000):
            continue
        data = os.read(pipe, _PIPE_SIZE)
        if not data:
            yield [unfinished]
            return
        *lines, unfinished = (unfinished + data).split(b"\n")
        yield lines
        if len(data) < _PIPE_SIZE // 16:
            time.sleep(0.002)  # qemu writes line by line; waking for each would slow it down.


def _remaining(deadline: float | None) -> float | None:
    if deadline is None:
        return None
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


def _check_ending(program: Program, process: Process, status: int) -> None:
    if status < 0:
        raise RecordError(
            f"{program.path}: was killed by signal {-status} ({signal.strsignal(-status)})",
            remedy=f"check that it runs under qemu-{program.architecture.name} on its own",
        )
    if not process.mappings:
        raise RecordError(
            f"{program.path}: qemu could not start it (exit status {status})",
            remedy="see qemu's message above",
        )
    if not process.exited:
        raise UnrecordableError(
            f"{program.path}: qemu's log ends before the program does",
            remedy="keep the program from closing file descriptors that it did not open",
        )
