"""Ten times the input may cost about ten times as much. Calls are counted, as time would vary."""

import re
import sys
import tracemalloc
from dataclasses import replace

import pytest

from profaudit import api
from profaudit.convert import for_one_address_space
from profref.diagnostics import Diagnostics
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.formats.perfscript import write_perfscript
from profref.formats.trace import open_trace
from support import INPUTS

BINARY = INPUTS / "basic/line-pie"
MAPPING, *SAMPLES = open_trace(BINARY.with_suffix(".perfscript"), Diagnostics())


def moved(sample, pid, by):
    branches = tuple(
        b._replace(source=b.source + by, target=b.target + by) for b in sample.branches
    )
    return sample._replace(pid=pid, ip=sample.ip + by, branches=branches)


def many_files(count):
    for number in range(count):
        start = 0x7E00_0000_0000 + (number << 16)
        yield replace(MAPPING, start=start, size=4096, path=f"/jit/{number}.so")
    yield MAPPING
    yield from (moved(SAMPLES[n % len(SAMPLES)], MAPPING.pid, 0) for n in range(count))


def many_runs(count, distance=1 << 24):
    for number in range(count):
        pid, by = 2000 + number, number * distance
        yield replace(MAPPING, pid=pid, start=MAPPING.start + by)
        yield replace(MAPPING, pid=pid, start=0x7E00_0000_0000, path="/lib/libc.so")
        yield moved(SAMPLES[number % len(SAMPLES)], pid, by)


def many_runs_at_one_address(count):
    return many_runs(count, 0)


def calls_in(work):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls


READERS = {
    "doctor": lambda trace: api.doctor(BINARY, trace),
    "doctor for perf2bolt": lambda trace: api.doctor(BINARY, trace, converter="perf2bolt"),
    "convert": lambda trace: list(
        for_one_address_space(open_trace(trace, Diagnostics()), Diagnostics())
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("events", [many_files, many_runs, many_runs_at_one_address])
def test_work_grows_with_the_recording(events, reader, tmp_path):
    def cost(count):
        with (trace := tmp_path / str(count)).open("wb") as out:
            write_perfscript(events(count), out, pids=True)
        return calls_in(lambda: READERS[reader](trace))

    cost(1)  # Imports, and what is kept between calls.
    fixed = cost(2)
    assert cost(1000) - fixed < 13 * (cost(100) - fixed)


def test_yaml_takes_a_small_multiple_of_its_size_in_memory(tmp_path):
    header, _, rest = (INPUTS / "bolt/blocks.yaml").read_text().partition("functions:\n")
    functions = rest.removesuffix("...\n")
    numbered = (re.sub(r"fid: +(?=[1-9])", f"fid: {n}000", functions) for n in range(1, 31))
    copies = (re.sub(r"- name: +'?", rf"\g<0>c{n}", text) for n, text in enumerate(numbered))
    (path := tmp_path / "yaml").write_text(f"{header}functions:\n{''.join(copies)}...\n")
    read_bolt_yaml(INPUTS / "bolt/blocks.yaml")
    tracemalloc.start()
    try:
        assert read_bolt_yaml(path).counts
        assert tracemalloc.get_traced_memory()[1] < 20 * path.stat().st_size
    finally:
        tracemalloc.stop()
