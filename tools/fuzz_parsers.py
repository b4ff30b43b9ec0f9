"""Fuzz profref's parsers with atheris: any exception but a clear refusal is a finding.

    pip install atheris
    python tools/fuzz_parsers.py perfscript --seconds 120

The seeds are made from the fixtures. A failing input is saved in the folder given by --keep.
"""

import argparse
import importlib
import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

INPUTS = Path(__file__).resolve().parents[1] / "tests" / "inputs"
BASIC = INPUTS / "basic"
PARSERS = (
    *("perfscript", "perfdata", "text-profile", "binary-profile", "counters"),
    *("fdata", "preaggregated", "yaml", "elf"),
)

Target = tuple[Callable[[Path], object], list[bytes]]
"""A function that parses a file, and sound inputs to start from."""


def _written(write: Callable[[io.BytesIO], None]) -> bytes:
    out = io.BytesIO()
    write(out)
    return out.getvalue()


def _trace_target(name: str) -> Target:
    from profref.diagnostics import Diagnostics
    from profref.formats.perfdata import write_perfdata
    from profref.formats.perfscript import write_perfscript
    from profref.formats.trace import open_trace
    from profref.model.trace import Comm, Event, Exit, Fork, Lost, Sample

    def parse(path: Path) -> None:
        salvage = path.stat().st_size % 2 == 1
        write_perfscript(open_trace(path, Diagnostics(), salvage=salvage), io.BytesIO())

    def short(path: Path) -> Iterator[Event]:
        yield from (Comm(1, "p", by_exec=True), Fork(2, 1), Lost(3), Exit(2))
        for event in islice(open_trace(path, Diagnostics()), 3):
            if isinstance(event, Sample):
                event = event._replace(branches=event.branches[:2], weight=2)
            yield event

    write = write_perfdata if name == "perfdata" else write_perfscript
    traces = [BASIC / "line-pie.perfscript", BASIC / "line-pie.stacks.perfscript"]
    seeds = [_written(partial(write, short(path))) for path in traces]
    if name == "perfscript":
        seeds.append(
            b"p 1/2 1.000003: PERF_RECORD_MMAP2 1/2: [0x5000(0x1000) @ 0x1000 <d2>]: r-xp /p\n"
            b"p 2 [001] 1.000004: 10 cycles:u: \n"
            b"\t 1040 f+0x1 (/p)\n 0x5055(/p)/0x5040(/p)/P/-/-/3/\n"
        )
    else:
        sys.path.append(str(INPUTS.parent))
        build = importlib.import_module("support.traces")
        every_field = build.attribute(2**24 - 1, flags=1 << 18, read_format=31, registers=3)
        spe = build.aux_trace(4, build.spe_record(1, 2, thread=3, ticks=4))
        records = [build.record(79, bytes(48)), *spe, build.record(9, bytes(200))]
        seeds.append(build.perf_pipe([every_field], records))
    return parse, seeds


def _profile_target(name: str) -> Target:
    from profref.diagnostics import Diagnostics
    from profref.formats.binary_profile import write_binary_profile
    from profref.formats.profile import read_profile

    text = BASIC / "line.llvm22.prof"
    seeds = [text.read_bytes(), b"[a:1.2 @ b]:5:1\n 1: 5 c:2\n !CFGChecksum: 7\n !Attributes: 1\n"]
    if name == "binary-profile":
        write = partial(write_binary_profile, read_profile(text, Diagnostics()))
        options = [{"md5": False}, {"md5": True}, {"compress": True}, {"extensible": False}]
        seeds = [_written(partial(write, **option)) for option in options]
    return lambda path: read_profile(path, Diagnostics()), seeds


def _elf_target() -> Target:
    from profref.diagnostics import Diagnostics
    from profref.image.binary import Image

    def parse(path: Path) -> None:
        image = Image(path, Diagnostics())
        base = image.layout.base
        for instruction in image.code.between(base, base + 128):
            image.functions.range_at(instruction.address)
            image.frames_at(instruction.address)
            if image.probes:
                image.probes.at(instruction.address)

    return parse, [(BASIC / name).read_bytes() for name in ("line", "probe", "probe-aarch64")]


def _target(name: str) -> Target:
    from profref.formats.bolt_yaml import read_bolt_yaml
    from profref.formats.counters_text import read_counters
    from profref.formats.fdata import read_fdata
    from profref.formats.preaggregated import read_preaggregated

    if name in ("perfscript", "perfdata"):
        return _trace_target(name)
    if name.endswith("profile"):
        return _profile_target(name)
    if name == "elf":
        return _elf_target()
    others: dict[str, Target] = {
        "counters": (
            partial(read_counters, base=0x1000),
            [b"1\n40-55:3\n1\n55->40:3\n", b"[a:1.2 @ b]\n  0\n  0\n", b"[0x1 @ 0x2]\n  0\n  0\n"],
        ),
        "fdata": (
            read_fdata,
            [b"boltedcollection\n1 a/1 12 1 b 0 0 5\n4 a 1 3 [x] 8 2\n", b"no_lbr c:\n1 a 12 3\n"],
        ),
        "preaggregated": (
            read_preaggregated,
            [b"E c\nB 55 40 3 0\nF 1 2 3\nT ab:1 2 3 4\nR 1 2 3 4\nf 1 2 3\nr 1 2 3\n", b"S 1 2\n"],
        ),
        "yaml": (
            read_bolt_yaml,
            [
                b"---\nheader: {profile-version: 1, dfs-order: false}\nfunctions:\n"
                b"  - {name: a, fid: 1, exec: 2, nblocks: 2, blocks: [{bid: 0, exec: 1,"
                b" succ: [{bid: 1, cnt: 3, mis: 1}], calls: [{off: 4, fid: 1, cnt: 2}]}]}\n"
            ],
        ),
    }
    return others[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parser", choices=PARSERS)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--keep", type=Path, default=Path(), help="where to save a failing input")
    args = parser.parse_args()

    atheris = importlib.import_module("atheris")
    with atheris.instrument_imports(include=["profref"]):
        parse, seeds = _target(args.parser)
        from profref.diagnostics import ProfrefError

    # libFuzzer ends the process without running Python's clean-up, so reuse one folder.
    work = Path(tempfile.gettempdir()) / f"profref-fuzz-{args.parser}"
    (work / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (work / "corpus" / f"seed-{number}").write_bytes(seed)

    def test_one(data: bytes) -> None:
        (work / "input").write_bytes(data)
        with suppress(ProfrefError):
            parse(work / "input")

    flags = [f"-max_total_time={args.seconds}", "-timeout=20", f"-artifact_prefix={args.keep}/"]
    atheris.Setup([sys.argv[0], *flags, str(work / "corpus")], test_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
