"""Every command keeps its flags and its exit statuses. test_reports.py has more of the latter."""

import re
from xml.etree import ElementTree

import pytest

from contract.runs import CASE, profaudit
from support import require, run

# A flag that takes a value ends in `=`.
REPORTS = "--json --junit= --html= --all"
JUDGING = """--binary= --trace= --tool= --llvm-version= --allow= --allow-file= --max-unverified=
    --timeout= --final-only --truth= --salvage"""
FLAGS = {
    "check": f"{JUDGING} {REPORTS} --profile= --corpus= --jobs= --scheduler= --journal= --restart",
    "diff": f"{REPORTS} --min-overlap= --max-hot-lost= --max-total-change=",
    "doctor": f"{REPORTS} --binary= --trace= --for= --salvage",
    "convert": """--trace= --to= -o= --output= --binary= --pid= --llvm-version= --keep-deleted
        --salvage""",
    "suite": "--tool= --filter= --timeout= -j= --jobs= -v --verbose --json --junit=",
    "record": """-o= --output= --period= --whole-run --depth= --stacks --exact-stacks --truth=
        --max-branches= --timeout= --sysroot= --mmap-dir=""",
    "fuzz": """--tool= --seconds= --seed= --cases= --case= --arch= -o= --output= --keep= --allow=
        --allow-file= --allow-known --llvm-version= --timeout= --json --jobs= --scheduler=""",
    "reduce": f"{JUDGING} {REPORTS} -o= --output= --seconds=",
}

# One command line for each set of spellings, since a flag may be given only once.
DROP_IN_FLAGS = [
    """profref-profgen --binary=f --color --compress-recursion=1 --csprof-max-cold-context-depth=1
    --csprof-max-context-depth=1 --csprof-max-unsymbolized-context-depth=1
    --csprof-merge-cold-context --csspgo-preinliner=0 --csspgo-replay-preinline
    --csspgo-preinliner-multiplier-for-previous-inlining=1 --debug-binary=f
    --disassemble-functions=a,b --dwp=f --fill-zero-for-all-funcs --format=extbinary
    --gen-cs-nested-profile --generate-merged-base-profiles --ignore-stack-samples
    --infer-missing-frames --kernel --llvm-sample-profile=f --llvm-version=19
    --load-function-from-symbol --mark-all-context-preinlined --max-search-depth=1 --output=f
    --perfdata=f --perfscript=f --pid=1 --populate-profile-symbol-list
    --profile-density-cutoff-hot=1 --profile-density-threshold=1 --profile-summary-cold-count=1
    --profile-summary-cutoff-cold=1 --profile-summary-cutoff-hot=1 --profile-summary-hot-count=1
    --salvage --sample-profile-cold-inline-threshold=1 --sample-profile-hot-inline-threshold=1
    --sample-profile-inline-growth-limit=1 --sample-profile-inline-limit-max=1
    --sample-profile-inline-limit-min=1 --show-canonical-fname --show-density
    --show-detailed-warning --show-disassembly-only --show-mmap-events --show-pseudo-probe
    --show-source-locations --skip-symbolization --sort-profiled-scc-member --stats
    --trim-cold-profile --unsymbolized-profile=f --update-total-samples
    --use-context-cost-for-preinliner --use-dwarf-correlation --use-first-loadable-segment-as-base
    --use-md5 --use-offset --x86-asm-syntax=intel""",
    "profref-profgen -o f -pd f -ps f -up f --format=binary",
    """profref-perf2bolt --aggregate-only --allow-stripped --basic-events --bolt-info
    --custom_offset=1 --filter-mem-profile --ignore-build-id --ignore-interrupt-lbr
    --impute-trace-fall-through --kallsyms=f --max-samples=1 --no-threads -o f --pa
    --parse-mem-profile --perfdata=f --pid=1 --profile-density-cutoff-hot=1
    --profile-density-threshold=1 --profile-format=fdata --profile-use-dfs
    --profile-write-pseudo-probes --salvage --show-density --spe --strict --thread-count=1
    --time-aggr --time-rewrite -v=1 -w f""",
    "profref-perf2bolt -nl -custom-offset=1 -p f",
    "profref-perf2bolt -ba",
]


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(command):
    done = run("profaudit", command, "--help")
    assert done.returncode == 0
    offered = set()
    for spellings in re.findall(r"^  (-\S+(?: \S+)*)", done.stdout, re.MULTILINE):
        takes_value = " " in spellings.split(", ")[-1]
        offered |= {each.split()[0] + "=" * takes_value for each in spellings.split(", ")}
    assert set(FLAGS[command].split()) - offered == set()


