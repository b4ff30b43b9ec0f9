"""Result values to JSON data and back, by their fields' names and types."""

from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


def to_data(value: Any) -> Any:
    """Dataclasses and named tuples become objects, other tuples arrays, enums their values."""
    if isinstance(value, Enum):
        return value.value
    if is_dataclass(value):
        return {each.name: to_data(getattr(value, each.name)) for each in fields(value)}
    if hasattr(value, "_asdict"):
        return to_data(value._asdict())
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_data(item) for item in value]
    return value


def from_data(shape: type[T], data: Any) -> T:
    """The inverse of `to_data`. Unknown keys are ignored: a later release may add some."""
    return cast(T, _rebuild(shape, data))


def _rebuild(shape: Any, data: Any) -> Any:
    origin, arguments = get_origin(shape), get_args(shape)
    if origin is UnionType:
        (present,) = set(arguments) - {NoneType}
        return None if data is None else _rebuild(present, data)
    if origin is tuple:
        return tuple(_rebuild(arguments[0], item) for item in data)
    if origin is dict:
        return {key: _rebuild(arguments[1], item) for key, item in data.items()}
    if issubclass(shape, Enum):
        return shape(data)
    if hints := _hints(shape):
        return shape(
            **{key: _rebuild(hint, data[key]) for key, hint in hints.items() if key in data}
        )
    return data


_hints = cache(get_type_hints)
