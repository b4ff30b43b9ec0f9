"""`check-merge`, on what llvm-profdata and merge-fdata make of random and of chosen parts."""

import json
import random
from xml.etree import ElementTree

import pytest

from profaudit import api
from profaudit.cli.main import main
from profaudit.ledger.merges.entries import merge_ledger
from profaudit.report import json_report
from profaudit.results.check import Verdict
from profref.formats.profile import ProfileFormat
from profref.model.profile import Attribute
from support import INPUTS, merges, require, run
from support.gate import script
from support.merges import MERGE_FDATA, PROFDATA, ROUNDS

LINES = "main:10:1\n 1: 10 leaf:3\n"
PROBES = LINES + " !CFGChecksum: 5\n"
BRANCHES = "1 main 4 1 leaf 0 0 5\n"
BASIC = "no_lbr cycles:u:\n1 main 4 5\n"
BY_CHANCE = "merge-yaml-header"
"""In some runs it breaks the file, and so hides any other bug."""


def files(folder, *texts):
    paths = [folder / f"part{number}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


def profdata(out, *arguments):
    done = run(require("llvm-profdata-22"), "merge", "--sample", "-o", out, *arguments)
    assert done.returncode == 0, done.stderr
    return out


def codes(causes):
    return [cause.code for cause in causes]


def ids(result):
    return [finding.id for finding in result.findings]


def sample_parts(folder, dice, kind, count, huge=False):
    plain = [ProfileFormat.BINARY] * (kind == "line")
    kinds = [ProfileFormat.TEXT, *[ProfileFormat.EXTENSIBLE, *plain] * (not huge)]
    profiles = (merges.sample_profile(dice, kind, huge=huge) for _ in range(count))
    return [
        merges.write_sample_profile(folder / f"part{number}", profile, dice.choice(kinds))
        for number, profile in enumerate(profiles)
    ]


@pytest.mark.parametrize("kind", merges.KINDS)
@pytest.mark.parametrize("version", PROFDATA)
def test_llvm_profdata_passes(tmp_path, version, kind):
    tool = require(f"llvm-profdata-{version}")
    for round_ in ROUNDS:
        dice = random.Random(f"{version} {kind} {round_}")
        huge = dice.random() < 0.3
        paths = sample_parts(tmp_path, dice, kind, dice.randrange(1, 6), huge)
        parts = [(dice.choice([1, 2, 1000, 2**60 if huge else 7]), path) for path in paths]
        choices = ["--text", "--extbinary --use-md5", "--extbinary --compress-all-sections"]
        choices += ["--extbinary --gen-partial-profile", *["--binary"] * (kind == "line")]
        result = api.check_merge(parts, tool=tool, flags=dice.choice(choices).split())
        assert result.verdict is Verdict.AGREE, api.report(result)


@pytest.mark.parametrize("version", MERGE_FDATA)
def test_merge_fdata_passes_but_for_its_known_bugs(tmp_path, version):
    tool = require(f"merge-fdata-{version}")
    known = {name for name, entry in merge_ledger().items() if version in entry.versions}
    kinds = [{}, {"bolted": True}, {"loads": True, "misses": True}, {"basic": True}, 1, 3]
    for round_, kind in ((round_, kind) for round_ in ROUNDS for kind in kinds):
        dice = random.Random(f"{version} {kind} {round_}")
        paths = files(tmp_path, *[""] * dice.randrange(2, 6))
        for path in paths:
            if isinstance(kind, int):
                path.write_text(merges.yaml_text(dice, targets=kind, old=version < 22))
            else:
                merges.write_fdata_profile(path, merges.fdata_profile(dice, **kind))
        result = api.check_merge([(dice.choice([1, 1, 3]), path) for path in paths], tool=tool)
        assert result or (result.findings and set(ids(result)) <= known), api.report(result)
        assert result or kind not in ({}, {"bolted": True}, 1) or ids(result) == [BY_CHANCE]


@pytest.mark.parametrize(
    ("entry", "version"),
    [
        pytest.param(entry, version, id=f"{name}-{version}")
        for name, entry in merge_ledger().items()
        for version in (PROFDATA if entry.tool == "llvm-profdata" else MERGE_FDATA)
    ],
)
def test_the_ledger_lists_the_versions_that_have_each_bug(tmp_path, entry, version):
    options = {"tool": require(f"{entry.tool}-{version}"), "flags": entry.flags, "strict": True}
    parts = files(tmp_path, *entry.parts)
    if entry.stored_with:
        parts = [profdata(f"{part}.stored", part, *entry.stored_with) for part in parts]
    runs = (api.check_merge(parts, **options) for _ in range(100))
    result = next(each for each in runs if entry.id == BY_CHANCE or ids(each) != [BY_CHANCE])
    is_affected = version in entry.versions
    assert (entry.id in ids(result) or entry.diagnosis in codes(result.problems)) == is_affected
    if is_affected:
        assert result.exit_status == 1
        assert not (entry.diagnosis and result.failure)
        control = files(tmp_path, *entry.control)
        assert any(api.check_merge(control, **options) for _ in range(100))


@pytest.mark.parametrize("kind", ["line", "probe-nested", "probe-context"])
def test_a_dropped_and_a_repeated_part_are_named(tmp_path, kind):
    parts = sample_parts(tmp_path, random.Random(kind), kind, 8)
    merged = profdata(tmp_path / "merged", *parts[:2], *parts[3:], parts[5])
    result = api.check_merge(parts, profile=merged)
    assert codes(result.problems) == ["part-dropped", "part-repeated"]
    assert [part.found_weight for part in result.parts] == [
        None,
        None,
        0,
        *[None] * 2,
        2,
        None,
        None,
    ]
    result = api.check_merge([(3, parts[0]), parts[1]], profile=profdata(merged, *parts[:2]))
    assert (result.exit_status, codes(result.problems)) == (1, ["part-underweighted"])


def test_a_thousand_parts(tmp_path):
    dice, folder = random.Random(0), tmp_path / "parts"
    folder.mkdir()
    parts = [
        merges.write_fdata_profile(folder / f"{'host' * 30}{n:04}", merges.fdata_profile(dice))
        for n in range(1000)
    ]
    tool, merged = require("merge-fdata-22"), tmp_path / "merged"
    assert api.check_merge([folder], tool=tool)
    assert run(tool, *parts[:617], *parts[618:], "-o", merged).returncode == 0
    result = api.check_merge([folder], profile=merged)
    assert result.summary == f"the merge lacks all of {parts[617]}"
    assert len(api.report(result).splitlines()) <= 25


def test_parts_may_be_merged_in_any_order(tmp_path):
    context = "[main:1 @ leaf]:10:1\n 1: 10\n !Attributes: {}\n"
    parts = files(tmp_path, context.format(int(Attribute.WAS_INLINED)), context.format(0))
    merged = profdata(tmp_path / "merged", "--text", *reversed(parts))
    assert api.check_merge(parts, profile=merged)
    merged.write_text("[main:1 @ leaf]:20:2\n 1: 20\n !Attributes: 4\n")
    assert not api.check_merge(parts, profile=merged)


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        (LINES, PROBES, "probes-with-lines"),
        (LINES, "[main:1 @ leaf]:10:1\n 1: 10\n", "contexts-with-flat"),
        (PROBES, PROBES.replace("5", "6"), "two-checksums"),
        (BRANCHES, BASIC, "basic-with-branch"),
        (BRANCHES, "boltedcollection\n" + BRANCHES, "bolted-with-original"),
    ],
)
def test_parts_that_must_not_be_mixed(tmp_path, first, second, code):
    parts = files(tmp_path, first, second)
    result = api.check_merge(parts, profile=parts[0])
    assert (result.verdict, result.exit_status) == (Verdict.BAD_PARTS, 1)
    assert codes(result.problems) == [code]
    assert all(str(part) in result.summary for part in parts)


