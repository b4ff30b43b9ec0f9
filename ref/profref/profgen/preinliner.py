"""The pre-inliner: deciding now, with the whole program in view, what clang should inline.

Functions are visited callers first. A context that is chosen stays under its caller. Any other
is *promoted*: merged, with all that it calls, into the callee's own, *base* profile.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from profref.model.profile import NOWHERE, Attribute, FunctionProfile, guid
from profref.profgen.call_graph import call_count, top_down_order
from profref.profgen.context_tree import Call, Node
from profref.profgen.options import Options
from profref.profgen.thresholds import Thresholds

_UNSIGNED = 2**32


@dataclass(order=True, slots=True)
class Candidate:
    """Free callees go first, then hot ones, then small ones."""

    priority: tuple[bool, int, int, int]
    node: Node = field(compare=False)
    count: int = field(compare=False)
    size: int = field(compare=False)


def size_budget(size: int, options: Options) -> int:
    """How large a function of `size` may grow."""
    most = options.inline_limit_max
    if most is None:
        most = 50_000 if options.dialect.preinliner_keeps_inlining else 3_000
    return max(min(size * options.inline_growth_limit, most), options.inline_limit_min)


def should_inline(candidate: Candidate, thresholds: Thresholds, options: Options) -> bool:
    """The hotter the call, the larger the callee may be; far larger, if it was inlined before."""
    assert candidate.node.profile is not None
    was_inlined = Attribute.WAS_INLINED in candidate.node.profile.attributes
    if options.replay_preinline:
        return was_inlined
    if candidate.count <= thresholds.cold:
        return candidate.size < options.cold_inline_threshold % _UNSIGNED
    span = thresholds.hottest - thresholds.cold
    hotness = min((candidate.count - thresholds.cold) / span, 1.0) if span else 1.0
    limit = int(options.hot_inline_threshold * hotness * 100 + options.cold_inline_threshold + 1)
    if was_inlined and options.dialect.preinliner_keeps_inlining:
        limit *= options.previous_inlining_multiplier
    # A cold count set above the hottest makes the limit negative, which LLVM reads as huge.
    return candidate.size < limit % _UNSIGNED


class PreInliner:
    """Rearranges the tree under `root`. It ends with profiles of its own, and changes no other."""

    def __init__(
        self, root: Node, size_of: Callable[[Node], int], thresholds: Thresholds, options: Options
    ) -> None:
        self.root = root
        self.size_of = size_of
        self.thresholds = thresholds
        self.options = options
        self.inlined: set[Node] = set()
        self.merged_into: dict[Node, Node | None] = {}
        """Where a merged node's profile lives on: None if it was added to another's."""
        self._copied: set[Node] = set()
        self.stranded = 0
        """Contexts that recursion moved into a part of the tree that was being discarded. LLVM
        has freed them by the time that it promotes them, and may crash or hang."""

    def run(self) -> None:
        contexts: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self.root.descendants():
            if node.profile:
                contexts[node.function].append(node)
        for function in top_down_order(self.root, self.thresholds.cold, self.options):
            for original in contexts[function]:
                holder = self._holder_of(original)
                if holder and holder not in self.inlined and holder.parent is not self.root:
                    self.stranded += not self._is_in_tree(holder)
                    self.promote(holder)
            base = self.root.children.get(Call(NOWHERE, function))
            if base and base.profile:
                self.inline_into(base)
        for node in self.root.descendants_in_any_order():
            if node.parent is not self.root and node not in self.inlined:
                node.profile = None
            elif node.profile:
                self._own_profile(node)

    def inline_into(self, base: Node) -> None:
        size = self.size_of(base)
        budget = size_budget(size, self.options)
        queue: list[Candidate] = []
        self._offer_callees(base, queue)
        while queue and size < budget:
            candidate = heapq.heappop(queue)
            if should_inline(candidate, self.thresholds, self.options):
                self._own_profile(candidate.node).mark(Attribute.SHOULD_BE_INLINED)
                self.inlined.add(candidate.node)
                size += candidate.size
                self._offer_callees(candidate.node, queue)

    def promote(self, node: Node) -> None:
        """Merge `node` and all that it calls into its function's base profile.

        It leaves the tree only afterwards. So under recursion, `f:1 @ f:1 @ f` is merged into
        `f:1 @ f` just as that is being discarded, and its counts are lost, as they are in LLVM.
        """
        caller, call = node.parent, node.call
        assert caller is not None
        merging: list[tuple[Node, Iterator[Node]]] = []
        left_behind: set[Node] = set()

        def graft(branch: Node, parent: Node, at: Call) -> None:
            into = parent.children.setdefault(at, branch)
            if parent in left_behind or (into is not branch and into.parent is not parent):
                # In LLVM this is the original of a subtree that was moved by copying it.
                left_behind.add(into)
                self.stranded += into is branch or (into.profile is None and bool(branch.profile))
            if into is branch:
                branch.parent, branch.call = parent, at
            else:
                self._merge_profile(branch, into)
                if branch.children:
                    merging.append((into, self._take_children(branch)))

        if self.options.exact:
            caller.children.pop(call, None)
        graft(node, self.root, Call(NOWHERE, node.function))
        while merging:
            into, callees = merging[-1]
            if callee := next(callees, None):
                graft(callee, into, callee.call)
            else:
                merging.pop()
        if not self.options.exact:
            caller.children.pop(call, None)

    def _take_children(self, node: Node) -> Iterator[Node]:
        """Each child in order, including those that arrive meanwhile; then there are none."""
        waiting = sorted(node.children, key=node.order, reverse=True)
        while waiting:
            call, known = waiting.pop(), len(node.children)
            yield node.children[call]
            if len(node.children) != known:
                later = (c for c in node.children if node.order(c) > node.order(call))
                waiting = sorted(later, key=node.order, reverse=True)
        node.children = {}

    def _merge_profile(self, node: Node, into: Node) -> None:
        if node.profile is None:
            return
        if into.profile is None:
            into.profile = self._own_profile(node)
            self._copied.add(into)
            self.merged_into[node] = into
            if node in self.inlined:
                self.inlined.add(into)
        else:
            merged = self._own_profile(into)
            merged.merge(node.profile)
            if node.profile.attributes and Attribute.SHOULD_BE_INLINED in node.profile.attributes:
                merged.mark(Attribute.SHOULD_BE_INLINED)
            self.merged_into[node] = None

    def _own_profile(self, node: Node) -> FunctionProfile:
        """Most contexts are only added to others, so a profile is copied when first changed."""
        assert node.profile is not None
        if node not in self._copied:
            self._copied.add(node)
            node.profile = node.profile.copy()
        return node.profile

    def _is_in_tree(self, node: Node) -> bool:
        while node.parent is not None and node.parent.children.get(node.call) is node:
            node = node.parent
        return node is self.root

    def _holder_of(self, node: Node | None) -> Node | None:
        while node in self.merged_into:
            node = self.merged_into[node]
        return node

    def _offer_callees(self, caller: Node, queue: list[Candidate]) -> None:
        for node in caller.ordered_children():
            if node.profile:
                count, size = call_count(node), self.size_of(node)
                is_free = size == 0 and self.options.dialect.preinliner_keeps_inlining
                priority = (not is_free, -count, size, -guid(node.function))
                heapq.heappush(queue, Candidate(priority, node, count, size))
