"""A divergence is known by its cause: not by a symptom, a trigger or a version."""

import gzip
import shutil
import sysconfig
from dataclasses import replace

import pytest

from profaudit import api
from profaudit.converters.case import Case
from profaudit.converters.perf2bolt import Perf2boltReference
from profaudit.converters.reference import Outcome
from profaudit.ledger import ledger
from profaudit.ledger.prediction import predict
from profaudit.ledger.recognition import suspects
from profaudit.results.check import Verdict
from profaudit.tools import ToolKind
from profref.dialect import for_llvm
from support import INPUTS, build, require, run
from support.causes import check_reproducer, ids, moved, real_tool, recording, save
from support.gate import fake_profgen, script, wrapper
from support.kinds import BINARY, MEMBERS, member

PROFGEN, PERF2BOLT = ToolKind.PROFGEN, ToolKind.PERF2BOLT
TWO_PROCESSES = BINARY, INPUTS / "causes/two-processes.perfscript"

BUGS = {
    # Of llvm-profgen 22, and of perf2bolt 22. They convert the other members rightly.
    "two-at-once": ("two-processes", None),
    "fork": ("forked-child", None),
    "daemon": ("forked-child", None),
    "fork-then-exec": ("forked-child", "one-load-per-pid"),
    "fork-then-exec-itself": (None, "one-load-per-pid"),
    "exec-itself": (None, "one-load-per-pid"),
    "exec-another": ("two-processes", "one-load-per-pid"),
    "exec-from-another": (None, "one-load-per-pid"),
    "pid-reused": (None, "one-load-per-pid"),
    "reopened": (None, "one-load-per-pid"),
    "data-mappings": ("data-mappings", "data-mappings"),
    "deleted": ("binary-name", "binary-name"),
    "deleted-later": ("binary-name", "binary-name"),
    "renamed": ("binary-name", None),
    "space-in-folder": (None, "binary-name"),
    "namesake": ("binary-name", "binary-name"),
    "symlink": ("binary-name", "binary-name"),
}


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.parametrize("kind", [PROFGEN, PERF2BOLT])
def test_each_member_of_a_kind_is_converted_rightly_or_by_a_known_bug(tmp_path, name, kind):
    result = api.check(*member(name, tmp_path), tool=real_tool(kind, 22), final_only=True)
    bug = BUGS.get(name, (None, None))[kind is PERF2BOLT]
    assert (ids(result), result.exit_status) == (([bug], 1) if bug else ([], 0))


FORMS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "tabs": lambda text: text.replace(b"  0x", b"\t0x"),
    "unindented": lambda text: b"\n".join(line.lstrip() for line in text.split(b"\n")),
    "double-spaced": lambda text: text.replace(b"\n", b"\n\n"),
    "upper-case": lambda text: text.replace(b"(0x1000)", b"(0xF00)"),
    "utf-16": lambda text: text.decode().encode("utf-16"),
    "gzip": gzip.compress,
    "columns": lambda text: text.replace(b"\n       4", b"\nprog 1000 cycles:u: 4"),
}


@pytest.mark.parametrize(
    ("form", "stacks"),
    [
        *((form, "") for form in ("crlf", "tabs", "upper-case", "utf-16", "gzip", "columns")),
        *((form, ".stacks") for form in ("crlf", "tabs", "unindented", "double-spaced")),
    ],
)
def test_the_misreading_of_a_form_is_predicted(tmp_path, form, stacks):
    trace = tmp_path / "trace"
    trace.write_bytes(FORMS[form]((INPUTS / f"profgen/calls-pie{stacks}.perfscript").read_bytes()))
    assert ids(api.check(BINARY, trace, tool=real_tool(PROFGEN, 22))) == ["trace-form"]


@pytest.mark.parametrize(
    "name", ["two-processes", "coroutine-names", "armv8-only", "discarded-call"]
)
def test_a_second_fault_cannot_hide_behind_a_known_one(tmp_path, name):
    tool = wrapper(tmp_path, require("llvm-profgen-22"), "sed -i '2s/: [0-9]*/: 12345/' \"$out\"")
    reproducer = replace(ledger()[name].reproducers[0], flags=("--format=text",))
    result = check_reproducer(reproducer, tool, allow=ledger())
    assert (result.verdict, result.exit_status) == (Verdict.NEW_DIVERGENCE, 1)


