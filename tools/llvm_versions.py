"""Measure every version of LLVM's converters, and store what CI checks against.

    python tools/llvm_versions.py install DIR    # then put DIR/bin on the PATH
    python tools/llvm_versions.py refresh        # rewrite tests/inputs/versions
    python tools/llvm_versions.py matrix         # run the whole suite on each version

`install` takes what Debian 12 lacks from conda-forge and Debian sid, without changing the system.
`refresh` runs each version on the tests of policies and on a few fixtures. Read its diff: the
tests hold the table of versions, and the reference, to those outputs.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from profaudit.cli.main import main as profaudit
from profaudit.converters import reference_for
from profaudit.converters.case import Case
from profaudit.suite.lit_runner import run_lit
from profaudit.tools import ToolKind, execute, identify
from profref.diagnostics import ProfrefError, UsageError
from profref.versions import Trait, has, measured

ROOT = Path(__file__).resolve().parents[1]
INPUTS = ROOT / "tests" / "inputs"
STORED = INPUTS / "versions"
TIMEOUT = 600
SYSTEM_PATH = os.environ["PATH"]


def tools(kind: ToolKind) -> dict[int, str]:
    return {major: f"{kind.command}-{major}" for major in measured(kind)}


def use_new_perf(scratch: Path) -> None:
    """perf2bolt 23 misreads what Debian 12's perf prints: see `old-perf` in the ledger."""
    if (perf := shutil.which("perf-new")) is None:
        raise UsageError("perf-new: no such program", remedy="run the step `install`")
    (scratch / "perf").symlink_to(perf)
    os.environ["PATH"] = f"{scratch}{os.pathsep}{SYSTEM_PATH}"


def policy_outputs(kind: ToolKind, tool: str, scratch: Path) -> dict[str, str]:
    """What each test of a policy would give FileCheck, if the tool can run it."""
    stand_in = scratch / "FileCheck"
    stand_in.write_text(f'#!/bin/sh\ncat > {shlex.quote(str(scratch))}/"$(basename "$1")"\n')
    stand_in.chmod(0o755)
    tests = [ROOT / "tests" / "lit" / kind.tests / "policies"]
    parameters = {kind.value: tool, "filecheck": str(stand_in)}
    run_lit(tests, scratch, parameters=parameters, pattern=None, jobs=None, timeout=TIMEOUT)
    return {path.stem: path.read_text() for path in sorted(scratch.glob("*.test"))}


def profiles(kind: ToolKind, name: str, major: int, scratch: Path) -> dict[str, str]:
    """The tool's output for each case of `cases.toml` that is not too new for it."""
    tool, found = identify(name), {}
    for key, each in tomllib.loads((STORED / "cases.toml").read_text())[kind].items():
        if major >= each.get("since", 0):
            case = Case(
                INPUTS / each["binary"], INPUTS / each["trace"], tuple(each.get("flags", ()))
            )
            reference, out = reference_for(case, kind, major), scratch / key
            arguments = reference.tool_arguments(tool, reference.product, case.trace, out)
            command = [str(tool.launcher(scratch)), *arguments, *reference.readable_flags]
            environment = {"PATH": SYSTEM_PATH} if each.get("old_perf") else {}
            done = execute(command, timeout=TIMEOUT, environment=environment)
            if not out.exists():
                raise UsageError(f"{name} fails on {key}:\n{done.output}", remedy="give it `since`")
            lines = out.read_text().replace(str(INPUTS), "").splitlines(keepends=True)
            found[key] = "".join(lines if reference.has_fixed_order else _in_order(lines))
    return found


def _in_order(lines: list[str]) -> list[str]:
    """fdata's records come in the order of a hash table, after its headers."""
    if lines[:1] == ["---\n"]:
        return lines
    return sorted(lines, key=lambda line: line if line[0].isdigit() else "")


def refresh(kind: ToolKind) -> None:
    """Each distinct output is stored once, with the versions that wrote it."""
    stored: dict[str, dict[str, dict[str, list[int]]]] = {"policies": {}, "profiles": {}}
    for major, tool in tools(kind).items():
        if not has(major, Trait.PROFILES_MODELLED):
            continue
        print(tool, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            outputs = {
                "policies": policy_outputs(kind, tool, Path(folder)),
                "profiles": profiles(kind, tool, major, Path(folder)),
            }
        for part, texts in outputs.items():
            for name, text in texts.items():
                stored[part].setdefault(name, {}).setdefault(text, []).append(major)
    document = {
        part: {
            name: [
                {"versions": " ".join(map(str, v)), "lines": text.splitlines()}
                for text, v in texts.items()
            ]
            for name, texts in sorted(cases.items())
        }
        for part, cases in stored.items()
    }
    (STORED / f"{kind}.json").write_text(json.dumps(document, indent=0) + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(dest="step", required=True)
    steps.add_parser("install").add_argument("folder", metavar="DIR")
    for step in "refresh", "matrix":
        steps.add_parser(step).add_argument("--only", type=ToolKind, choices=list(ToolKind))
    args = parser.parse_args()
    if args.step == "install":
        script = Path(__file__).with_name("install_llvm.sh")
        return subprocess.run(["bash", script, args.folder], timeout=3600).returncode
    kinds = [args.only] if args.only else list(ToolKind)
    status = 0
    try:
        with tempfile.TemporaryDirectory() as folder:
            for kind in kinds:
                if kind is ToolKind.PERF2BOLT:
                    use_new_perf(Path(folder))
                if args.step == "refresh":
                    refresh(kind)
                else:
                    status |= profaudit(["suite", *(f"--tool={t}" for t in tools(kind).values())])
    except ProfrefError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return status


if __name__ == "__main__":
    sys.exit(main())
