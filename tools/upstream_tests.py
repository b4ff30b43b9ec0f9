"""Run LLVM's own llvm-profgen tests, unmodified, on a tool, and compare with llvm-profgen.

    python tools/upstream_tests.py llvm-project/llvm/test/tools/llvm-profgen

The tests also need FileCheck, llvm-profdata, llvm-objcopy, llvm-dwp and yaml2obj, which are taken
from the baseline's folder. Exits 0 if every test has the same outcome on both tools.
"""

import argparse
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from profaudit.suite.lit_runner import LitResult, Outcome, run_lit
from profref.diagnostics import ProfrefError, UsageError

LEFT_OUT = {
    "coff-profile.test": "COFF is out of scope",
    "help.test": "it pins the layout of LLVM's own --help",
    "cs-preinline-cost.test": "it needs a build with assertions",
}
HELPERS = "FileCheck", "llvm-profdata", "llvm-objcopy", "llvm-dwp", "yaml2obj"
RUN_SECONDS = 120

CONFIG = """\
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


def locate(program: str) -> Path:
    found = shutil.which(program) or shutil.which(program, path=sysconfig.get_path("scripts"))
    if found is None:
        raise UsageError(f"{program}: no such program", remedy="install it, or give its path")
    return Path(found).absolute()


def run_tests(tool: Path, helpers: Path, args: argparse.Namespace) -> dict[str, LitResult]:
    """The tests call `llvm-profgen` by name, so a script of that name goes first on the PATH."""
    with tempfile.TemporaryDirectory(prefix="upstream-tests-") as folder:
        scratch = Path(folder)
        script = scratch / "llvm-profgen"
        script.write_text(f'#!/bin/sh\nexec timeout {RUN_SECONDS} {shlex.quote(str(tool))} "$@"\n')
        script.chmod(0o755)
        (scratch / "lit.site.cfg.py").write_text(
            CONFIG.format(
                tests=str(args.tests.resolve()),
                output=str(scratch / "output"),
                excludes=["Inputs", *([] if args.all else LEFT_OUT)],
                first=folder,
                helpers=str(helpers),
            )
        )
        results = run_lit(
            [scratch], scratch, parameters={}, pattern=args.filter, jobs=args.jobs, timeout=3600
        )
    return {result.name: result for result in results}


def compare(args: argparse.Namespace) -> int:
    if not (args.tests / "lit.local.cfg").is_file():
        raise UsageError(
            f"{args.tests}: not a folder of lit tests",
            remedy="give llvm/test/tools/llvm-profgen in a checkout of LLVM",
        )
    tool, baseline = locate(args.tool), locate(args.baseline)
    helpers = baseline.resolve().parent
    if missing := [name for name in HELPERS if not (helpers / name).exists()]:
        raise UsageError(
            f"{helpers} lacks {', '.join(missing)}", remedy="install LLVM's testing tools"
        )
    expected, actual = run_tests(baseline, helpers, args), run_tests(tool, helpers, args)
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
        for name, reason in LEFT_OUT.items():
            print(f"{name}: left out, since {reason}")
    print(f"{same} of {len(expected)} tests give the same result")
    return 0 if same == len(expected) else 1


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tests", type=Path, help="llvm/test/tools/llvm-profgen")
    parser.add_argument("--tool", default="profref-profgen", help="default: %(default)s")
    parser.add_argument("--baseline", default="llvm-profgen-22", help="default: %(default)s")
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
