"""Rewrite the CHECK lines of lit tests from what an LLVM tool does.

    python tools/update_checks.py tests/lit/rebasing/pie.test

Run it after rebuilding fixtures, then read the diff. It touches only tests that use `%check`, and
it refuses to take expectations from the reference, which would then be checked against itself.
A test that requires the reference gets no CHECK lines from here. A test of a policy gets its YES
lines from a version that has the policy, and its NO lines from one that does not.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from profaudit.suite.lit_runner import LIT
from profaudit.tools import identify
from profref.diagnostics import ProfrefError

AS_FILECHECK = "--as-filecheck"
PREFIXES = {(): "CHECK", ("--check-prefix=YES",): "YES", ("--check-prefix=NO",): "NO"}
"""By what follows `%check`. Checks that are written by hand use other prefixes."""


def check_lines(output: str, prefix: str) -> list[str]:
    first, *rest = (re.sub(r"\[\[|\{\{", _literally, line) for line in output.splitlines())
    following = (f"{prefix}-NEXT:{line}" if line else f"{prefix}-EMPTY:" for line in rest)
    return [f"{prefix}:{first}", *following]


def _literally(match: re.Match[str]) -> str:
    return "{{" + re.escape(match[0]) + "()}}"


def rewrite(arguments: list[str]) -> None:
    """Stand in for FileCheck."""
    output = sys.stdin.read()
    prefix = PREFIXES.get(tuple(arguments[3:]))
    if prefix and arguments[1:3] == ["--match-full-lines", "--strict-whitespace"]:
        test = Path(arguments[0])
        kept = re.sub(rf"(?m)(^\n)?^(# )?{prefix}(-NEXT|-EMPTY)?:.*\n", "", test.read_text())
        test.write_text("\n".join([kept.rstrip(), "", *check_lines(output, prefix), ""]))


def main() -> int:
    if sys.argv[1:2] == [AS_FILECHECK]:
        rewrite(sys.argv[2:])
        return 0
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tests", nargs="+", type=Path, help="tests, or folders of them")
    parser.add_argument("--tool", default="llvm-profgen-22", help="default: %(default)s")
    args = parser.parse_args()
    try:
        tool = identify(args.tool)
    except ProfrefError as error:
        parser.error(str(error))
    if tool.is_reference:
        parser.error("expected values must not come from the reference")
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Path(folder, "FileCheck")
        this = shlex.join([sys.executable, str(Path(__file__).resolve()), AS_FILECHECK])
        stand_in.write_text(f'#!/bin/sh\nexec {this} "$@"\n')
        stand_in.chmod(0o755)
        # Tests of the other converter would run on the reference.
        selection = "--filter-out" if tool.kind == "profgen" else "--filter"
        options = [f"-D{tool.kind}={args.tool}", f"-Dfilecheck={stand_in}", selection, "lit/bolt/"]
        return subprocess.run([*LIT, "-sv", *options, *args.tests], timeout=3600).returncode


if __name__ == "__main__":
    sys.exit(main())
