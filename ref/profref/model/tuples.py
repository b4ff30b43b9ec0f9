"""Named tuples in bulk."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import repeat
from typing import Any, TypeVar

Row = TypeVar("Row", bound=tuple[Any, ...])


def many(kind: type[Row], *columns: Iterable[object]) -> list[Row]:
    """`map(kind, *columns)` without running Python code, which is three times as quick."""
    return list(map(tuple.__new__, repeat(kind), zip(*columns, strict=False)))


def shared(kind: type[Row], *columns: Iterable[object]) -> Iterator[Row]:
    """For rows that mostly repeat: equal ones are one object."""
    return map(cache(kind), *columns)
