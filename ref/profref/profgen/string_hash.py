"""`std::hash<std::string>` of the two C++ libraries, on 64-bit little-endian hosts.

Some versions of llvm-profgen order contexts by it, so their output depends on the library that
they were built with. No Python package has these two variants of MurmurHash2 and CityHash.
"""

from enum import StrEnum

_MASK = 2**64 - 1


class CxxLibrary(StrEnum):
    GNU = "libstdc++"
    LLVM = "libc++"

    def hash(self, data: bytes) -> int:
        return _murmur(data) if self is CxxLibrary.GNU else _city(data) & _MASK


def _word(data: bytes, at: int, size: int = 8) -> int:
    """A negative place counts from the end."""
    return int.from_bytes(data[at : at + size or None], "little")


def _mix(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << 64 - bits) & _MASK


def _murmur(data: bytes) -> int:
    """MurmurHash64A, with libstdc++'s seed."""
    factor, whole = 0xC6A4A7935BD1E995, len(data) & ~7
    state = 0xC70F6907 ^ len(data) * factor
    for at in range(0, whole, 8):
        state = (state ^ _mix(_word(data, at) * factor) * factor) * factor & _MASK
    if whole < len(data):
        state = (state ^ _word(data, whole)) * factor
    return _mix(_mix(state) * factor)


# CityHash64 1.0.3. Sums and products may run past 64 bits until they are shifted to the right.
_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557


def _city(data: bytes) -> int:
    size = len(data)
    if size > 64:
        return _city_of_blocks(data)
    if size > 32:
        first = _word(data, 0) + (size + _word(data, -16)) * _K0
        front = _city_half(data, first, 8, _word(data, 24))
        last = _word(data, 16) + _word(data, -32)
        back = _city_half(data, last, -24, _word(data, 24) + _word(data, -8))
        both = _mix((front[0] + back[1]) * _K2 + (back[0] + front[1]) * _K0)
        return _mix(both * _K0 + front[1]) * _K2
    if size > 16:
        a, b, c = _word(data, 0) * _K1, _word(data, 8), _word(data, -8) * _K2
        low = _rotate(a - b, 43) + _rotate(c, 30) + _word(data, -16) * _K0
        return _fold(low, a + _rotate(b ^ _K3, 20) - c + size)
    if size > 8:
        return _fold(_word(data, 0), _rotate(_word(data, -8) + size, size)) ^ _word(data, -8)
    if size >= 4:  # libc++'s stable ABI lets this shift overflow.
        return _fold(size + (_word(data, 0, 4) << 3) % 2**32, _word(data, -4, 4))
    if size:
        return _mix((data[0] + (data[size // 2] << 8)) * _K2 ^ (size + 4 * data[-1]) * _K3) * _K2
    return _K2


def _fold(low: int, high: int) -> int:
    factor = 0x9DDFEA08EB382D69
    return _mix((high ^ _mix((low ^ high) * factor)) * factor) * factor


def _city_half(data: bytes, start: int, at: int, extra: int) -> tuple[int, int]:
    middle = start + _word(data, at)
    end = middle + _word(data, at + 8)
    turned = _rotate(start + extra, 52) + _rotate(start, 37) + _rotate(middle, 7) + _rotate(end, 31)
    return end + extra, turned


def _city_of_32(data: bytes, at: int, a: int, b: int) -> tuple[int, int]:
    start, last = a + _word(data, at), _word(data, at + 24)
    end = start + _word(data, at + 8) + _word(data, at + 16)
    return end + last, _rotate(b + start + last, 21) + _rotate(end, 44) + start


def _city_of_blocks(data: bytes) -> int:
    size = len(data)
    x, y = _word(data, -40), _word(data, -16) + _word(data, -56)
    z = _fold(_word(data, -48) + size, _word(data, -24))
    v, w = _city_of_32(data, -64, size, z), _city_of_32(data, -32, y + _K1, x)
    x = x * _K1 + _word(data, 0)
    for at in range(0, size - 64, 64):
        x = _rotate(x + y + v[0] + _word(data, at + 8), 37) * _K1 ^ w[1]
        y = _rotate(y + v[1] + _word(data, at + 48), 42) * _K1 + v[0] + _word(data, at + 40)
        z = _rotate(z + w[0], 33) * _K1
        v = _city_of_32(data, at, v[1] * _K1 & _MASK, x + w[0])
        w = _city_of_32(data, at + 32, z + w[1] & _MASK, y + _word(data, at + 16))
        x, z = z, x
    return _fold(_fold(v[0], w[0]) + _mix(y) * _K1 + z, _fold(v[1], w[1]) + x)
