"""Both commands, with real compilers and converters."""

import json
import shlex
import shutil

import pytest

from profaudit import api
from profaudit.fuzz import builds, programs
from profaudit.fuzz.case import Plan, run_case
from profaudit.fuzz.dice import Dice
from profaudit.fuzz.statements import Feature
from profaudit.fuzz.toolchain import find_toolchain
from profaudit.reduce.lit_test import run_test
from profaudit.tools import identify
from profref.model.trace import Fork
from support import INPUTS, require, require_toolchain, run
from support.causes import moved, recording, save


@pytest.fixture(scope="module")
def inflater(tmp_path_factory):
    """llvm-profgen with a bug that no ledger knows: it is always told to count zeros too."""
    path = tmp_path_factory.mktemp("tool") / "wrapper"
    tool = require("llvm-profgen-22")
    path.write_text(
        f'#!/bin/sh\ncase "$*" in *fill-zero*) ;; *) set -- "$@" --fill-zero-for-all-funcs;; esac\n'
        f'exec {tool} "$@"\n'
    )
    path.chmod(0o755)
    return path


def require_fuzzer(architecture):
    require(f"qemu-{architecture}")
    require_toolchain("clang-22", f"--target={architecture}-linux-gnu", "-fuse-ld=lld", "-nostdlib")


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_a_case_is_judged_and_repeats(architecture):
    require_fuzzer(architecture)
    plan = Plan(identify(require("perf2bolt-22")), find_toolchain(architecture), 1, timeout=120)
    first, second = (run_case(plan, 1, deadline=0) for _ in range(2))
    assert first == second
    assert (first.verdicts, first.sightings) == ({"agree": 1}, [])
    assert first.truth_checks


@pytest.mark.parametrize("shape", [Feature.THREADS, Feature.CHILDREN, "library"])
def test_the_truth_holds_for_threads_children_and_libraries(shape):
    require_fuzzer("x86_64")
    require_toolchain("clang-22", "-fuse-ld=lld")
    plan = Plan(identify(require("perf2bolt-22")), find_toolchain("x86_64"), 1, timeout=120)

    def has_shape(index):
        program = programs.generate(Dice.of(1, index, "program"))
        build = builds.choose_build(Dice.of(1, index, "build"), program, plan.toolchain, plan.tool)
        is_plain = not (build.bolt or program.is_cxx)
        return is_plain and (build.launcher if shape == "library" else shape in program.features)

    result = run_case(plan, next(filter(has_shape, range(1000))), deadline=0)
    assert result.truth_checks and not [each for each in result.sightings if each.kind != "known"]


def test_a_new_bug_is_saved_so_that_it_can_be_built_and_seen_again(tmp_path):
    require_fuzzer("x86_64")
    tool = tmp_path / "wrapper"
    tool.write_text(f'#!/bin/sh\nexec {require("perf2bolt-22")} "$@" --max-samples=5\n')
    tool.chmod(0o755)
    options = "--seed=1", "--case=1", "--seconds=0.01", "--arch=x86-64", "--timeout=120", "--json"
    done = run("profaudit", "fuzz", "--tool", tool, *options, cwd=tmp_path, timeout=600)
    assert done.returncode == 1, done.stderr
    (finding,) = json.loads(done.stdout)["findings"]
    assert finding["kind"] == "new"
    folder = tmp_path / finding["saved"][0]
    again = run(*shlex.split((folder / "check.sh").read_text()), cwd=folder)
    assert (again.returncode, "new divergence" in again.stdout) == (1, True)
    built = (folder / "program").read_bytes()
    (folder / "program").unlink()
    assert run("sh", "build.sh", cwd=folder).returncode == 0
    assert (folder / "program").read_bytes() == built


def reduce(tmp_path, binary, trace, tool, *rest):
    files = "--binary", INPUTS / binary, "--trace", INPUTS / trace
    done = run("profaudit", "reduce", *files, "--tool", tool, "--json", *rest, cwd=tmp_path)
    assert "Traceback" not in done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_reduced_case_is_a_test_that_runs_anywhere(tmp_path, inflater):
    flags = "--", "--format", "text", "--update-total-samples"
    status, report = reduce(tmp_path, "profgen/calls", "profgen/calls.perfscript", inflater, *flags)
    assert (status, report["verdict"]) == (0, "new divergence")
    assert report["after"] == {"samples": 1, "branches": 1, "frames": 0, "flags": 1}
    assert report["lit"] == {"tool": "fail", "reference": "pass"}
    folder = shutil.move(tmp_path / "reduced", tmp_path / "moved here")
    assert run_test(folder, identify("llvm-profgen-22"), 120) == "pass"
    draft = (folder / "report.md").read_text()
    assert "--perfscript=Inputs/reduced.perfscript" in draft
    assert ".reduce-" not in draft


def test_perf2bolt_gets_perf_data_and_an_old_one_its_own_dialect(tmp_path):
    mappings, samples = recording("bolt/small-pie.data")
    trace = save(tmp_path / "text", [*mappings, *samples[:2]])
    status, report = reduce(tmp_path, "bolt/small-pie", trace, require("perf2bolt-19"))
    assert (status, report["finding"], report["after"]["samples"]) == (0, "small-pie", 1)
    assert report["lit"] == {"tool": "fail", "reference": "pass"}
    assert (tmp_path / "reduced/Inputs/reduced.data").read_bytes().startswith(b"PERFILE2")


def test_a_finding_that_lies_in_the_form_keeps_the_form(tmp_path):
    lines = (INPUTS / "profgen/calls-pie.perfscript").read_text().splitlines()[:3]
    (trace := tmp_path / "spaces").write_text(" \n".join(lines) + " \n")
    status, report = reduce(tmp_path, "profgen/calls-pie", trace, require("llvm-profgen-22"))
    assert (status, report["unit"], report["after"]["samples"]) == (0, "line", 2)


def test_what_cannot_be_reduced_leaves_nothing_behind(tmp_path):
    case = tmp_path, "profgen/calls", "profgen/calls.perfscript", require("llvm-profgen-22")
    status, report = reduce(*case)
    assert (status, list(tmp_path.iterdir())) == (3, [])
    assert report["summary"].startswith("nothing to reduce")
    (tmp_path / "precious").touch()
    status, report = reduce(*case, "-o", ".")
    assert (status, report["summary"]) == (2, ". is not empty")


def test_perf2bolt_sees_the_forks_that_we_write(tmp_path):
    mappings, samples = recording("bolt/pie.perfscript")
    trace = save(tmp_path / "t.data", [*mappings, Fork(7, mappings[0].pid), *moved(samples, pid=7)])
    assert api.check(INPUTS / "bolt/pie", trace, tool=require("perf2bolt-22")).passed
