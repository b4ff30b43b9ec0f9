"""A conversion can be right and the profile useless. `check` must then say which question fails."""

import gzip
import json
import shutil

import pytest

from profaudit import api
from profaudit.check.causes import _beyond_any_policy
from profaudit.compare.comparison import compare
from profaudit.compare.table import Entry, Kind
from profaudit.results.check import Verdict
from profref.image.elf import Elf
from support import INPUTS, build, require, run
from support.gate import LINE, LLVM_PROFILE

BARE = ["-nostdlib", "-static", "-fuse-ld=lld", "-fno-omit-frame-pointer", INPUTS / "start.c"]
LINES = ["-O1", "-g", "-fdebug-info-for-profiling"]
WORK = """
#ifdef __cplusplus
extern "C" int run(void);
#endif
volatile int sink;
static int rest(int n) { return (n + sink % 2) % 9; }
__attribute__((noinline)) int add(int n) { for (int i = 0; i < rest(n); i++) sink += i; return n; }
__attribute__((noinline)) int cut(int n) { for (int i = 0; i < rest(n); i++) sink -= i; return n; }
int (*volatile steps[])(int) = {add, cut};
int run(void) {
  for (int i = 0; i < 400; i++) sink += steps[i % 2](i);
  return 0;
}
"""


def recorded(folder, *flags, source="work.c", record=(), bare=BARE):
    (folder / source).write_text(WORK)
    build("clang-22", *flags, folder / source, *bare, "-o", folder / "app")
    require("qemu-x86_64")
    options = ["-o", folder / "trace", "--period", "29", *record]
    assert run("profaudit", "record", *options, "--", folder / "app").returncode == 0
    return folder / "app", folder / "trace"


def check(case, tool="llvm-profgen-22", **options):
    return api.check(*case, tool=require(tool), **options)


def replies(result):
    return [answer.reply for answer in result.deciding.answers]


def codes(causes):
    return [cause.code for cause in causes]


@pytest.mark.parametrize("tool", ["llvm-profgen-22", "perf2bolt-22"])
def test_a_binary_that_was_rebuilt_is_a_bad_recording(tmp_path, tool):
    case = recorded(tmp_path, *LINES)
    assert replies(check(case, tool)) == ["yes", "yes", "yes"]
    (tmp_path / "work.c").write_text(WORK.replace("sink += i;", "sink += i * sink + 3;"))
    build("clang-22", *LINES, tmp_path / "work.c", *BARE, "-o", case[0])
    result = check(case, tool)
    assert (result.exit_status, replies(result)[0]) == (1, "no")
    assert codes(result.deciding.causes)[0] == "code-mismatch"


def test_counters_of_another_build_are_a_bad_recording_too(tmp_path):
    binary, trace = recorded(tmp_path, *LINES)
    flags = [f"--binary={binary}", f"--perfscript={trace}", "--skip-symbolization"]
    run(require("llvm-profgen-22"), *flags, f"--output={tmp_path / 'counters'}")
    assert check((binary, tmp_path / "counters"))
    (tmp_path / "work.c").write_text(WORK.replace("sink += i;", "sink += i * sink + 3;"))
    build("clang-22", *LINES, tmp_path / "work.c", *BARE, "-o", binary)
    assert replies(check((binary, tmp_path / "counters")))[0] == "no"


def test_a_caller_without_debug_info_costs_the_whole_profile(tmp_path):
    build("clang-22", "-O1", "-fno-omit-frame-pointer", "-c", BARE[-1], "-o", tmp_path / "start.o")
    case = recorded(tmp_path, *LINES, bare=[*BARE[:-1], tmp_path / "start.o"], record=["--stacks"])
    assert codes(api.doctor(*case).problems)[0] == "caller-without-debug-info"
    assert not check(case)
    assert check(case, flags=["--ignore-stack-samples"])


