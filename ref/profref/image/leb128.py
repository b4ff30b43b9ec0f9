"""LEB128 numbers, for loops too hot for a cursor. Reading past the end raises IndexError."""

LEB_PATTERN = rb"[\x80-\xff]*[\x00-\x7f]"
"""One number, for skipping many at a time with a regular expression."""

_MAX_BITS = 7 * 20  # Twice what 64 bits need, as linkers pad numbers that they patch.


def uleb(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The unsigned number at `position`, and the position after it."""
    value = data[position]
    if value < 0x80:
        return value, position + 1
    value &= 0x7F
    for shift in range(7, _MAX_BITS, 7):
        position += 1
        byte = data[position]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position + 1
    raise ValueError("a number does not end")


def sleb(data: bytes | memoryview, position: int) -> tuple[int, int]:
    value, end = uleb(data, position)
    if data[end - 1] & 0x40:
        value -= 1 << 7 * (end - position)
    return value, end


def fixed(data: bytes | memoryview, position: int, size: int) -> int:
    """The little-endian number of `size` bytes at `position`."""
    if position + size > len(data):
        raise IndexError(position)
    return int.from_bytes(data[position : position + size], "little")
