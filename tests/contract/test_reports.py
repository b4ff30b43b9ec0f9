"""Each JSON report keeps its keys, their types and its enumerated values."""

import json

import pytest

from contract.runs import REPORTS, STORED, json_report
from profaudit import api
from profaudit.report.json_report import from_document

ENUMERATED = {"schema", "version", "verdict", "exit_status", "kind", "stage", "state", "measure"}

# The keys of these objects are data: names of functions, of reasons and of tallies.
MAPPINGS = {"demangled", "dropped", "tallies", "hottest", "conversions", "not_judged"}


def stored(name):
    return json.loads((STORED / "reports" / f"{name}.json").read_text())


def shape(value, path=()):
    """Every path of keys in a document, with the type at its end. Lists count as one item."""
    yield path
    if value is None:
        return
    kind = float if type(value) is int else type(value)
    yield *path, kind.__name__
    if isinstance(value, list):
        for item in value:
            yield from shape(item, path)
    elif isinstance(value, dict) and not MAPPINGS.intersection(path):
        for key, item in value.items():
            yield from shape(item, (*path, key))
    elif path[-1] in ENUMERATED and not (path[-1] == "version" and kind is str):
        yield *path, f"= {value}"


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_has_all_that_the_releases_had(folder, name):
    done = json_report(folder, name)
    assert done.returncode == REPORTS[name][1], done.stdout + done.stderr
    document = json.loads(done.stdout)
    assert document["exit_status"] == done.returncode
    assert set(shape(stored(name))) - set(shape(document)) == set()


def assert_has(value, data):
    """`value` has each key of `data` as an attribute or an item, with the same content."""
    if isinstance(data, dict):
        for key, item in data.items():
            assert_has(value[key] if isinstance(value, dict) else getattr(value, key), item)
    elif isinstance(data, list):
        for each, item in zip(value, data, strict=True):
            assert_has(each, item)
    else:
        assert getattr(value, "value", value) == data


@pytest.mark.parametrize(
    "name", [name for name in REPORTS if name.startswith(("check-", "diff-", "doctor-"))]
)
def test_a_stored_report_opens_whole(name):
    document = stored(name)
    result = from_document(document)
    assert_has(
        result, {k: document[k] for k in document.keys() - {"schema", "version", "demangled"}}
    )
    assert bool(result) == result.passed == (document["exit_status"] == 0)
    assert api.report(result).strip()
