"""`profaudit convert`, and what every command that writes a file does when things go wrong."""

import gzip
import os
import resource
import shutil
import signal
import subprocess
import sysconfig
import threading
from contextlib import suppress

import pytest

import support
from profaudit.cli.main import main
from profaudit.convert import for_one_address_space
from profref.diagnostics import Diagnostics
from profref.model.trace import BranchRecord, Comm, Fork, Mmap, Sample
from support.traces import read, samples_of

BASIC = support.INPUTS / "basic"
BINARY, TRACE = BASIC / "line-pie", BASIC / "line-pie.stacks.perfscript"
COMMANDS = {
    "convert": ["profaudit", "convert", "--to=perfscript", "--trace={trace}", "-o", "{out}"],
    "profgen": [
        *("profref-profgen", f"--binary={BINARY}", "--format=text"),
        *("--perfscript={trace}", "--output={out}"),
    ],
    "perf2bolt": ["profref-perf2bolt", str(BINARY), "-p", "{trace}", "-o", "{out}"],
}
every_command = pytest.mark.parametrize("name", COMMANDS)


def command(name, trace, out):
    program, *words = COMMANDS[name]
    program = shutil.which(program, path=sysconfig.get_path("scripts"))
    return [program, *(word.format(trace=trace, out=out) for word in words)]


def convert(trace, form, out, *flags):
    return main(["convert", f"--trace={trace}", f"--to={form}", "-o", str(out), *map(str, flags)])


@pytest.fixture
def out(tmp_path):
    """An existing output file, alone in its folder."""
    (tmp_path / "out").mkdir()
    path = tmp_path / "out" / "result"
    path.write_text("earlier")
    return path


def assert_untouched(out):
    assert {path.name: path.read_text() for path in out.parent.iterdir()} == {"result": "earlier"}


def assert_refused(result, words):
    assert result.returncode in (1, 2)
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_through_perf_data_and_back(tmp_path):
    assert convert(TRACE, "perfdata", tmp_path / "data") == 0
    assert convert(tmp_path / "data", "perfscript", tmp_path / "text") == 0
    assert read(tmp_path / "text")[0] == read(TRACE)[0]


def test_with_a_binary_samples_move_to_its_preferred_address(tmp_path):
    # The binary's code is at file offset 0x1000 and address 0x1000.
    (tmp_path / "in").write_text(
        "PERF_RECORD_MMAP2 7/7: [0x71000(0x1000) @ 0x1000 0:0 0 0]: r-xp /line-pie (deleted)\n"
        "PERF_RECORD_MMAP2 8/8: [0x81000(0x1000) @ 0x1000 0:0 0 0]: r-xp /line-pie\n"
        "PERF_RECORD_COMM exec: other:9/9\n"
        + "".join(f" {p}/{p} {a}1010 0x{a}1020/0x{a}1010/P/-/-/0\n" for p, a in ("77", "88", "97"))
    )
    expected = Sample(((0x1020, 0x1010, False, 0),), ip=0x1010)
    assert convert(tmp_path / "in", "perfscript", tmp_path / "out", "--binary", BINARY) == 0
    events = read(tmp_path / "out")[0]
    assert (events[0].start, events[0].file_offset, events[1:]) == (0x1000, 0x1000, [expected] * 2)
    flags = ("--binary", BINARY, "--pid", 8)
    assert convert(tmp_path / "in", "perfscript", tmp_path / "out", *flags) == 0
    assert samples_of(read(tmp_path / "out")[0]) == [expected]


def test_preaggregated_counts(tmp_path):
    (tmp_path / "in").write_text("3\n 1010 0x1020/0x1010/M/-/-/0 0x1008/0x1018/P/-/-/0\n")
    assert convert(tmp_path / "in", "preagg", tmp_path / "out", "--binary", BINARY) == 0
    words = (tmp_path / "out").read_text().split("\n")
    assert "B 1020 1010 3 3" in words


def test_samples_without_branches_become_preaggregated_hits(tmp_path):
    (tmp_path / "in").write_text(" p 7/7 1.000001: cycles:u: 1010\n" * 2)
    assert convert(tmp_path / "in", "preagg", tmp_path / "out", "--binary", BINARY) == 0
    assert "S 1010 2" in (tmp_path / "out").read_text().split("\n")


def test_a_mapping_is_announced_again_when_its_process_runs():
    first, second = Mmap(7, 0x7000, 0x1000, 0, "/a/p"), Mmap(8, 0x8000, 0x1000, 0, "/a/p")

    def sample(ip, pid=None):
        return Sample((BranchRecord(ip, ip),), ip=ip, pid=pid)

    child, seven, eight, outside = sample(0x7010, 9), sample(0x7010), sample(0x8010), sample(5, 8)
    events = [first, Fork(9, 7), second, Comm(8, "p"), child, seven, outside, eight, eight]
    assert list(for_one_address_space(events, Diagnostics())) == [
        *(first, second),
        *(first, child, seven, outside),
        *(second, eight, eight),
    ]


