"""How many bytes a function would take if it were inlined in a context."""

from collections import Counter
from collections.abc import Iterable

from profref.image.binary import Image
from profref.image.functions import Function
from profref.image.probes import ProbeNode
from profref.image.probes.marks import ProbeMarks
from profref.model.profile import NOWHERE, Context, Frame, Location
from profref.profgen.context_tree import Call, Node, Order


class Sizes:
    """The size of each function in the binary, in each place where it was inlined.

    The tree runs from a function to its inliners, the reverse of a context, so that the
    longest matching context is a walk from the root.
    """

    def __init__(self, functions: Iterable[Function], image: Image, order: Order) -> None:
        self._root = Node(order)
        self._bytes: dict[Node, int] = {}
        for function in functions:
            by_frames: Counter[Context] = Counter()
            for start, end in function.ranges:
                for frames, size in image.frames_between(start, end - 1):
                    by_frames[frames] += size
            for frames, size in by_frames.items():
                if image.probes:
                    frames = tuple(_with_probe_site(frame, image.probe_marks) for frame in frames)
                self._add(frames, size)
            if image.probes and (trees := image.probes.trees(function)):
                self._add_optimized_away(trees[-1])

    def of(self, context: Node) -> int:
        """The size in the longest inline context that ends as `context` does.

        If the function was never seen in any such context, any other copy of it will do.
        """
        size = None
        known, site = self._root, NOWHERE
        while context.parent and (inliner := known.children.get(Call(site, context.function))):
            known, size = inliner, self._bytes.get(inliner, size)
            context, site = context.parent, context.call.site
        while size is None and known.children:
            known = known.ordered_children()[0]
            size = self._bytes.get(known)
        return size or 0

    def _add(self, frames: Context, size: int) -> None:
        node = self._root
        for function, site in reversed(frames):
            node = node.child(Call(NOWHERE if node is self._root else site, function))
        self._bytes[node] = self._bytes.get(node, 0) + size

    def _add_optimized_away(self, tree: ProbeNode) -> None:
        """An inlinee that has probes and no instruction is known to cost nothing."""
        pending: list[tuple[Context, ProbeNode]] = [((), tree)]
        while pending:
            callers, node = pending.pop()
            if node.probes:
                self._add((*callers, Frame(node.name)), 0)
            for child in node.children:
                pending.append(((*callers, Frame(node.name, Location(child.call_site))), child))


def _with_probe_site(frame: Frame, marks: ProbeMarks) -> Frame:
    """In a binary with probes, a call's discriminator holds the index of its probe."""
    return Frame(frame.function, Location(marks.index(frame.location.discriminator)))
