"""perf2bolt's edges: taken branches, and fall-throughs from one basic block into the next."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict

from profaudit.oracle.evidence import Evidence, gather
from profaudit.oracle.relation import Relation, judge
from profaudit.truth.arch import Flow
from profaudit.truth.truthfile import OUTSIDE, Truth
from profref.diagnostics import UnsupportedError
from profref.image.arch import Kind
from profref.image.binary import Image
from profref.image.symbols import STB_LOCAL, STT_FUNC, STT_GNU_IFUNC, Symbol
from profref.model.fdata import Fdata, Location

_JUMPS = (Kind.CONDITIONAL, Kind.JUMP)
_NO_OP = re.compile(rb"[\x66\x2e]*(\x90|\x0f\x1f)|\x1f\x20\x03\xd5")
"""Of x86-64, and of AArch64."""


class _Functions:
    """The function symbols that have a size. All other code, the PLT included, is OUTSIDE."""

    def __init__(self, image: Image) -> None:
        symbols = sorted((s for s in image.elf.symbols if s.section), key=lambda s: s.address)
        self._sized = [s for s in symbols if s.size and s.type in (STT_FUNC, STT_GNU_IFUNC)]
        self._addresses: dict[str, int] = {}
        locals_seen: Counter[str] = Counter()
        for symbol in symbols:
            name = symbol.name
            if symbol.binding == STB_LOCAL:  # BOLT numbers those of one name by address.
                locals_seen[name] += 1
                name += f"/{locals_seen[name]}"
            self._addresses[name] = symbol.address

    def holding(self, address: int) -> Symbol | None:
        index = bisect_right(self._sized, address, key=lambda symbol: symbol.address) - 1
        inside = index >= 0 and address < self._sized[index].address + self._sized[index].size
        return self._sized[index] if inside else None

    def place(self, address: int) -> int:
        return address if self.holding(address) else OUTSIDE

    def locate(self, location: Location) -> int:
        start = self._addresses.get(location.name)
        return OUTSIDE if start is None else self.place(start + location.offset)

    def name(self, address: int) -> str:
        function = self.holding(address)
        return f"{function.name}+{address - function.address:#x}" if function else "outside"


def judge_fdata(
    truth: Truth, image: Image, fdata: Fdata, *, return_edges: bool = False
) -> list[Relation]:
    """`return_edges`: the converter lists returns too, as perf2bolt did up to LLVM 16."""
    if fdata.bolted or fdata.basic:
        raise UnsupportedError(
            "the truth judges only branch profiles of a binary that BOLT has not rewritten",
            remedy="check this profile without --truth",
        )
    functions = _Functions(image)
    evidence = gather(truth, truth.windows())
    taken: Counter[tuple[int, int]] = Counter()
    fallen_into: Counter[int] = Counter()
    after_call = set()
    for edge, count in fdata.branches.items():
        source, target = functions.locate(edge.source), functions.locate(edge.target)
        if _is_fall_through(source, target, image, functions):
            fallen_into[target] += count.times
            if _kind(source, image) is Kind.CALL:
                after_call.add(target)
        elif (source, target) != (OUTSIDE, OUTSIDE):
            taken[source, target] += count.times

    true_taken = _true_taken(truth, evidence, functions, return_edges)
    falls = _true_falls(truth, evidence, functions)
    falls.update(_true_continuations(truth, functions, after_call))
    compared, undetermined = _block_starts(falls, fallen_into, true_taken, image, functions)
    return [
        judge("taken edges", true_taken, taken, lambda e: " -> ".join(map(functions.name, e))),
        judge("fall-throughs", compared, fallen_into, functions.name, undetermined=undetermined),
    ]


def _kind(address: int, image: Image) -> Kind | None:
    instruction = image.code.at(address)
    return instruction.kind if instruction else None


def _is_fall_through(source: int, target: int, image: Image, functions: _Functions) -> bool:
    """Its source is a block's last instruction. BOLT ignores no-ops, so some may follow it."""
    if not 0 <= source < target or functions.holding(source) != functions.holding(target):
        return False
    last = image.code.at(source)
    if not last or last.kind not in (Kind.PLAIN, Kind.CALL, Kind.CONDITIONAL):
        return False
    between = image.code.between(source + 1, target - 1)
    return not between or (last.target != target and all(i.kind is Kind.PLAIN for i in between))


def _true_taken(
    truth: Truth, evidence: Evidence, functions: _Functions, return_edges: bool
) -> Counter[tuple[int, int]]:
    """A return from another file has an edge, since the converter cannot tell what it is."""
    counts: Counter[tuple[int, int]] = Counter()
    for index, count in evidence.branches.items():
        (*_, source), flow, target = truth.steps[index]
        if return_edges or flow is not Flow.RETURN or source == OUTSIDE:
            counts[functions.place(source), functions.place(target)] += count
    del counts[OUTSIDE, OUTSIDE]
    return counts


def _true_falls(truth: Truth, evidence: Evidence, functions: _Functions) -> Counter[int]:
    """How often each instruction ran right after the one before it, in the same function."""
    counts: Counter[int] = Counter()
    for index, count in evidence.ranges.items():
        first, *rest = instructions = truth.steps[index].instructions
        function = functions.holding(first)
        if function and function == functions.holding(instructions[-1]):
            counts.update(dict.fromkeys(rest, count))
    return counts


def _true_continuations(truth: Truth, functions: _Functions, after_call: set[int]) -> Counter[int]:
    """Where a call ends a block, coming back from it is the fall-through into the next.

    That counts once the sample also holds the code that ran from there.
    """
    older = gather(truth, (window[:-1] for window in truth.windows() if len(window) > 1))
    counts: Counter[int] = Counter()
    for index, count in older.branches.items():
        (*_, source), flow, target = truth.steps[index]
        recursive = functions.holding(source) == functions.holding(target)
        if flow is Flow.RETURN and target in after_call and not recursive:
            counts[target] += count
    return counts


def _block_starts(
    falls: Counter[int],
    listed: Counter[int],
    taken: Counter[tuple[int, int]],
    image: Image,
    functions: _Functions,
) -> tuple[dict[int, int], int]:
    """The true falls that need an edge, and the sum of those in functions that have no blocks.

    A block starts after a conditional branch, at a direct branch's target, and wherever the
    converter says so. BOLT need not know where a computed jump goes. A function with no
    fall-through at all is one whose control flow BOLT gave up on.
    """
    targets = {target for source, target in taken if _kind(source, image) in _JUMPS}
    computed = {target for source, target in taken if _kind(source, image) is Kind.INDIRECT_JUMP}
    undetermined = 0
    by_function: defaultdict[Symbol | None, dict[int, int]] = defaultdict(dict)
    for address, count in falls.items():
        if address in listed or address in targets or _follows_condition(address, image):
            by_function[functions.holding(address)][address] = count
        elif address in computed:
            undetermined += count
    with_blocks = set(map(functions.holding, listed))
    compared: dict[int, int] = {}
    for function, counts in by_function.items():
        if function in with_blocks:
            compared |= counts
        else:
            undetermined += sum(counts.values())
    return compared, undetermined


def _follows_condition(address: int, image: Image) -> bool:
    """BOLT keeps no-ops and a jump in the block of the conditional branch before them."""
    before = image.code.before(address)
    if not before or before.kind is not Kind.CONDITIONAL or not (here := image.code.at(address)):
        return False
    return here.kind is not Kind.JUMP and not _NO_OP.match(
        bytes(image.elf.read(address, here.size))
    )