def test_another_failure_is_not_the_known_one(tmp_path):
    real = real_tool(PERF2BOLT, 19).path
    tool = wrapper(tmp_path, real, "echo out of memory >&2; exit 1")
    reproducer = ledger()["stray-relocation"].reproducers[0]
    assert check_reproducer(reproducer, tool, llvm_version=22).verdict is Verdict.TOOL_FAILURE


def test_a_bug_is_not_blamed_on_a_version_that_is_free_of_it(tmp_path):
    tool = wrapper(tmp_path, real_tool(PERF2BOLT, 22).path, ': > "$out"')
    reproducer = ledger()["small-pie"].reproducers[0]
    assert check_reproducer(reproducer, tool).verdict is Verdict.NEW_DIVERGENCE


def test_bugs_that_strike_together_are_all_named_and_must_all_be_allowed(tmp_path):
    (mapping,), samples = recording("causes/overlap.perfscript")
    second = replace(mapping, pid=7, start=mapping.start + 0x100000)
    trace = save(tmp_path / "trace", [mapping, second, *samples, *moved(samples[:9], 0x100000)])
    arguments = ["check", "--binary", INPUTS / "causes/overlap", "--trace", trace, "--final-only"]
    arguments += ["--tool", require("llvm-profgen-22"), "--allow", "two-processes"]
    done = run("profaudit", *arguments, "--allow", "discarded-line")
    assert done.returncode == 1
    assert "(known bug: discarded-lines, two-processes)" in done.stdout
    assert "did you mean discarded-lines?" in done.stdout
    assert run("profaudit", *arguments, "--allow", "discarded-lines").returncode == 0


def test_a_ready_profile_is_recognised_too(tmp_path):
    binary, trace = TWO_PROCESSES
    profile = tmp_path / "profile"
    run(require("llvm-profgen-22"), "--binary", binary, "--perfscript", trace, "--output", profile)
    assert ids(api.check(binary, trace, profile=profile)) == ["two-processes"]


def test_the_nameless_record_of_an_outlined_function_is_recognised():
    reproducer = ledger()["outlined-probe"].reproducers[0]
    flat = replace(reproducer, trace="profgen/outlined.perfscript", flags=())
    assert ids(check_reproducer(flat, real_tool(PROFGEN, 22))) == ["outlined-probe"]


@pytest.mark.parametrize(("spoil", "bugs"), [("", ["outlined-probe"]), ("s/^  1: 9$/  1: 8/", [])])
def test_an_outlined_function_may_get_another_stray_name_in_each_run(tmp_path, spoil, bugs):
    """As llvm-profgen 22 does when it does not crash, which depends on its heap."""
    reference = shutil.which("profref-profgen", path=sysconfig.get_path("scripts"))
    rename = r"s/^\(\[\?\)guarded.1.extracted/\1$$/"
    edit = f"""*skip-symb*) ;; *) sed -i -e "{rename}" -e '{spoil}' "$out";;"""
    tool = fake_profgen(tmp_path, f'"{reference}" "$@" && case "$*" in {edit} esac')
    case = INPUTS / "profgen/outlined", INPUTS / "profgen/outlined.stacks.perfscript"
    result = api.check(*case, tool=tool, flags=["--csspgo-preinliner=0", "--format=text"])
    assert (ids(result), result.exit_status) == (bugs, 1)


def test_arbitrary_counts_get_a_likely_cause_but_are_not_known(tmp_path):
    reproducer = ledger()["preinliner-use-after-free"].reproducers[0]
    reproducer = replace(reproducer, environment=(), flags=(*reproducer.flags, "--format=text"))
    spoil = 'case "$*" in *skip-symb*|*preinliner=0*) ;; *) sed -i "1s/:/:1/" "$out";; esac'
    tool = wrapper(tmp_path, require("llvm-profgen-22"), spoil)
    result = check_reproducer(reproducer, tool, allow=ledger())
    assert result.verdict is Verdict.NEW_DIVERGENCE
    assert [c.code for c in result.deciding.causes] == ["likely-bug:preinliner-use-after-free"]


def test_an_old_tool_leaves_no_file_beside_the_recording(tmp_path):
    binary, trace = member("plain", tmp_path)
    assert api.check(binary, trace, tool=real_tool(PROFGEN, 15))
    assert list(tmp_path.iterdir()) == [trace]


