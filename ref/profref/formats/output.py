"""Writing a file so that it is either complete or untouched."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from profref.diagnostics import InputError


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` if the block ends without an exception.

    `-` is standard output. Like a pipe or a device, it cannot be replaced and is written directly.
    """
    try:
        if str(path) == "-":
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(path):
            with path.open("ab") as out:
                yield out
        else:
            with _replacing(path.resolve()) as out:
                yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            path,
            f"cannot write: {error.strerror or error}",
            remedy="choose an output file in a writable folder with free space",
        ) from error


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    for path in inputs:
        with suppress(OSError):
            if path is not None and output.is_file() and output.samefile(path):
                raise InputError(
                    output, "the output is also an input", remedy="choose another output file"
                )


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
