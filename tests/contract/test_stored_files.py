"""What users stored with the release still opens, and still works."""

import json
import shutil
import tomllib

import pytest

from contract.runs import STORED, converter, profaudit
from profaudit import api
from support import INPUTS, run

LEDGER = tomllib.loads((STORED / "ledger.toml").read_text())


def test_every_ledger_id_can_be_allowed(folder):
    def unknown(ids):
        case = folder / "line", folder / "line.perfscript"
        result = api.check(*case, profile=folder / "right.prof", allow=ids)
        return [note.text for note in result.judgements[-1].notes if note.code == "unknown-id"]

    assert unknown(["no-such-bug"])
    assert unknown(LEDGER["ids"]) == []


@pytest.mark.parametrize("bug", LEDGER["bugs"])
def test_a_ledger_id_allows_the_bug_that_it_allowed(bug):
    made = LEDGER["bugs"][bug]
    (judgement,) = api.check(
        INPUTS / made["binary"],
        INPUTS / made["trace"],
        profile=STORED / "bugs" / bug,
        flags=made["flags"],
        llvm_version=made["llvm"],
        allow=[bug],
    ).judgements
    assert judgement.findings
    # llvm-bolt refuses the order of that file's header lines, so its pass was a false one.
    assert judgement.allowed or bug == "basic-cold-fragment"


def test_an_allow_list_lets_its_bug_pass(folder):
    shutil.copy(STORED / "allow.toml", folder)
    case = "--binary calls-pie --trace two-processes.perfscript --profile two-processes.prof"
    done = profaudit(folder, f"check {case} --allow-file allow.toml --json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "known divergence")


def test_a_truth_file_judges_its_own_run_and_no_other(folder):
    shutil.copytree(STORED / "truth", folder / "truth")
    inputs = "--binary=truth/line --perfscript=truth/trace.xz --skip-symbolization"
    assert run("profref-profgen", *inputs.split(), "--output=out", cwd=folder).returncode == 0
    truth = folder / "truth/truth.json"
    case = folder / "truth/line", folder / "truth/trace.xz"
    result = api.check(*case, profile=folder / "out", truth=truth, flags=["--skip-symbolization"])
    assert result, api.report(result)
    assert ("truth", "agree") in [(s.stage, s.state) for s in result.judgements[-1].stages]
    with pytest.raises(api.ProfrefError):
        api.check(
            folder / "line", folder / "line.perfscript", profile=folder / "right.prof", truth=truth
        )


@pytest.fixture
def corpus(folder):
    shutil.copytree(STORED / "truth", folder / "truth")
    for name in ("allow.toml", "corpus.toml"):
        shutil.copy(STORED / name, folder)
    shutil.copy(STORED / "journal", folder / "corpus.toml.journal")

    def statuses():
        done = profaudit(folder, "check --corpus corpus.toml --tool ./tool --jobs 1 --json")
        return {case["name"]: case["exit_status"] for case in json.loads(done.stdout)["cases"]}

    return statuses


def test_a_corpus_list_runs_with_its_journal_and_resumes(folder, corpus):
    """Results that another version of profaudit journalled are redone, so two runs are needed."""
    converter(folder / "tool", 22, '[ -e fatal ] && kill -9 $PPID; cp right.prof "$out"')
    with (folder / "right-22").open("a") as script:
        script.write("echo converted >>log\n")
    (folder / "fatal").touch()
    passes = {"allowed": 0, "upgrade": 0, "truth": 0}
    assert corpus() == {**passes, "line.perfscript": 3}
    (folder / "fatal").unlink()
    (folder / "log").unlink()
    assert corpus() == {**passes, "line.perfscript": 0}
    assert not (folder / "log").exists()
    assert not (folder / "corpus.toml.journal").exists()


@pytest.mark.parametrize("name", ["reduced", "reduced-check"])
def test_a_reduced_case_passes_on_the_reference_and_fails_on_the_tool(folder, name):
    case = shutil.copytree(STORED / name, folder / name)
    done = run("lit", "--verbose", case, "-Dtimeout=120", timeout=600)
    assert (done.returncode, "PASS: reduced" in done.stdout) == (0, True), done.stdout
    done = run("lit", case, f"-Dprofgen={folder / 'crashing'}", timeout=600)
    assert (done.returncode, "FAIL: reduced" in done.stdout) == (1, True), done.stdout
