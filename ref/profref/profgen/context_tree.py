"""A context-sensitive profile as a tree of calls."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from profref.model.profile import NOWHERE, Context, Frame, FunctionProfile, Location, guid
from profref.profgen.options import Options


class Call(NamedTuple):
    """An edge of the tree. Those from the root have no site."""

    site: Location
    callee: str


Order = Callable[[Call], int]


def visiting_order(options: Options) -> Order:
    """LLVM visits a node's children in the order of a hash. It means nothing, but it breaks the
    pre-inliner's ties, and decides which of two merging contexts keeps its attributes."""
    dialect = options.dialect
    library = None if dialect.orders_contexts_by_md5 else options.cxx_library

    @cache
    def call_hash(call: Call) -> int:
        name = call.callee
        name_hash = library.hash(name.encode(errors="surrogateescape")) if library else guid(name)
        high, low = reversed(call.site) if dialect.orders_sites_by_discriminator else call.site
        return (name_hash + 33 * (high << 32 | low)) % 2**64

    return call_hash


_NO_CALL = Call(NOWHERE, "")


class Node:
    """One context. It has no profile if it is only on the way to others."""

    __slots__ = ("call", "children", "function", "order", "parent", "profile")

    def __init__(self, order: Order, parent: "Node | None" = None, call: Call = _NO_CALL) -> None:
        self.order = order
        self.parent = parent
        self.call = call
        self.function = call.callee
        self.profile: FunctionProfile | None = None
        self.children: dict[Call, Node] = {}

    def child(self, call: Call) -> "Node":
        """Made if need be."""
        node = self.children.get(call)
        if node is None:
            node = self.children[call] = Node(self.order, self, call)
        return node

    def ordered_children(self) -> list["Node"]:
        if len(self.children) < 2:
            return list(self.children.values())
        return [self.children[call] for call in sorted(self.children, key=self.order)]

    def descendants(self) -> list["Node"]:
        """Breadth first."""
        found = self.ordered_children()
        for node in found:
            if node.children:
                found += node.ordered_children()
        return found

    def descendants_in_any_order(self) -> list["Node"]:
        found = list(self.children.values())
        for node in found:
            found += node.children.values()
        return found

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


def build_tree(functions: dict[Context, FunctionProfile], options: Options) -> Node:
    """The tree shares the profiles that it is given."""
    root, call = Node(visiting_order(options)), cache(Call)
    for context, profile in functions.items():
        node, site = root, NOWHERE
        for function, location in context:
            # A plain tuple finds a Call, and is quicker to make.
            known = node.children.get((site, function))  # type: ignore[call-overload]
            node, site = known or node.child(call(site, function)), location
        node.profile = profile
    return root


def flatten_tree(root: Node) -> dict[Context, FunctionProfile]:
    return {node.context(): node.profile for node in root.descendants() if node.profile}
