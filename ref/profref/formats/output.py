"""Writing a file so that it is either complete or untouched, and never over an input."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from profref.diagnostics import InputError

_inputs: list[set[tuple[int, int]]] = []
"""For each `protecting_inputs` that is open, the device and inode of each file that was read."""


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """In this block no output replaces a noted input. Many are only found on the way."""
    _inputs.append(set())
    try:
        yield
    finally:
        _inputs.pop()


def note_input(file: Path | int) -> None:
    """By its path or its descriptor."""
    if _inputs and (identity := _identity(file)):
        _inputs[-1].add(identity)


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` if the block ends without an exception.

    `-` is standard output. Like a pipe or a device, it cannot be replaced and is written directly.
    """
    try:
        if str(path) == "-":
            if sys.__stdout__ is None:
                raise InputError(path, "standard output is closed", remedy="name a file")
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(path):
            with path.open("ab") as out:
                yield out
        else:
            refuse_overwriting(path)
            with _replacing(path.resolve()) as out:
                yield out
                refuse_overwriting(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            path,
            f"cannot write: {error.strerror or error}",
            remedy="choose an output file in a writable folder with free space",
        ) from error


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    """`inputs` are yet to be read. To name them spares the work that would come first."""
    read = {*map(_identity, filter(None, inputs))}.union(*_inputs)
    if (identity := _identity(output)) and identity in read:
        raise InputError(output, "the output is also an input", remedy="choose another output file")


def _identity(file: Path | int) -> tuple[int, int] | None:
    """Of a regular file, under whatever name."""
    with suppress(OSError, ValueError):
        found = os.stat(file)  # noqa: PTH116
        if stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None


def _is_stream(path: Path) -> bool:
    # /dev/stdout may lead to a regular file, but the shell holds that one open.
    return str(path).startswith(("/dev/std", "/dev/fd/", "/proc/")) or (
        path.exists() and not path.is_file()
    )


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    temporary = path.with_name(f".profref-{os.urandom(6).hex()}.tmp")
    nameless = _open_nameless(path.parent)
    try:
        with nameless or temporary.open("xb") as out:
            yield out
            out.flush()
            if nameless:
                _give_name(out, temporary)
        with suppress(FileNotFoundError):
            temporary.chmod(stat.S_IMODE(path.stat().st_mode))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file that not even SIGKILL leaves behind, where the system has them."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _give_name(nameless: BinaryIO, path: Path) -> None:
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(nameless.fileno()), path, src_dir_fd=descriptors, follow_symlinks=True)
    finally:
        os.close(descriptors)
