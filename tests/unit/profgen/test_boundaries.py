"""Where rules that read the binary stop applying. Expectations follow each rule's statement."""

from collections import Counter
from functools import cache
from types import SimpleNamespace

import pytest

from profref.diagnostics import Diagnostics, UnsupportedError
from profref.dialect import for_llvm
from profref.formats.trace import Trace
from profref.image.arch import Kind
from profref.model.counters import EXTERNAL, CounterProfile, Counters
from profref.model.profile import Attribute, Frame, FunctionProfile, Location, guid
from profref.model.trace import BranchRecord, Sample
from profref.profgen import functions, pipeline, probes, ranges, samples, trimming
from profref.profgen.call_graph import call_count
from profref.profgen.context_tree import build_tree
from profref.profgen.contexts import split_at_inlining
from profref.profgen.counting import FlatCounter
from profref.profgen.nesting import inline
from profref.profgen.options import Options
from profref.profgen.preinliner import PreInliner
from profref.profgen.sizes import Sizes
from profref.profgen.tail_calls import TailCalls
from profref.profgen.thresholds import Thresholds
from profref.profgen.unwinder import Unwinder
from support import INPUTS

# In `calls`: `_start` calls `run`, which calls `walk`, whose loop calls `even`.
EVEN, WALK, LOOP, BACK_EDGE = 0x201340, 0x2013B0, 0x2013E0, 0x2013FA
CALLS_EVEN, CALLS_WALK, CALLS_RUN = 0x2013F3, 0x20143C, 0x201488
AFTER_EVEN, AFTER_WALK, AFTER_RUN = 0x2013F5, 0x201441, 0x20148D
EVEN_RETURNS = 0x201353


@cache
def image(name="calls"):
    return pipeline.open_image(INPUTS / "profgen" / name, Options(), Diagnostics())


@pytest.mark.parametrize(
    ("external_leaf", "returns", "sites"),
    [
        (False, [EXTERNAL], ()),
        (False, [AFTER_WALK, EXTERNAL, EXTERNAL], (CALLS_WALK,)),
        (False, [AFTER_WALK, AFTER_RUN, EXTERNAL], (CALLS_RUN, CALLS_WALK)),
        (False, [EXTERNAL, EXTERNAL, AFTER_RUN], (CALLS_RUN, EXTERNAL)),
        (True, [EXTERNAL, AFTER_RUN], (CALLS_RUN,)),
    ],
)
def test_external_frames_merge_and_the_outermost_is_dropped(external_leaf, returns, sites):
    assert samples.walk_stack(external_leaf, returns, image()) == (sites, None)


def counted(stack, *records, name="calls"):
    diagnostics = Diagnostics()
    sample = Sample(tuple(BranchRecord(*record) for record in records), stack=stack)
    trace = Trace.of([sample], diagnostics)
    return pipeline.count(trace, image(name), Options()).into(diagnostics), diagnostics


def test_external_frames_under_an_external_leaf_are_that_leaf():
    stack, records = (8, AFTER_EVEN, AFTER_WALK), ((CALLS_EVEN, 8), (BACK_EDGE, LOOP))
    wanted, diagnostics = counted(stack, *records)
    assert [len(context) for context in wanted.contexts] == [2]
    assert counted((8, 9, *stack[1:]), *records)[0] == wanted
    assert "caller-without-debug-info" not in diagnostics.account.tallies


def unwound(sites, *branches):
    unwinder = Unwinder(image())
    unwinder.unwind(unwinder.start(sites), branches, 1)
    return {stack.context(): counters for stack, counters in unwinder.counters().items()}


def test_a_branch_from_external_code_has_no_context():
    assert unwound((CALLS_WALK,), (EXTERNAL, WALK)) == {(): Counters({}, {(EXTERNAL, WALK): 1})}


def test_a_return_to_no_call_leaves_no_call_site():
    assert list(unwound((CALLS_WALK,), (EVEN_RETURNS, LOOP))) == [(CALLS_WALK,)]


def test_external_code_that_is_entered_and_never_left_breaks_the_trace():
    found = unwound((CALLS_WALK,), (BACK_EDGE, LOOP), (BACK_EDGE, EXTERNAL), (BACK_EDGE, LOOP))
    assert {context: dict(counters.branches) for context, counters in found.items()} == {
        (CALLS_WALK,): {(BACK_EDGE, LOOP): 1},
        (): {(BACK_EDGE, LOOP): 1},
    }


