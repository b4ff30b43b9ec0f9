"""What a conversion loses or doubts is counted. lit has the profiles themselves."""

from profref.diagnostics import Diagnostics
from profref.formats.trace import Recording
from profref.model.profile import Frame, FunctionProfile, Location, Profile
from profref.model.trace import BranchRecord, Sample
from profref.profgen import lines, pipeline
from profref.profgen.nesting import nest_contexts
from profref.profgen.options import Options
from support import INPUTS


def test_lost_counts_and_stranded_contexts_are_tallied():
    """`f:1 @ f:1 @ f` is merged into a context that is being discarded. Of its callees, `a` and
    `c` come before `f:1` in the order of visits, so their turn has passed; `b`'s has not."""
    again, out = Frame("f", Location(1)), Frame("f", Location(2))
    raw = Profile(context_sensitive=True)
    raw.functions = {
        (Frame("f"),): FunctionProfile("f", total=1),
        (again, Frame("f")): FunctionProfile("f", total=10, head=3),
        (again, again, Frame("f")): FunctionProfile("f", total=100, head=7),
        **{(again, again, out, Frame(name)): FunctionProfile(name, total=1000) for name in "abc"},
    }
    options, diagnostics = Options(cold_count=10**6, use_context_cost=False), Diagnostics()
    image = pipeline.open_image(INPUTS / "profgen" / "calls", options, diagnostics)
    pipeline.finish(raw, None, image, options).into(diagnostics)
    assert diagnostics.account.tallies == {"stranded-contexts": 2, "lost-in-recursion": 107}
    assert diagnostics.warnings[0].text.startswith("3.43%(107/3121) of head and total counts")


def test_branches_to_and_from_other_code_are_tallied():
    """Newest first: a back edge, a call out and its return, a back edge, and a way out alone.
    The second sample has a call from `walk`, which its stack does not show."""
    back, outside = (0x2013FA, 0x2013E0), 0x7F00_0000_1000
    records = back, (outside, 0x2013F5), (0x2013F3, outside), back, (0x2013F3, outside)
    stack = 0x2013E0, 0x201441, 0x20148D
    samples = [
        Sample(tuple(BranchRecord(*record) for record in records), stack=stack, weight=3),
        Sample((BranchRecord(0x2013F3, 0x201340),), stack=stack, weight=7),
    ]
    options, diagnostics = Options(), Diagnostics()
    image = pipeline.open_image(INPUTS / "profgen" / "calls", options, diagnostics)
    pipeline.count(Recording.of(samples), image, options).into(diagnostics)
    names = "unwound-branches", "paired-external", "unpaired-external", "call-not-on-stack"
    assert [diagnostics.account.tallies[name] for name in names] == [3 * 5 + 7, 3 * 2, 3 * 1, 7]


def test_nesting_loses_nothing_under_a_caller_that_has_no_profile():
    contexts = {
        (Frame("main", Location(n)), Frame(caller, Location(1)), Frame("leaf")): FunctionProfile(
            "leaf", total=10**n
        )
        for n, caller in enumerate("abc")
    }
    assert nest_contexts(contexts, Options()) == {
        (Frame("leaf"),): FunctionProfile("leaf", total=111)
    }


def test_most_of_a_profile_may_be_lost():
    again = Frame("f", Location(1))
    raw = Profile(context_sensitive=True)
    raw.functions = {(again,) * n + (Frame("f"),): FunctionProfile("f", 10**n) for n in range(4)}
    options, diagnostics = Options(cold_count=10**6, use_context_cost=False), Diagnostics()
    image = pipeline.open_image(INPUTS / "profgen" / "calls", options, diagnostics)
    pipeline.finish(raw, None, image, options).into(diagnostics)
    # llvm-profgen 22 keeps the 1 and the 10.
    assert diagnostics.account.tallies["lost-in-recursion"] == 1100


def test_a_call_that_a_headless_callee_adds_to_a_counted_one_is_tallied():
    site, diagnostics = Location(1), Diagnostics()
    profile = Profile(context_sensitive=True)
    profile.at((Frame("main"),)).add_call(site, "counted", 5)
    for name, count in ("counted", 3), ("uncounted", 4):
        profile.at((Frame("main", site), Frame(name))).add_body(site, count)
    lines.credit_callers_of_headless(profile, set(), Options(), diagnostics)
    assert diagnostics.account.tallies == {"calls-credited-twice": 3}