def test_basic_samples(tmp_path):
    other, total = BASIC.replace("main", "leaf"), BASIC + "1 leaf 4 5\n"
    *parts, right, empty, joined = files(tmp_path, BASIC, other, total, "", BASIC + other)
    statuses = [
        main(["check-merge", "--profile", str(merged), *map(str, parts)])
        for merged in (right, parts[0], empty, joined)
    ]
    assert statuses == [0, 1, 1, 2]
    result = api.check_merge(parts, tool=require("merge-fdata-22"))
    assert (result.exit_status, codes(result.notes)) == (0, ["merge-event-names"])


def test_a_right_sum_in_a_file_that_cannot_be_used_fails(tmp_path):
    (part,) = files(tmp_path, LINES)
    for flag, code in (
        ("--use-md5", "unmarked-hashes"),
        ("--profile-isfs", "flow-sensitive-unmarked"),
    ):
        stored = profdata(tmp_path / "stored", part, flag)
        result = api.check_merge([stored], profile=profdata(tmp_path / "text", stored, "--text"))
        assert (result.verdict, codes(result.problems)) == (Verdict.UNUSABLE_PROFILE, [code])


def test_a_changed_hash_in_yaml_fails(tmp_path):
    text = merges.yaml_text(random.Random(0))
    part, merged = files(tmp_path, text, text.replace("hash: 0x", "hash: 0x1", 1))
    assert api.check_merge([part], profile=part)
    assert not api.check_merge([part], profile=merged)
    assert codes(api.check_merge([part, merged], profile=part).problems) == ["two-shapes"]