def test_only_a_call_can_be_missing_from_the_stack():
    _, diagnostics = counted((LOOP, AFTER_WALK), (CALLS_EVEN - 2, LOOP))
    assert diagnostics.account.tallies["call-not-on-stack"] == 0


@pytest.mark.parametrize("weight", [0, 1, 2])
def test_a_weight_multiplies_every_pair(weight):
    counter = FlatCounter()
    counter.add([(1, 2), (3, 4)], weight)
    assert (counter.newest[1, 2], counter.pairs[(1, 2), (3, 4)]) == (weight, weight)


@pytest.mark.parametrize(
    ("span", "codes"),
    [
        ((EXTERNAL, EXTERNAL), []),
        ((EVEN, EVEN_RETURNS), []),
        ((EVEN, EVEN_RETURNS + 1), ["ends-off-branch", "crosses-functions", "impossible-range"]),
        ((EVEN, EXTERNAL), ["ends-off-branch"]),
        ((EXTERNAL, EVEN_RETURNS), ["ends-off-branch", "outside-functions"]),
    ],
)
def test_what_is_odd_about_a_range(span, codes):
    diagnostics = Diagnostics()
    ranges.report_odd_ranges({span: 1}, image(), diagnostics, detailed=False)
    found = [notice.code.removeprefix("range-") for notice in diagnostics.warnings]
    assert sorted(found) == sorted(codes)


def test_zeros_fill_a_function_to_its_last_byte():
    counters = Counters(Counter({(EVEN + 1, EVEN + 4): 1}))
    assert functions.ranges_to_zero_fill(counters, image(), Options()) == [(EVEN, EVEN_RETURNS)]


@pytest.mark.parametrize(("name", "context"), [("calls", (1,)), ("calls-probe", (Frame("f"),))])
def test_contexts_of_the_wrong_kind_are_refused(name, context):
    counters = CounterProfile({context: Counters()}, context_sensitive=True)
    with pytest.raises(UnsupportedError, match="as this binary needs"):
        pipeline.symbolize(counters, image(name), Options())


@pytest.mark.parametrize("version", [16, 19, 22])
def test_the_dialect_says_whether_a_frame_keeps_its_suffix(version, monkeypatch):
    monkeypatch.setattr(pipeline, "Image", lambda *_, line_name, **__: line_name)
    dialect = for_llvm(version)
    name = pipeline.open_image(None, Options(dialect=dialect), Diagnostics())("f.llvm.7")
    assert name == ("f.llvm.7" if dialect.frames_keep_suffixes else "f")


def test_an_inline_chain_ends_at_a_call_that_has_no_probe():
    top = SimpleNamespace(parent=None, call_site=0)
    lost = SimpleNamespace(parent=top, call_site=0)
    leaf = SimpleNamespace(parent=lost, call_site=1)
    assert probes.inline_chain(leaf) == [lost, leaf]


