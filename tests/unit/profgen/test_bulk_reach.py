"""The fast path may give up anywhere and be right, so equal counts do not show that it ran."""

from profref import parallel
from profref.diagnostics import Diagnostics
from profref.formats.trace import Trace
from profref.profgen import bulk, pipeline
from profref.profgen.counting import SampleCounter
from profref.profgen.options import Options
from support import INPUTS


def test_every_stretch_of_a_plain_trace_is_taken_once(monkeypatch, tmp_path):
    for name, size in {"SMALLEST_REST": 1000, "BLOCK_SIZE": 1500, "STRETCH_SIZE": 4000}.items():
        monkeypatch.setattr(bulk, name, size)
    monkeypatch.setattr(parallel, "usable_cores", lambda: 1)
    binary, options, diagnostics = INPUTS / "profgen" / "calls", Options(), Diagnostics()
    samples = binary.with_suffix(".perfscript").read_bytes().splitlines(keepends=True)[1:]
    before, plain = b"#" * 4999 + b"\n", b"".join(samples)
    (tmp_path / "trace").write_bytes(before + plain)

    image = pipeline.open_image(binary, options, diagnostics)
    counter = SampleCounter(image, options, diagnostics)
    counter.with_stacks = False
    placer = pipeline.placer_for(Trace.of([], diagnostics), image, options, diagnostics)
    placer.bias = 0
    with (tmp_path / "trace").open("rb") as file:
        take = bulk.BulkCounter(counter, placer).take
        assert take(file.fileno(), len(before)) == (len(plain), len(samples))
        assert take(file.fileno(), len(before + plain) - len(samples[-1])) == (0, 0)
    assert diagnostics.account.used == len(samples)