@pytest.mark.parametrize("line", DROP_IN_FLAGS, ids=range(len(DROP_IN_FLAGS)))
def test_a_drop_in_keeps_its_flags(line):
    """The first flag that is refused is the one after them all."""
    done = run(*line.split(), "--no-such-flag")
    assert (done.returncode, "no-such-flag" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("profaudit --version", 0),
        ("profaudit no-such-command", 2),
        (f"profaudit check {CASE}", 2),
        (f"profaudit check {CASE} --profile empty.prof", 1),
        (f"profaudit check {CASE} --tool ./right-22 --tool ./wrong-19 --final-only", 1),
        ("profaudit check --corpus missing", 2),
        ("profaudit diff right.prof wrong.prof --min-overlap 100%", 1),
        ("profaudit diff right.prof missing", 2),
        ("profaudit diff empty.prof empty.prof", 3),
        ("profaudit doctor --binary line --trace right.prof", 2),
        (f"profaudit doctor {CASE} -- --no-such-flag", 3),
        ("profaudit convert --trace line.perfscript --to perfdata -o out", 0),
        ("profaudit convert --trace line.perfscript --to perfscript --output out", 0),
        (f"profaudit convert {CASE} --to preagg --llvm-version 19 -o out", 0),
        ("profaudit convert --trace missing --to perfdata -o out", 2),
        ("profaudit suite --tool ./crashing --filter lines/totals -j 1", 1),
        ("profaudit suite --tool ./missing", 2),
        ("profaudit record -o out -- ./missing", 2),
        ("profaudit fuzz --tool ./missing", 2),
        (f"profaudit reduce {CASE} --tool ./right-22", 3),
        (f"profaudit reduce {CASE} --profile right.prof", 2),
        ("profref-profgen --version", 0),
        ("profref-profgen --binary=line --perfscript=line.perfscript --output=out", 0),
        ("profref-profgen --binary=line --perfscript=missing --output=out", 1),
        ("profref-profgen --help", 0),
        ("profref-perf2bolt --version", 0),
        ("profref-perf2bolt line -p line.perfscript -o out", 0),
        ("profref-perf2bolt line -p missing -o out", 1),
        ("profref-perf2bolt --help", 0),
    ],
)
def test_exit_status(folder, line, status):
    done = run(*line.split(), cwd=folder)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert (folder / "out").exists() == (line.endswith("out") and status == 0)


def test_record_makes_a_trace_that_can_be_checked(folder):
    require("qemu-x86_64")
    recorded = profaudit(folder, "record -o trace --whole-run --truth truth.json -- ./line")
    assert recorded.returncode == 0, recorded.stderr
    done = profaudit(folder, "doctor --binary line --trace trace")
    assert done.returncode == 0, done.stdout


def test_record_without_qemu_could_not_record(folder):
    done = run("profaudit", "record", "-o", "out", "--", "./line", cwd=folder, env={"PATH": ""})
    assert done.returncode == 3


@pytest.mark.parametrize(
    ("command", "marks"),
    [
        (f"check {CASE} --profile right.prof", set()),
        (f"check {CASE} --profile wrong.prof", {"failure"}),
        ("diff empty.prof empty.prof", {"error"}),
    ],
)
def test_junit_is_green_exactly_when_the_command_exits_0(folder, command, marks):
    profaudit(folder, f"{command} --junit report.xml --html report.html")
    tags = {element.tag for element in ElementTree.parse(folder / "report.xml").iter()}
    assert tags & {"testcase", "failure", "error"} == {"testcase", *marks}
    assert "</html>" in (folder / "report.html").read_text()
