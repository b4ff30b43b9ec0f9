"""What the pre-inliner loses under recursion is counted. lit has the profiles themselves."""

from profref.diagnostics import Diagnostics
from profref.model.profile import Frame, FunctionProfile, Location, Profile
from profref.profgen import pipeline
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
    pipeline.finish(raw, None, image, options, diagnostics)
    assert diagnostics.account.tallies == {"stranded-contexts": 2, "lost-in-recursion": 107}
    assert diagnostics.warnings[0].text.startswith("3.43%(107/3121) of head and total counts")
