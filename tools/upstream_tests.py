"""Run LLVM's own tests of a converter, unmodified, on a tool, and compare with LLVM's.

    python tools/upstream_tests.py llvm-project/llvm/test/tools/llvm-profgen
    python tools/upstream_tests.py llvm-project/bolt/test

The other programs that they need, such as FileCheck, are taken from the baseline's folder.
Exits 0 if every test has the same outcome on both tools.
"""

import argparse
import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from profaudit.suite.lit_runner import LitResult, Outcome, run_lit
from profref.diagnostics import ProfrefError, UsageError

RUN_SECONDS = 120

PROFGEN_CONFIG = """\
import os
import lit.formats

config.name = "llvm-profgen"
config.test_format = lit.formats.ShTest()
config.test_source_root = {tests!r}
config.test_exec_root = {output!r}
config.excludes = {excludes!r}
config.targets = {{"X86"}}
config.available_features.update(["x86_64-linux", "x86-registered-target"])
config.environment["PATH"] = os.pathsep.join([{first!r}, {helpers!r}, os.environ["PATH"]])
lit_config.load_config(config, os.path.join(config.test_source_root, "lit.local.cfg"))
"""


BOLT_CONFIG = """\
import os
import sys
import lit.formats

config.name = "perf2bolt"
config.test_format = lit.formats.ShTest()
config.test_source_root = {tests!r}
config.test_exec_root = {output!r}
config.excludes = {excludes!r}
config.suffixes = [".c", ".ll", ".s", ".test"]
config.targets = {{"X86"}}
config.host_arch = "x86_64"
config.target_triple = config.host_triple = "x86_64-unknown-linux-gnu"
config.available_features.update(["system-linux", "x86_64-linux", "bolt-runtime", "native"])
config.environment["PATH"] = os.pathsep.join([{first!r}, {helpers!r}, os.environ["PATH"]])
script = os.path.join(config.test_source_root, "link_fdata.py")
config.substitutions += [("%cflags", ""), ("%cxxflags", ""), ("%clangxx", "clang++")]
config.substitutions += [("%clang", "clang"), ("link_fdata", sys.executable + " " + script)]
lit_config.load_config(config, os.path.join(config.test_source_root, "lit.local.cfg"))
"""


class Suite(NamedTuple):
    command: str
    """The name by which the tests call the converter."""
    config: str
    helpers: tuple[str, ...]
    left_out: Mapping[str, str]


PROFGEN = Suite(
    "llvm-profgen",
    PROFGEN_CONFIG,
    ("FileCheck", "llvm-profdata", "llvm-objcopy", "llvm-dwp", "yaml2obj"),
    {
        "coff-profile.test": "COFF is out of scope",
        "help.test": "it pins the layout of LLVM's own --help",
        "cs-preinline-cost.test": "it needs a build with assertions",
    },
)
PERF2BOLT = Suite(
    "perf2bolt",
    BOLT_CONFIG,
    ("FileCheck", "clang", "ld.lld", "llvm-bolt", "llvm-mc", "yaml2obj"),
    {},
)


def locate(program: str) -> Path:
    found = shutil.which(program) or shutil.which(program, path=sysconfig.get_path("scripts"))
    if found is None:
        raise UsageError(f"{program}: no such program", remedy="install it, or give its path")
    return Path(found).absolute()


def run_tests(
    suite: Suite, tool: Path, helpers: Path, args: argparse.Namespace
) -> dict[str, LitResult]:
    """The tests call the converter by name, so a script of that name goes first on the PATH."""
    with tempfile.TemporaryDirectory(prefix="upstream-tests-") as folder:
        scratch = Path(folder)
        script = scratch / suite.command
        script.write_text(f'#!/bin/sh\nexec timeout {RUN_SECONDS} {shlex.quote(str(tool))} "$@"\n')
        script.chmod(0o755)
        (scratch / "lit.site.cfg.py").write_text(
            suite.config.format(
                tests=str(args.tests.resolve()),
                output=str(scratch / "output"),
                excludes=["Inputs", *([] if args.all else suite.left_out)],
                first=folder,
                helpers=str(helpers),
            )
        )
        results = run_lit(
            [scratch / name for name in _selected(suite, args.tests)],
            scratch,
            parameters={},
            pattern=args.filter,
            jobs=args.jobs,
            timeout=3600,
        )
    return {result.name: result for result in results}


def _selected(suite: Suite, tests: Path) -> list[Path]:
    """Most of BOLT's tests never run perf2bolt."""
    if suite is PROFGEN:
        return [Path()]
    files = (
        path for path in sorted(tests.rglob("*")) if path.suffix in (".c", ".ll", ".s", ".test")
    )
    return [p.relative_to(tests) for p in files if re.search(rb"RUN:.*perf2bolt", p.read_bytes())]


def compare(args: argparse.Namespace) -> int:
    if not (args.tests / "lit.local.cfg").is_file():
        raise UsageError(
            f"{args.tests}: not a folder of lit tests",
            remedy="give llvm/test/tools/llvm-profgen or bolt/test in a checkout of LLVM",
        )
    suite = PERF2BOLT if (args.tests / "link_fdata.py").is_file() else PROFGEN
    tool = locate(args.tool or f"profref-{suite.command.removeprefix('llvm-')}")
    baseline = locate(args.baseline or f"{suite.command}-22")
    helpers = baseline.resolve().parent
    if missing := [name for name in suite.helpers if not (helpers / name).exists()]:
        raise UsageError(
            f"{helpers} lacks {', '.join(missing)}", remedy="install LLVM's testing tools"
        )
    expected, actual = (run_tests(suite, each, helpers, args) for each in (baseline, tool))
    if suite is PERF2BOLT:  # Some need perf events, BOLT's runtime or a build with assertions.
        expected = {name: each for name, each in expected.items() if each.outcome is Outcome.PASS}
    if not expected:
        raise UsageError("no test was selected", remedy="check --filter")
    same = 0
    for name, wanted in expected.items():
        got = actual[name]
        # Two failures are no agreement: they show that the test cannot run here.
        if got.outcome is wanted.outcome and got.outcome is not Outcome.FAIL:
            same += 1
            continue
        print(f"{name}: {got.outcome} on {tool.name}, {wanted.outcome} on {baseline.name}")
        if args.verbose:
            print(got.log)
    if not args.all and not args.filter:
        for name, reason in suite.left_out.items():
            print(f"{name}: left out, since {reason}")
    print(f"{same} of {len(expected)} tests give the same result")
    return 0 if same == len(expected) else 1


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tests", type=Path, help="llvm/test/tools/llvm-profgen or bolt/test")
    parser.add_argument("--tool", help="default: profref's drop-in")
    parser.add_argument("--baseline", help="default: the converter of LLVM 22")
    parser.add_argument("--filter", metavar="REGEX", help="run only the tests that match")
    parser.add_argument("--all", action="store_true", help="leave no test out")
    parser.add_argument("-j", "--jobs", type=int, help="tests to run at once")
    parser.add_argument("-v", "--verbose", action="store_true", help="show why each test failed")
    try:
        return compare(parser.parse_args())
    except ProfrefError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