def test_a_merge_that_is_all_stale_is_not_tolerated(tmp_path):
    text = merges.yaml_text(random.Random(0))
    reset = text.replace("dfs-order: false\n  hash-func: xxh3", "dfs-order: true")
    part, merged = files(tmp_path, text, reset)
    result = api.check_merge([part], profile=merged, tolerate=50)
    assert (result.exit_status, ids(result)) == (1, ["merge-yaml-header"])


def test_symbol_lists_and_saturation(tmp_path):
    part, symbols = files(tmp_path, LINES, "cold\n")
    flags, tool = [f"--prof-sym-list={symbols}"], require("llvm-profdata-22")
    listed = profdata(tmp_path / "listed", part, *flags)
    assert api.check_merge([part], profile=listed, flags=flags)
    assert not api.check_merge([part], profile=listed)
    assert not api.check_merge([listed], profile=profdata(tmp_path / "bare", part))
    assert api.check_merge([listed], tool=tool, flags=["--drop-profile-symbol-list"])
    result = api.check_merge([(2**63, part), part], tool=tool)
    assert (result.exit_status, codes(result.notes)[-1]) == (0, "saturated")


def test_a_known_bug_may_be_allowed_and_nothing_else_with_it(tmp_path):
    parts = files(tmp_path, *merge_ledger()["merge-mispredictions"].parts)
    tool = require("merge-fdata-19")
    assert api.check_merge(parts, tool=tool, tolerate=0)
    result = api.check_merge(parts, tool=tool, allow=["merge-mispredictions"])
    assert (result.exit_status, result.notes) == (0, ())
    wrong = tmp_path / "wrong"
    wrong.write_text("1 main 4 1 leaf 0 2 11\n")
    assert not api.check_merge(parts, profile=wrong, allow=["merge-mispredictions"])


@pytest.mark.parametrize("body", ["exit 0", "kill -SEGV $$", "sleep 30"])
def test_a_tool_that_gives_nothing_fails(tmp_path, body):
    tool = script(tmp_path / "tool", f"case $1 in --*) exit;; esac; {body}")
    result = api.check_merge(files(tmp_path, LINES), tool=tool, timeout=1)
    assert (result.verdict, result.exit_status) == (Verdict.TOOL_FAILURE, 1)


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ("--profile part0 --weighted-input=0,part0", 2, "the weight is 0"),
        ("--profile part0 --weighted-input=1.5,part0", 2, "WEIGHT,FILE"),
        ("--profile part0 part0 part1", 2, "part1: is fdata, but part0 is a sample profile"),
        ("--profile part1 part0", 2, "a sample profile, as the parts are"),
        ("--profile part0 missing", 2, "No such file"),
        (f"--profile part0 {INPUTS}/basic/line", 2, "a sample profile, fdata or YAML"),
        ("--profile part0", 2, "no part"),
        ("part0", 2, "a profile or a tool"),
        ("--tool merge-fdata-22 part0", 2, "is not llvm-profdata"),
        ("--profile part0 part0 --html part0", 2, "part0"),
        ("--profile part0 part0 -- --sample-trim-cold-context", 3, "does not implement"),
        ("--profile part2 part2 part2", 3, "no part has a count"),
        ("--profile part0 part2", 1, "differs"),
        ("--profile part0 part0 part2", 0, "no counts in part2"),
    ],
)
def test_odd_input(tmp_path, monkeypatch, capsys, arguments, status, says):
    require("merge-fdata-22")
    files(tmp_path, LINES, BRANCHES, "")
    monkeypatch.chdir(tmp_path)
    assert main(["check-merge", *arguments.split()]) == status
    assert says in "".join(capsys.readouterr())


def test_the_reports(tmp_path):
    first, second = files(tmp_path, LINES, LINES.replace("main", "<b>work"))
    merged = profdata(tmp_path / "merged", f"--weighted-input=2,{first}")
    (tmp_path / "list").write_text(f"# Hosts\n2,{first}\n")
    page, xml = tmp_path / "page.html", tmp_path / "junit.xml"
    arguments = ["check-merge", "--profile", merged, "-f", tmp_path / "list", "--junit", xml]
    assert run("profaudit", *arguments).returncode == 0
    assert ElementTree.parse(xml).getroot().get("failures") == "0"
    done = run("profaudit", *arguments, "--html", page, "--json", "-", input=second.read_text())
    result = json_report.from_document(json.loads(done.stdout))
    assert (done.returncode, result.summary) == (1, "the merge lacks all of -")
    assert ElementTree.parse(xml).getroot().get("failures") == "2"
    assert "&lt;b&gt;work" in page.read_text()
    assert "<b>work" not in page.read_text()
