"""`--json`: the whole result, under a schema that docs/reports.md describes."""

import json
from collections.abc import Iterator
from typing import Any

from profaudit.results import Result
from profaudit.results.check import CheckResult, DiffResult
from profaudit.results.codec import from_data, to_data
from profaudit.results.doctor import DoctorResult
from profaudit.results.fit import FitResult
from profaudit.results.merge import MergeResult
from profaudit.text import demangled
from profref.diagnostics import ProfrefError

VERSION = 1
"""Rises when a key is removed or changes its meaning. New keys do not raise it."""

_SCHEMAS: dict[str, type[Result]] = {
    "profaudit.check": CheckResult,
    "profaudit.check-merge": MergeResult,
    "profaudit.diff": DiffResult,
    "profaudit.doctor": DoctorResult,
    "profaudit.fit": FitResult,
}


def to_document(result: Result) -> dict[str, Any]:
    data = to_data(result)
    return {
        "schema": next(name for name, shape in _SCHEMAS.items() if isinstance(result, shape)),
        "version": VERSION,
        "verdict": result.verdict.value,
        "exit_status": result.exit_status,
        "summary": result.summary,
        **data,
        "demangled": {n: demangled(n) for n in sorted(set(_functions(data))) if demangled(n) != n},
    }


def from_document(document: dict[str, Any]) -> Result:
    """Rebuild a result. ValueError if the document is not one of this version."""
    shape = _SCHEMAS.get(document.get("schema", ""))
    if shape is None or document.get("version") != VERSION:
        raise ValueError(f"not a version {VERSION} report of profaudit")
    result: Result = from_data(shape, document)
    return result


def render(result: Result) -> str:
    return json.dumps(to_document(result), indent=1) + "\n"


def render_error(error: ProfrefError, exit_status: int) -> str:
    return json.dumps(error_document(error.message, error.remedy, exit_status), indent=1) + "\n"


def error_document(summary: str, remedy: str, exit_status: int) -> dict[str, Any]:
    return {
        "schema": "profaudit.error",
        "version": VERSION,
        "verdict": None,
        "exit_status": exit_status,
        "summary": summary,
        "remedy": remedy,
    }


def _functions(data: Any) -> Iterator[str]:
    if isinstance(data, list):
        for item in data:
            yield from _functions(item)
    elif isinstance(data, dict):
        for key, value in data.items():
            if key in ("function", "target", "new_name") and isinstance(value, str):
                yield value
            elif key in ("hottest", "lost_hot_functions") and not isinstance(value, int):
                yield from value
            else:
                yield from _functions(value)
