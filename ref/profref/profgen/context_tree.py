"""A context-sensitive profile as a tree of calls."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from profref.model.profile import NOWHERE, Context, Frame, FunctionProfile, Location, guid


class Call(NamedTuple):
    """An edge of the tree. Those from the root have no site."""

    site: Location
    callee: str


def visiting_order(call: Call) -> int:
    """LLVM visits a node's children in the order of this hash. It means nothing, but it is
    the same everywhere, and it decides which of two merging contexts keeps its attributes."""
    site = call.site.discriminator << 32 | call.site.line
    return (guid(call.callee) + 33 * site) % 2**64


class Node:
    """One context. It has no profile if it is only on the way to others."""

    __slots__ = ("call", "children", "parent", "profile")

    def __init__(self, parent: "Node | None" = None, call: Call = Call(NOWHERE, "")) -> None:  # noqa: B008
        self.parent = parent
        self.call = call
        self.profile: FunctionProfile | None = None
        self.children: dict[Call, Node] = {}

    @property
    def function(self) -> str:
        return self.call.callee

    def child(self, call: Call) -> "Node":
        """Made if need be."""
        node = self.children.get(call)
        if node is None:
            node = self.children[call] = Node(self, call)
        return node

    def ordered_children(self) -> list["Node"]:
        if len(self.children) < 2:
            return list(self.children.values())
        return [self.children[call] for call in sorted(self.children, key=visiting_order)]

    def descendants(self) -> Iterator["Node"]:
        """Breadth first."""
        pending = deque(self.ordered_children())
        while pending:
            node = pending.popleft()
            yield node
            if node.children:
                pending += node.ordered_children()

    def descendants_callees_first(self) -> list["Node"]:
        """Depth first, each node after its children."""
        order = []
        pending = self.ordered_children()
        while pending:
            order.append(pending.pop())
            pending += order[-1].ordered_children()
        return order[::-1]

    def context(self) -> Context:
        frames = []
        node, site = self, NOWHERE
        while node.parent is not None:
            frames.append(Frame(node.function, site))
            node, site = node.parent, node.call.site
        return tuple(reversed(frames))


def build_tree(functions: dict[Context, FunctionProfile]) -> Node:
    """The tree shares the profiles that it is given."""
    root = Node()
    for context, profile in functions.items():
        node, site = root, NOWHERE
        for function, location in context:
            # A plain tuple finds a Call, and is quicker to make.
            known = node.children.get((site, function))  # type: ignore[call-overload]
            node, site = known or node.child(Call(site, function)), location
        node.profile = profile
    return root


def flatten_tree(root: Node) -> dict[Context, FunctionProfile]:
    return {node.context(): node.profile for node in root.descendants() if node.profile}
