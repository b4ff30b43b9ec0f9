"""Memos for the methods of a rule."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from types import MethodType
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def remembered(method: Method, most: int | None = None) -> Method:
    """For a subclass, to override `method`: each object keeps its answers, or the latest `most`."""
    return cast("Method", cached_property(lambda self: lru_cache(most)(MethodType(method, self))))
