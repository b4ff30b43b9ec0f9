"""A bounded memo. Traces repeat the same few records, so each is parsed once."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Memo(dict[Key, Value]):
    """`memo[key]` is `compute(key)`. A hit runs no Python code, even through `map`."""

    def __init__(self, compute: Callable[[Key], Value], capacity: int = 1 << 18) -> None:
        self._compute = compute
        self._capacity = capacity

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        if len(self) >= self._capacity:
            self.clear()
        self[key] = value
        return value