def test_perf2bolt_gets_a_text_traces_names_as_they_were_recorded():
    trace = INPUTS / "causes/deleted.perfscript"
    result = api.check(BINARY, trace, tool=real_tool(PERF2BOLT, 22))
    assert ids(result) == ["binary-name"]
    assert "--keep-deleted" in result.deciding.first_divergence.command


def test_an_extension_in_code_with_no_debug_info_is_recognised(tmp_path):
    """As in a static glibc, whose atomics and memcpy are beyond Armv8.0."""
    binary, trace = tmp_path / "armv8.3", INPUTS / "causes/armv8.3.perfscript"
    run(require("llvm-objcopy-22"), "--strip-debug", INPUTS / "causes/armv8.3", binary)
    tool = real_tool(PROFGEN, 22)
    result = api.check(binary, trace, tool=tool, flags=["--skip-symbolization"])
    assert ids(result) == ["armv8-only"]


@pytest.mark.parametrize("crashes", [False, True])
def test_an_erratic_bug_beside_another_reads_the_same_in_every_run(tmp_path, crashes):
    tool = require("llvm-profgen-22")
    script = tmp_path / "llvm-profgen"
    crash = 'case "$*" in *--binary*) kill -SEGV $$ ;; esac\n'
    script.write_text(f'#!/bin/sh\n{crash * crashes}exec {tool} "$@"\n')
    script.chmod(0o755)
    for _ in range(3):
        result = api.check(
            INPUTS / "fuzz/two-bugs", INPUTS / "fuzz/two-bugs.perfscript", tool=script
        )
        assert ids(result) == ["early-symbol", "shared-file-page"]


def test_wrong_statistics_cannot_hide_behind_a_bug_that_changed_nothing(tmp_path):
    """Basic samples have no fall-throughs for `emptied-block` to move."""
    real = real_tool(ToolKind.PERF2BOLT, 19).path
    tool = script(tmp_path / "tool", f'{real} "$@" | sed "s/ out of / out of 1/"')
    case = INPUTS / "bolt/emptied", INPUTS / "bolt/emptied.data"
    judgement = api.check(*case, tool=tool, flags=["--nl"]).deciding
    assert [stage.state for stage in judgement.stages] == ["agree", "differ"]
    assert judgement.verdict is Verdict.NEW_DIVERGENCE


def test_a_bug_is_predicted_for_all_the_recordings_of_one_conversion():
    binary, trace = INPUTS / "bolt/bat", INPUTS / "bolt/bat.data"

    def predicted(*others):
        case = Case(binary, trace, ("--nl",), others=others)
        reference = Perf2boltReference(case, 22, for_llvm(22))
        ((entry, effect),) = suspects(reference, Outcome("profile", {}))
        assert entry.id == "basic-cold-fragment"
        return predict(reference, [effect]).conversion.fdata.hits

    assert predicted(trace) == {place: 2 * count for place, count in predicted().items()}


THREE_SEGMENTS = """
PHDRS { a PT_LOAD; b PT_LOAD; c PT_LOAD; }
SECTIONS {
  .text 0x400000 : { *(.text*) } :a
  .near 0x401800 : { *(.near) } :b
  .far 0x410000 : { *(.far) } :c
}
"""


def test_a_shared_file_page_is_recognised_when_a_third_segment_stops_the_tool(tmp_path):
    require("qemu-x86_64")
    program, trace, layout = (tmp_path / name for name in ("program", "trace", "layout"))
    layout.write_text(THREE_SEGMENTS)
    source = """
    __attribute__((section(".near"))) void near(void) {}
    __attribute__((section(".far"))) void far(void) {}
    int run(void) { for (int i = 0; i < 50; i++) near(), far(); return 0; }
    """
    flags = "-g -static -nostdlib -fno-asynchronous-unwind-tables -fuse-ld=lld"
    inputs = "-T", layout, INPUTS / "start.c", "-xc", "-"
    build("clang-22", *flags.split(), *inputs, "-o", program, input=source)
    run("profaudit", "record", "-o", trace, "--period=5", "--", program, check=True)
    judgement = api.check(program, trace, tool=require("llvm-profgen-22")).deciding
    assert judgement.first_divergence.state == "failed"
    assert [finding.id for finding in judgement.findings] == ["shared-file-page"]