@pytest.mark.parametrize("converter", ["profgen", "perf2bolt"])
@pytest.mark.parametrize(
    ("own", "others", "is_thin"), [(2, 143, True), (2, 1, False), (70, 5000, False)]
)
def test_a_handful_of_usable_samples_out_of_many_is_thin(tmp_path, converter, own, others, is_thin):
    mapping, *samples = LINE[1].read_text().splitlines(keepends=True)
    elsewhere = " 7f0000001000 0x7f0000001010/0x7f0000001000/P/-/-/0\n"
    (tmp_path / "trace").write_text("".join([mapping, *samples[-own:], elsewhere * others]))
    result = api.doctor(LINE[0], tmp_path / "trace", converter=converter)
    assert codes(result.problems) == ["few-samples"] * is_thin


@pytest.mark.parametrize(
    ("limits", "causes"),
    [
        ({"min_samples": 74, "min_density": 11}, []),
        ({"min_samples": 75}, ["few-samples"]),
        ({"min_density": 12}, ["low-density"]),
    ],
)
def test_shortfalls_fail_past_their_thresholds(limits, causes):
    flags = [f"--binary={LINE[0]}", f"--perfscript={LINE[1]}", "--show-density"]
    said = run(require("llvm-profgen-22"), *flags, "--output=/dev/null").stdout
    result = api.check(*LINE, profile=LLVM_PROFILE, **limits)
    assert f"density >= {result.samples.density:.1f} " in said
    assert (codes(result.deciding.causes), result.passed) == (causes, not causes)


def test_short_names_make_a_profile_unusable(tmp_path):
    for flags, status in (["-fdebug-info-for-profiling"], 0), ([], 1):
        case = recorded(tmp_path, "-O1", "-gline-tables-only", *flags, source="work.cpp")
        result = check(case)
        assert (result.exit_status, api.doctor(*case).exit_status) == (status, status)
    assert (result.verdict, replies(result)) == (Verdict.UNUSABLE_PROFILE, ["yes", "yes", "no"])


def test_a_flow_sensitive_profile_loses_its_mark_as_text(tmp_path):
    case = recorded(tmp_path, *LINES, "-O2", "-mllvm", "-enable-fs-discriminator")
    flags = [f"--binary={case[0]}", f"--perfscript={case[1]}", f"--output={tmp_path / 'text'}"]
    run(require("llvm-profgen-22"), *flags, "--format=text")
    result = api.check(*case, profile=tmp_path / "text")
    assert codes(result.deciding.causes) == ["flow-sensitive-unmarked"]
    assert api.check(*case, profile=tmp_path / "text", flags=["--format=text"])


def test_calls_that_cfi_hides_are_named(tmp_path):
    cfi = ["-flto", "-fsanitize=cfi-icall", "-fvisibility=hidden", "-fno-sanitize-ignorelist"]
    result = check(recorded(tmp_path, *LINES, *cfi, "-Wl,-u,_start"))
    assert "cfi-call-targets" in codes(result.deciding.notes)


def test_a_compressed_profile_is_right_and_unusable(tmp_path):
    (tmp_path / "profile").write_bytes(gzip.compress(LLVM_PROFILE.read_bytes()))
    result = api.check(*LINE, profile=tmp_path / "profile")
    assert (result.verdict, replies(result)) == (Verdict.UNUSABLE_PROFILE, ["yes", "yes", "no"])
    assert api.diff(LLVM_PROFILE, tmp_path / "profile")
    assert run("sh", "-c", result.deciding.mend, cwd=tmp_path).returncode == 0
    assert api.check(*LINE, profile=tmp_path / "right.prof")


def test_fdata_that_bolt_stops_reading_is_unusable(tmp_path):
    run("profref-perf2bolt", LINE[0], "-p", LINE[1], "-o", tmp_path / "fdata")
    assert api.check(*LINE, profile=tmp_path / "fdata")
    (tmp_path / "fdata").write_text((tmp_path / "fdata").read_text().replace("\n", "\n\n", 1))
    assert codes(api.check(*LINE, profile=tmp_path / "fdata").deciding.causes) == ["stray-space"]


