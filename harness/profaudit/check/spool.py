"""Inputs that can be read only once. A check reads each several times, and so does the tool."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from profaudit.results.codec import from_data, to_data
from profref.diagnostics import ProfrefError, UsageError
from profref.formats.source import is_stream, rereadable

T = TypeVar("T")


@contextmanager
def spooled(*paths: Path) -> Iterator[tuple[list[Path], dict[str, str]]]:
    """Yield a regular file for each path, and the given name of each temporary copy.

    Errors name the input as the user did, not its copy.
    """
    streams = [str(path).replace("/dev/stdin", "-") for path in paths if is_stream(path)]
    if len(set(streams)) < len(streams):
        raise UsageError("one pipe is given for two inputs", remedy="put one of them in a file")
    with ExitStack() as cleanup:
        copies = [cleanup.enter_context(rereadable(_own_descriptor(path))) for path in paths]
        names = {str(c): str(path) for path, c in zip(paths, copies, strict=True) if c != path}
        try:
            yield copies, names
        except ProfrefError as error:
            error.message = _renamed(error.message, names)
            error.args = (_renamed(str(error), names),)
            raise


def with_given_names(result: T, names: dict[str, str]) -> T:
    """The result, with each temporary copy's name replaced by the one that the user gave."""

    def rename(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: rename(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(rename, data))
        return _renamed(data, names) if isinstance(data, str) else data

    return from_data(type(result), rename(to_data(result))) if names else result


def _renamed(text: str, names: dict[str, str]) -> str:
    for temporary, given in names.items():
        text = text.replace(temporary, given)
    return text


def _own_descriptor(path: Path) -> Path:
    """`/dev/fd/3` can lead to a regular file, but a tool that we start does not inherit it."""
    return path.resolve() if str(path).startswith("/dev/fd/") and path.is_file() else path
