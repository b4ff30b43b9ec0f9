"""The pre-inliner's order and limits, each against its definition written another way."""

import hashlib
from itertools import permutations, product
from types import SimpleNamespace

import pytest

from profref.image.probes.marks import ProbeMarks
from profref.model.profile import Attribute, Frame, FunctionProfile, Location, guid
from profref.profgen.call_graph import call_count, top_down_order
from profref.profgen.context_tree import Call, Node, build_tree, visiting_order
from profref.profgen.options import Options
from profref.profgen.preinliner import Candidate, PreInliner, should_inline
from profref.profgen.sizes import Sizes
from profref.profgen.thresholds import Thresholds


def under_main(**callees):
    contexts = {(Frame("main"),): FunctionProfile("main")}
    for name, head in callees.items():
        contexts[Frame("main", Location(1)), Frame(name)] = FunctionProfile(name, head=head)
    root = build_tree(contexts, Options())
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
        image = SimpleNamespace(
            frames_between=frames_between, probes=table, probe_marks=ProbeMarks.INDEX
        )
        sizes = Sizes([g, main], image, visiting_order(Options()))
        assert (sizes.of(nodes["main"]), sizes.of(nodes["g"])) == (7, size)


def test_of_equal_candidates_the_one_with_the_higher_guid_goes_first():
    for names in "ab", "bc", "cd", "ad":
        root, nodes = under_main(**dict.fromkeys(names, 50))
        options = Options(inline_limit_min=2, inline_limit_max=2)
        PreInliner(root, lambda _: 1, Thresholds(90, 20, 1), options).run()
        assert [name for name in names if nodes[name].profile.attributes] == [max(names, key=guid)]


def test_children_are_visited_by_llvms_hash():
    """The name's MD5 plus 33 times the site, in 64 bits."""
    for name, line, discriminator in product("ab", (0, 1, 2**32 - 1), (0, 3, 2**32 - 1)):
        md5 = int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "little")
        wanted = (md5 + 33 * int(f"{discriminator:08x}{line:08x}", 16)) & 0xFFFF_FFFF_FFFF_FFFF
        assert visiting_order(Options())(Call(Location(line, discriminator), name)) == wanted


def order_of(calls, cold=0, sort_cycles=True):
    contexts = {(Frame(name),): FunctionProfile(name) for name in "".join(calls)}
    for (caller, callee), count in calls.items():
        contexts[Frame(caller, Location(1)), Frame(callee)] = FunctionProfile(callee, head=count)
    options = Options(sort_call_cycles=sort_cycles)
    return "".join(top_down_order(build_tree(contexts, options), cold, options))


def test_callers_come_first_but_for_a_cycles_lightest_call():
    for a, b, c, d in permutations("abcd"):
        assert order_of({a + b: 1, b + c: 1, c + d: 1, a + d: 1}) == a + b + c + d
        assert order_of({a + b: 3, b + c: 2, c + d: 4, d + a: 1}) == a + b + c + d
        assert order_of({a + b: 1, b + c: 3, c + b: 2, c + d: 1, d + d: 9}) == a + b + c + d
        assert order_of({a + b: 5, b + a: 4, b + c: 1, c + d: 2, d + c: 1}) == a + b + c + d
        joined = order_of({a + c: 5, b + c: 4, c + d: 3, d + a: 1, d + b: 2})
        assert joined[2:] == c + d


def test_a_cold_call_orders_nothing():
    """Unrelated functions come in reverse order of name."""
    assert [order_of({"ab": count}, cold=5) for count in (4, 5, 6)] == ["ba", "ba", "ab"]
    assert order_of({"ab": 0}, cold=0) == "ab"


def inlines(size, count, thresholds, was_inlined=False, **options):
    node = Node(visiting_order(Options()))
    node.profile = FunctionProfile("f", attributes=Attribute(was_inlined))
    return should_inline(Candidate((), node, count, size), thresholds, Options(**options))


@pytest.mark.parametrize(
    ("count", "hottest", "was_inlined", "cold_limit", "limit"),
    [
        (10, 18, True, 7, 7),
        (9, 18, False, 7, 7),
        (11, 18, False, 7, 300 // 8 + 7 + 1),
        (14, 18, False, 7, 150 + 7 + 1),
        (14, 18, True, 7, (150 + 7 + 1) * 100),
        (99, 18, False, 7, 300 + 7 + 1),
        (11, 10, False, 7, 300 + 7 + 1),
        (10, 18, False, -1, 2**32 - 1),
        (11, 9, False, 7, 2**32 - 300 + 7 + 1),
    ],
)
def test_the_size_limit_of_a_callee(count, hottest, was_inlined, cold_limit, limit):
    """It grows from the cold limit to 100 times the hot one, plus 1. It is an unsigned int."""
    options = {"hot_inline_threshold": 3, "cold_inline_threshold": cold_limit}
    thresholds = Thresholds(hottest, hot=12, cold=10)
    found = [inlines(limit + n, count, thresholds, was_inlined, **options) for n in (-1, 0, 1)]
    assert found == [True, False, False]