def test_the_headers_of_basic_samples_after_bolt_have_one_order(tmp_path):
    case, fdata = (INPUTS / "bolt/bat", INPUTS / "bolt/bat.data"), tmp_path / "fdata"
    run("profref-perf2bolt", case[0], "--ba", "-p", case[1], "-o", fdata)
    assert api.check(*case, profile=fdata, flags=["--ba"])
    first, second, *rest = fdata.read_text().splitlines(keepends=True)
    fdata.write_text("".join([second, first, *rest]))
    assert codes(api.check(*case, profile=fdata, flags=["--ba"]).deciding.causes) == [
        "header-order"
    ]


def test_counters_that_differ_fail_though_both_profiles_are_empty(tmp_path):
    binary = shutil.copy(LINE[0], tmp_path / "line")
    run(require("llvm-objcopy-22"), "--strip-debug", binary)
    assert check((binary, LINE[1]), "llvm-profgen-16").exit_status == 3
    result = check((binary, LINE[1]), "llvm-profgen-15")
    assert (result.exit_status, result.deciding.first_divergence.stage) == (1, "counters")


def test_a_profile_of_another_version_says_which(tmp_path):
    case = INPUTS / "followed/lines-only", INPUTS / "followed/lines-only.perfscript"
    flags = [f"--binary={case[0]}", f"--perfscript={case[1]}", f"--output={tmp_path / 'old'}"]
    run(require("llvm-profgen-19"), *flags)
    (cause,) = api.check(*case, profile=tmp_path / "old").deciding.causes
    assert (cause.code, "19" in cause.text, "22" in cause.text) == ("other-version", True, False)


def test_an_upgrade_takes_thresholds(tmp_path):
    words = ["check", "--binary", LINE[0], "--trace", LINE[1], "--junit", tmp_path / "xml"]
    words += ["--tool", require("perf2bolt-16"), "--tool", require("perf2bolt-22"), "--json"]
    assert run("profaudit", *words, "--min-overlap=50%").returncode == 0
    report = json.loads(run("profaudit", *words, "--min-overlap=99.9%").stdout)
    assert (report["exit_status"], report["judgements"][-1]["verdict"]) == (1, "agree")
    assert 'failures="1"' in (tmp_path / "xml").read_text()


def test_a_line_whose_file_is_not_in_the_table_is_no_line(tmp_path):
    require("qemu-x86_64")
    program, trace = tmp_path / "program", tmp_path / "trace"
    source = """volatile int sink;
    int run(void) {
      for (int i = 0; i < 50; i++)
    #include "body.h"
      return 0;
    }"""
    (tmp_path / "body.h").write_text("\n" * 9 + "sink += i;\n")
    flags = "-gdwarf-4 -static -nostdlib -fuse-ld=lld -O1 -fno-unroll-loops -I"
    build(
        "clang-22",
        *flags.split(),
        tmp_path,
        "-xc",
        "-",
        INPUTS / "start.c",
        "-o",
        program,
        input=source,
    )
    run("profaudit", "record", "-o", trace, "--period=5", "--", program, check=True)
    lines = Elf(program).section(".debug_line")
    data, set_file = program.read_bytes(), b"\x04"
    at = data.index(set_file + b"\x02", data.index(b"body.h", lines.offset))
    program.write_bytes(data[:at] + set_file + b"\x09" + data[at + 2 :])
    assert "invalid file index 9" in run(require("llvm-dwarfdump-22"), "--verify", program).stdout
    assert check((program, trace), "llvm-profgen-22").exit_status == 0


@pytest.mark.parametrize(("changed", "is_spared"), [(3000, True), (2900, False)])
def test_other_versions_are_not_tried_where_nearly_every_count_differs(changed, is_spared):
    right = {Entry(Kind.BODY, "f", str(line)): 5 for line in range(3000)}
    wrong = right | dict.fromkeys(list(right)[:changed], 6)
    assert _beyond_any_policy(compare(right, wrong)) is is_spared
