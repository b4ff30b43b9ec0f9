"""Bounds-checked reading of little-endian binary data."""

from os import PathLike

from profref.diagnostics import InputError

_LONGEST_LEB128 = 10


class Cursor:
    """Reads `data`, which is `what` in the file `path` and starts at its byte `base`."""

    __slots__ = ("base", "data", "path", "position", "what")

    def __init__(self, data: bytes, path: str | PathLike[str], what: str, base: int = 0) -> None:
        self.data = data
        self.path = path
        self.what = what
        self.base = base
        self.position = 0

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.data)

    def error(self, cause: str) -> InputError:
        return InputError(
            self.path,
            f"{self.what} is damaged: {cause}",
            remedy="the file may have been cut or changed; copy it or make it again",
            offset=self.base + self.position,
        )

    def take(self, size: int) -> bytes:
        left = max(len(self.data) - self.position, 0)
        if not 0 <= size <= left:
            raise self.error(f"{size} bytes are needed, and {left} are left")
        self.position += size
        return self.data[self.position - size : self.position]

    def u8(self) -> int:
        return self.take(1)[0]

    def u16(self) -> int:
        return int.from_bytes(self.take(2), "little")

    def u32(self) -> int:
        return int.from_bytes(self.take(4), "little")

    def u64(self) -> int:
        return int.from_bytes(self.take(8), "little")

    def uleb(self) -> int:
        if self.position < len(self.data) and (byte := self.data[self.position]) < 0x80:
            self.position += 1
            return byte
        value = shift = 0
        for byte in self.data[self.position : self.position + _LONGEST_LEB128]:
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                self.position += shift // 7
                return value
        raise self.error("a variable-length number does not end")

    def sleb(self) -> int:
        start = self.position
        value = self.uleb()
        bits = 7 * (self.position - start)
        return value - (1 << bits) if value >> (bits - 1) else value

    def cstring(self) -> str:
        end = self.data.find(b"\0", self.position)
        if end < 0:
            raise self.error("a string does not end")
        return self.take(end + 1 - self.position)[:-1].decode(errors="surrogateescape")
