"""Which parts a wrong merge has dropped or repeated.

A merge is linear in its parts. So the error is solved for as a sum of few parts, by least squares.
The answer is a guess, until the caller has merged the parts again with the weights that it gives.
"""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from profaudit.compare.table import LABELS, Entry, Table

Vector = NDArray[np.float64]

_LARGEST_EXACT = 2**53
"""A larger count may have saturated, and a float cannot hold it."""
_SPARE_ROWS = 256
_NOISE = 1e-9


def weight_errors(expected: Table, found: Table, parts: Iterable[Table], count: int) -> list[int]:
    """For each of `count` parts, how many more times `found` seems to hold it than `expected`."""
    rows = _rows(expected, found, most=2 * count + _SPARE_ROWS)
    size = 1 + max((row for row, _ in rows.values()), default=0)

    def vector(table: Table) -> Vector:
        values = np.zeros(size)
        for entry, number in table.items():
            if entry in rows:
                row, scale = rows[entry]
                values[row] += number * scale
        return values

    error = vector({entry: found.get(entry, 0) - expected.get(entry, 0) for entry in rows})
    columns = np.stack([vector(part) for part in parts], axis=1)
    chosen = _fewest_columns(columns, error)
    errors = np.zeros(count)
    if chosen:
        errors[chosen] = np.linalg.lstsq(columns[:, chosen], error, rcond=None)[0]
    return [round(float(each)) for each in errors]


def _rows(expected: Table, found: Table, most: int) -> dict[Entry, tuple[int, float]]:
    """Each count's row and scale. Counts share rows, with random signs, to bound the memory.

    The scale gives a cold count as much say as a hot one, since parts differ most in cold code.
    """
    rows: dict[Entry, tuple[int, float]] = {}
    for entry, number in expected.items():
        largest = max(number, found.get(entry, 0))
        if entry.kind not in LABELS and 0 < largest < _LARGEST_EXACT:
            sign = 1 if zlib.crc32(ascii(entry).encode()) & 1 else -1
            rows[entry] = len(rows) % most, sign / largest
    return rows


def _fewest_columns(columns: Vector, target: Vector) -> list[int]:
    """Take the column that explains most of what is left, until nothing is left or none helps."""
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns / np.where(lengths, lengths, 1)
    enough = _NOISE * np.linalg.norm(target)
    chosen: list[int] = []
    while np.linalg.norm(target) > enough:
        lengths = np.linalg.norm(columns, axis=0)
        gains = np.abs(target @ columns) / np.where(lengths > _NOISE, lengths, np.inf)
        best = int(gains.argmax())
        if gains[best] <= enough:
            break
        chosen.append(best)
        direction = columns[:, best] / lengths[best]
        target = target - direction * (direction @ target)
        columns -= np.outer(direction, direction @ columns)
    return chosen
