"""The one place that opens input: files, pipes and `-`, compressed or not, as bytes or as lines."""

import codecs
import io
import lzma
import re
import select
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from profref import limits
from profref.diagnostics import InputError
from profref.formats.forms import Form
from profref.formats.output import note_input

BLOCK_SIZE = 1 << 18
HEAD_SIZE = 1 << 16
_FILE_BUFFER = 1 << 18
_POLL_MILLISECONDS = 200
_COMPRESSIONS = {
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
}
ZSTD_STEP = 1024
"""zstandard cannot bound its output, so we bound its input: this much grows to 32 MiB at most."""


class Source:
    """An open input, decompressed. `head` holds its first bytes, and does not use them up."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self.forms: set[Form] = set()
        self.ends_in_newline = True
        """False from the moment that an unfinished last line is handed out."""
        self.head, self.stream = _peek(_reporting_errors(path, _interruptible(file)))
        compression = next((n for n, m in _COMPRESSIONS.items() if m.match(self.head)), None)
        if compression:
            self.forms.add(Form.COMPRESSED)
            read = _decompressor(compression, self.stream)
            self.head, self.stream = _peek(_reporting_errors(path, read, compression))
        self.file = file if not compression and not is_stream(path) and file.seekable() else None
        """The file itself, if it can be read at any offset."""
        self._lines_done = 0
        self._bytes_done = 0
        self._at_line_start = False

    def read(self) -> bytes:
        """All the rest. What may grow without end is refused at the limit."""
        if not self._may_grow():
            return self.stream.read()
        data = io.BytesIO()
        while block := self.stream.read(BLOCK_SIZE):
            if data.tell() + len(block) > limits.MAX_DECOMPRESSED_SIZE:
                raise InputError(
                    self.path,
                    f"grows past the limit of {limits.MAX_DECOMPRESSED_SIZE // limits.MIB} MiB",
                    remedy="if it really is that large, decompress it into a file first",
                )
            data.write(block)
        return data.getvalue()

    def line_blocks(self) -> Iterator[list[str]]:
        """Lines without their ends, many at a time. An unfinished last line comes alone.

        There is no limit on their number. This is for traces, which are never held in memory.
        """
        unfinished: list[str] = []
        length = 0
        for text in self._texts():
            lines = text.split("\n")
            length += len(lines[0])
            if length > limits.MAX_LINE_LENGTH:
                raise InputError(
                    self.path,
                    f"the line is longer than the limit of {limits.MAX_LINE_LENGTH // limits.MIB}"
                    f" MiB; it starts {quote(unfinished[0] or unfinished[1])}",
                    line=self._lines_done + 1,
                    remedy="check that this is the right file, and that it kept its line ends",
                )
            unfinished.append(lines[0])
            if len(lines) > 1:
                lines[0] = "".join(unfinished)
                unfinished = [lines.pop()]
                length = len(unfinished[0])
                self._lines_done += len(lines)
                yield lines
        if length:
            self.ends_in_newline = False
            yield ["".join(unfinished)]

    def lines(self) -> Iterator[str]:
        """For a file whose content is kept. It is held to the limit before a line is parsed."""
        if self._may_grow():
            self.stream = io.BytesIO(self.read())
        for block in self.line_blocks():
            yield from block

    def line_start(self) -> tuple[int, int] | None:
        """The file's descriptor and the offset of the next line, if another reader could start
        there. Ask between two of `line_blocks`."""
        return (self.file.fileno(), self._bytes_done) if self.file and self._at_line_start else None

    def skip(self, size: int, lines: int) -> None:
        """Go on after the lines that another reader took from `line_start`."""
        if self.file and size:
            self._bytes_done += size
            self._lines_done += lines
            self.file.seek(self._bytes_done)
            self.stream = io.BufferedReader(
                _Stream(b"", _reporting_errors(self.path, self.file.read)), BLOCK_SIZE
            )

    def _may_grow(self) -> bool:
        return Form.COMPRESSED in self.forms or (not self.file and self.path.is_char_device())

    def _texts(self) -> Iterator[str]:
        """The content in pieces, with LF line ends and no byte order mark."""
        encoding = text_encoding(self.head)
        if encoding != "utf-8":
            self.forms.add(Form.UTF16)
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
        while True:
            block = self.stream.read(BLOCK_SIZE)
            if self.file and encoding == "utf-8":
                block += self.stream.readline(BLOCK_SIZE)
                self._bytes_done += len(block)
                self._at_line_start = block.endswith(b"\n")
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                raise InputError(
                    self.path,
                    f"damaged {encoding.upper()} text: {error.reason}",
                    remedy="save the file again, as UTF-8",
                ) from None
            if decoder.newlines not in (None, "\n"):
                self.forms.add(Form.CARRIAGE_RETURNS)
            # Joining files leaves byte order marks in the middle, too.
            yield text.replace("\ufeff", "")
            if not block:
                return


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with _open(path) as file:
        yield Source(path, file)


def read_bytes(path: Path) -> bytes:
    with open_source(path) as source:
        return source.read()


def read_lines(path: Path) -> Iterator[str]:
    """Lines without their ends, whatever the compression, encoding and kind of line end."""
    with open_source(path) as source:
        yield from source.lines()


def is_stream(path: Path) -> bool:
    """Whether reading the input uses it up."""
    try:
        return str(path) == "-" or path.is_fifo() or path.is_socket() or path.is_char_device()
    except OSError:
        return False


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """The path itself, or a temporary copy if it can be read only once."""
    if not is_stream(path) and str(path) != "/dev/stdin":
        yield path
        return
    with _open(path) as file, ExitStack() as cleanup:
        try:
            copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "piped-input"
            with copy.open("wb") as out:
                shutil.copyfileobj(_Stream(b"", _interruptible(file)), out)
        except OSError as error:
            raise InputError(
                path,
                f"cannot keep a temporary copy: {error.strerror}",
                remedy="set TMPDIR to a folder with room, or pass a file",
            ) from None
        yield copy


def text_encoding(head: bytes) -> str:
    """Judge by the byte order mark, or by where ASCII characters have their zero bytes."""
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if head.startswith("\ufeff".encode(encoding)):
            return encoding
    if re.match(rb"(?:[\t-~]\0){4}", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[\t-~]){4}", head) else "utf-8"


def quote(text: str) -> str:
    """A short, printable piece of the input, for a message."""
    return repr(text[:60]) + ("..." if len(text) > 60 else "")


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    if str(path) == "-":
        if sys.stdin is None:
            raise InputError(path, "standard input is closed", remedy="pass a file")
        note_input(0)
        yield sys.stdin.buffer
        return
    try:
        file = path.open("rb", _FILE_BUFFER)
    except FileNotFoundError:
        raise InputError(path, "No such file or directory", remedy="check the path") from None
    except IsADirectoryError:
        raise InputError(
            path,
            "is a folder, not a file",
            remedy="name a file; for `perf record --threads`, save the output of `perf script`",
        ) from None
    except OSError as error:
        raise InputError(
            path, f"cannot open: {error.strerror}", remedy="check the path and its permissions"
        ) from None
    with file:
        note_input(path)
        yield file


Read = Callable[[int], bytes]


class _Stream(io.RawIOBase):
    """Some bytes already in hand, then whatever `read` gives."""

    def __init__(self, first: bytes, read: Read) -> None:
        self._ready = memoryview(first)
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        ready = self._ready or memoryview(self._read(BLOCK_SIZE))
        size = min(len(ready), len(buffer))
        buffer[:size] = ready[:size]
        self._ready = ready[size:]
        return size


def _interruptible(file: BinaryIO) -> Read:
    """Python acts on a signal between system calls, so never wait in one for a stalled pipe."""
    if file.seekable() or not isinstance(file, io.BufferedReader):
        return file.read

    def read(size: int) -> bytes:
        poll = select.poll()
        poll.register(file, select.POLLIN)
        while not poll.poll(_POLL_MILLISECONDS):
            pass
        return file.read1(size)

    return read


def _peek(read: Read) -> tuple[bytes, BinaryIO]:
    first = b""
    while len(first) < HEAD_SIZE and (more := read(HEAD_SIZE)):
        first += more
    return first[:HEAD_SIZE], io.BufferedReader(_Stream(first, read), BLOCK_SIZE)


def _reporting_errors(path: Path, read: Read, compression: str | None = None) -> Read:
    def checked(size: int) -> bytes:
        try:
            return read(size)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            cause = f"the {compression} data is cut or damaged" if compression else "cannot read"
            raise InputError(path, f"{cause}: {error}", remedy="copy the file again") from None

    return checked


def _decompressor(compression: str, stream: BinaryIO) -> Read:
    if compression == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=stream).read
    if compression == "bzip2":
        import bz2

        return bz2.BZ2File(stream).read
    if compression == "xz":
        return lzma.LZMAFile(stream).read
    pieces = _zstd_pieces(stream)
    return lambda _size: next(pieces, b"")


def _zstd_pieces(stream: BinaryIO) -> Iterator[bytes]:
    """Unlike zstandard's own stream reader, this notices a last frame that is cut."""
    import zstandard

    context = zstandard.ZstdDecompressor()
    frame = context.decompressobj()
    while data := (frame.eof and frame.unused_data) or stream.read(ZSTD_STEP):
        if frame.eof:
            frame = context.decompressobj()
        try:
            piece = frame.decompress(data)
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from None
        if piece:
            yield piece
    if not frame.eof:
        raise EOFError("it ends inside a frame")