def test_a_tail_call_needs_a_call_a_jump_and_functions_at_their_ends():
    """Function N holds the addresses from 100 N; 0 to 99 are in none, and 101 is no instruction."""
    kinds = {1: Kind.JUMP, 102: Kind.JUMP, 301: Kind.CALL, 302: Kind.PLAIN}
    fake = SimpleNamespace(
        code=SimpleNamespace(
            at=lambda a: SimpleNamespace(kind=kinds[a], target=200) if a in kinds else None
        ),
        functions=SimpleNamespace(
            range_at=lambda a: SimpleNamespace(function=a // 100) if a >= 100 else None
        ),
    )
    branches = (1, 200), (101, 200), (102, 2), (102, 200), (301, 100), (302, 100)
    tail_calls = TailCalls(branches, fake, 9)
    assert [tail_calls.restore((site,), 200) for site in (301, 302)] == [(301, 102), (302,)]


def test_a_merged_context_that_reaches_the_threshold_is_kept():
    for total in 9, 10, 11:
        contexts = {
            (Frame(caller, Location(1)), Frame("f")): FunctionProfile("f", total=part)
            for caller, part in (("a", 5), ("b", total - 5))
        }
        assert len(trimming.merge_cold_contexts(contexts, 10, 1, trim=True)) == (total >= 10)


def under_main(**callees):
    contexts = {(Frame("main"),): FunctionProfile("main")}
    for name, head in callees.items():
        contexts[Frame("main", Location(1)), Frame(name)] = FunctionProfile(name, head=head)
    root = build_tree(contexts)
    return root, {node.function: node for node in root.descendants()}


def test_a_call_that_neither_side_counted_has_no_count():
    assert call_count(under_main(f=0)[1]["f"]) == 0


@pytest.mark.parametrize(
    ("budget", "wanted"),
    [(1, "free hot"), (5, "free hot"), (6, "free hot small"), (8, "free hot small large")],
)
def test_free_callees_go_first_then_hot_ones_then_small_ones(budget, wanted):
    """Inlining stops once the caller has reached its budget, as LLVM's does."""
    root, nodes = under_main(large=50, small=50, hot=90, free=20)
    sizes = {"main": 0, "large": 3, "small": 2, "hot": 5, "free": 0}
    options, thresholds = Options(inline_limit_min=budget), Thresholds(90, 20, 1)
    PreInliner(root, lambda node: sizes[node.function], thresholds, options).run()
    chosen = {
        n for n, node in nodes.items() if Attribute.SHOULD_BE_INLINED in node.profile.attributes
    }
    assert chosen == set(wanted.split())


def test_a_size_is_of_the_functions_own_bytes_and_of_its_last_tree_of_probes():
    """`g` has ten bytes of its own, so it is free under `main` only if probes show it there."""

    def tree(*callees):
        children = [SimpleNamespace(name=n, probes=[1], children=[], call_site=1) for n in callees]
        return SimpleNamespace(name="main", probes=[1], children=children)

    def frames_between(first, last):
        return [((Frame("g" if at < 10 else "main"),), 1) for at in range(first, last + 1)]

    g, main = SimpleNamespace(ranges=[(0, 10)]), SimpleNamespace(ranges=[(10, 13), (20, 24)])
    _, nodes = under_main(g=1)
    for trees, size in ([tree(), tree("g")], 0), ([tree("g"), tree(), tree()], 10):
        table = SimpleNamespace(trees=lambda function, trees=trees: trees * (function is main))
        sizes = Sizes([g, main], SimpleNamespace(frames_between=frames_between, probes=table))
        assert (sizes.of(nodes["main"]), sizes.of(nodes["g"])) == (7, size)


def test_of_equal_candidates_the_one_with_the_higher_guid_goes_first():
    for names in "ab", "bc", "cd", "ad":
        root, nodes = under_main(**dict.fromkeys(names, 50))
        options = Options(inline_limit_min=2, inline_limit_max=2)
        PreInliner(root, lambda _: 1, Thresholds(90, 20, 1), options).run()
        assert [name for name in names if nodes[name].profile.attributes] == [max(names, key=guid)]


@pytest.mark.parametrize("bias", [7, -EVEN - 7, 2**64 - 7])
def test_an_address_is_rebased_in_64_bits(bias):
    assert samples.elf_address((EVEN + bias) % 2**64, bias, image()) == EVEN
    assert samples.elf_address((EVEN + bias + 2**63) % 2**64, bias, image()) == EXTERNAL


@pytest.mark.parametrize(("total", "left"), [(3, 0), (5, 0), (6, 1)])
def test_nesting_takes_a_total_no_lower_than_zero(total, left):
    site = Location(1)
    caller = FunctionProfile("f", total, body={site: 5}, calls={site: {"g": 5}})
    inline(caller, site, FunctionProfile("g"))
    assert caller.total == left


def test_a_range_is_cut_on_both_sides_of_code_with_no_debug_info():
    stacks = [(Frame("f"),), (Frame("f"),), (), (), (Frame("f"),)]
    code = SimpleNamespace(between=lambda *_: [SimpleNamespace(address=at) for at in range(5)])
    fake = SimpleNamespace(code=code, frames_at=stacks.__getitem__)
    assert split_at_inlining((0, 4), fake) == [(0, 1), (2, 2), (3, 3), (4, 4)]