@pytest.mark.parametrize(
    ("trace", "form", "flags", "message"),
    [
        (TRACE, "preagg", [], "needs --binary"),
        (TRACE, "perfdata", ["--pid=1"], "needs --binary"),
        (BINARY, "perfscript", [], "swapped"),
        (TRACE, "perfscript", ["--binary", TRACE], "swapped"),
        (TRACE, "perfscript", ["--binary", BASIC / "probe"], "samples ran in"),
    ],
)
def test_refusals(out, capsys, trace, form, flags, message):
    assert convert(trace, form, out, *flags) == 2
    assert message in capsys.readouterr().err
    assert_untouched(out)


def test_the_input_is_never_the_output(out):
    out.write_bytes(TRACE.read_bytes())
    assert convert(out, "perfdata", out) == 2
    assert out.read_bytes() == TRACE.read_bytes()


@every_command
def test_standard_input_gives_what_the_file_gives(name, tmp_path):
    support.run(*command(name, TRACE, tmp_path / "expected"), check=True)
    for stdin in ("-", "/dev/stdin"):
        words = command(name, stdin, tmp_path / "piped")
        subprocess.run(words, input=gzip.compress(TRACE.read_bytes()), check=True, timeout=60)
        assert (tmp_path / "piped").read_bytes() == (tmp_path / "expected").read_bytes() != b""


@every_command
def test_damage_keeps_the_old_output_unless_salvaged(name, out, tmp_path):
    (tmp_path / "cut").write_bytes(TRACE.read_bytes().rstrip()[:-3])
    assert_refused(support.run(*command(name, tmp_path / "cut", out)), "--salvage")
    assert_untouched(out)
    result = support.run(*command(name, tmp_path / "cut", out), "--salvage", check=True)
    assert "lost 1 damaged record" in result.stderr
    assert out.read_text() != "earlier"


@every_command
def test_a_full_disk(name, out):
    assert_refused(support.run(*command(name, TRACE, "/dev/full")), "No space left")

    def tiny_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    assert_refused(support.run(*command(name, TRACE, out), preexec_fn=tiny_files), "cannot write")
    assert_untouched(out)


@every_command
def test_a_folder_that_cannot_be_written(name, out):
    # Permissions do not stop root, but a file in the folder's place does.
    assert_refused(support.run(*command(name, TRACE, out / "below")), "cannot write")
    assert_untouched(out)


@every_command
def test_a_closed_pipe(name):
    reader, writer = os.pipe()
    os.close(reader)
    words = command(name, TRACE, "-")
    result = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True, timeout=60)
    os.close(writer)
    assert result.returncode == 128 + signal.SIGPIPE
    assert "Traceback" not in result.stderr


@every_command
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_no_partial_output(name, number, out):
    with subprocess.Popen(
        command(name, "-", out),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # Far more than a pipe holds: once this returns, the command is in the middle of its work.
        process.stdin.write(TRACE.read_bytes() * (2**20 // TRACE.stat().st_size))
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(20) in (128 + number, -number)
        assert b"Traceback" not in process.stderr.read()
    assert_untouched(out)


def one_gigabyte_of_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def test_a_stack_of_100000_frames_is_converted(out, tmp_path):
    # The second sample is in a recursive function. Repeat its caller.
    mmap, _, sample = TRACE.read_text().split("\n\n")[:3]
    leaf, caller, rest = sample.split("\n", 2)
    (tmp_path / "deep").write_text(f"{mmap}\n{leaf}\n" + f"{caller}\n" * 10**5 + f"{rest}\n")
    words = command("profgen", tmp_path / "deep", out)
    support.run(*words, preexec_fn=one_gigabyte_of_memory, check=True)
    assert "fibonacci" in out.read_text()


@pytest.mark.parametrize("filling", [b"junk", b"0x1055/0x1040/P/-/-/3/ "])
def test_a_line_of_a_gigabyte_is_refused(out, filling):
    reader, writer = os.pipe()

    def feed():
        with suppress(BrokenPipeError), os.fdopen(writer, "wb") as pipe:
            for _ in range(1024):
                pipe.write(filling * (2**20 // len(filling)))

    threading.Thread(target=feed, daemon=True).start()
    words = command("convert", "-", out)
    result = support.run(*words, stdin=reader, preexec_fn=one_gigabyte_of_memory)
    os.close(reader)
    assert_refused(result, "-:1: the line is longer than the limit")
    assert_untouched(out)
