"""The mutation tool's lists follow the code, and its report cannot pass what it should not."""

import importlib
import re

import pytest

from support import ROOT


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module


def test_every_named_mutant_applies_and_is_in_the_manual(tool):
    named = tool("mutation.mutants").named_mutants(ROOT)
    for mutant in named:
        original = (ROOT / mutant.path).read_bytes()
        assert mutant.content != original
        if mutant.path.endswith(".py"):
            compile(mutant.content, mutant.path, "exec")
        else:
            assert len(mutant.content) == len(original)
    section = (ROOT / "docs" / "mutation.md").read_text().split("## Named mutants")[1]
    assert [m.name for m in named] == re.findall(r"\| `([\w-]+)` \|", section.split("\n## ")[0])


def test_a_named_mutant_that_no_longer_applies_is_an_error(tool, tmp_path):
    mutants = tool("mutation.mutants")
    moved = tmp_path / mutants.named_mutants(ROOT)[0].path
    moved.parent.mkdir(parents=True)
    moved.write_text("pass\n")
    with pytest.raises(mutants.MutationError, match="has its `old` text 0 times"):
        mutants.named_mutants(tmp_path)


def test_every_equivalent_mutant_is_of_a_line_that_exists(tool):
    def exists(change):
        lines = (ROOT / "ref" / "profref" / change.file).read_text().splitlines()
        return change.old in (" ".join(line.split()) for line in lines)

    gone = [change for change in tool("mutation.mutants").equivalents() if not exists(change)]
    assert gone == [], "update or remove these in tools/mutation/equivalent.toml"


@pytest.mark.parametrize(
    ("survivors", "listed", "passes"),
    [
        ([], [], True),
        (["0"], [], False),
        (["0"], ["0"], True),
        ([], ["0"], False),
        (["0", "1"], ["0", "1"], False),
        (["named"], [], False),
    ],
)
def test_the_bar(tool, survivors, listed, passes):
    mutants = tool("mutation.mutants")
    changes = {str(n): mutants.Change("bolt/a.py", "f", "old", str(n)) for n in range(10)}
    tried = [mutants.Mutant(n, "", b"", range(1, 2), change) for n, change in changes.items()]
    tried.append(mutants.Mutant("named", "", b""))
    killers = {m.name: None if m.name in survivors else "a.test" for m in tried}
    reasons = {changes[name]: "why" for name in listed}
    assert tool("mutate").report(tried, killers, reasons) is passes


SOURCE = """\
Pair = int | None

@dataclass(frozen=True, slots=True)
class Box(Base[int | None]):
    size: int | None

    @cache
    def fits(self, other: int | None, *, kind: Kind) -> bool | None:
        assert other > 1
        if kind is Kind.CALL:
            return (
                other + size
            )
"""


def test_the_rules_leave_out_only_what_computes_nothing(tool):
    pytest.importorskip("cosmic_ray")
    sampling = tool("mutation.sampling")

    def mutants_of(source):
        made = (sampling.mutant_at(site, source) for site in sampling.sites_in("a.py", source, 1))
        return {mutant.name: mutant for mutant in made if mutant}

    mutants = mutants_of(SOURCE)
    assert {(m.change.scope, m.change.old, m.lines) for m in mutants.values()} == {
        ("Box", "@dataclass(frozen=True, slots=True)", range(3, 5)),
        ("Box.fits", "if kind is Kind.CALL:", range(10, 11)),
        ("Box.fits", "other + size", range(11, 14)),
    }
    new = {mutant.change.new for mutant in mutants.values()}
    assert {"if kind is not Kind.CALL:", "other - size"} <= new
    assert "if kind == Kind.CALL:" not in new
    moved = mutants_of("\n\n" + SOURCE)
    assert {n: m.change for n, m in moved.items()} == {n: m.change for n, m in mutants.items()}
