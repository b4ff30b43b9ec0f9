"""llvm-profgen's bugs where DWARF describes one address twice: for discarded or folded code."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter

from profaudit.check.profgen import ProfgenReference
from profaudit.explain.effect import Effect, Scene
from profaudit.explain.introsort import introsorted
from profref.image.binary import Image
from profref.image.dwarf.info import Module
from profref.image.dwarf.lines import Row, RowSequence
from profref.image.dwarf.scopes import Pieces
from profref.model.counters import EXTERNAL
from profref.model.profile import Frame
from profref.profgen.functions import callee_at, sampled_functions

_end = attrgetter("end")
_SORT = "sort_sequences"
"""Where an image holds the sort that one bug uses, for the others to find."""


def call_from_discarded(scene: Scene[ProfgenReference]) -> Effect | None:
    """The address that stands for all external code is looked up in DWARF like any other."""
    image, counters = scene.reference.image, scene.reference.counters
    if image.probes or counters is None:
        return None
    branches = (branch for each in counters.contexts.values() for branch in each.branches)
    callees = (callee_at(target, image) for source, target in branches if source == EXTERNAL)
    callee = next(filter(None, callees), None)
    frames = _credulous(image)(EXTERNAL) if callee else ()
    if not frames:
        return None

    def believe(twin: Image) -> None:
        right, wrong = twin.frames_at, _credulous(twin)(EXTERNAL)
        vars(twin)["frames_at"] = lambda address: wrong if address == EXTERNAL else right(address)

    trigger = f"{callee} is called from outside, and {frames[0].function} was discarded"
    return Effect(trigger, symbolizer=believe)


def lines_of_discarded(scene: Scene[ProfgenReference]) -> Effect | None:
    """Discarded code competes for the unit, the function and the line of a live address."""
    image = scene.reference.image
    lowest = min(_sampled_starts(scene), default=None)
    if lowest is None or not scene.layout.relocatable:
        return None
    modules = image.with_discarded.modules_at(lowest)
    starts = (start for module in modules for start, _, _ in module.by_address.covering(lowest))
    if all(map(image.code.holds, starts)):
        return None

    def believe(image: Image) -> None:
        wrong = _credulous(image)
        vars(image.debug)["frames_at"] = lambda at: () if at == EXTERNAL else wrong(at)

    return Effect(f"discarded code seems to cover the address {lowest:#x}", image=believe)


def lines_of_folded(scene: Scene[ProfgenReference]) -> Effect | None:
    """A unit's sequences are sorted by their ends, and equal ones do not keep their order."""
    debug = scene.reference.image.debug
    sampled = {start: debug.module_at(start) for start in sorted(_sampled_starts(scene))}
    uses = cache(lambda module: Counter(sequence.start for sequence in module.sequences()))
    shared = next((at for at, module in sampled.items() if module and uses(module)[at] > 1), None)
    if shared is None or scene.reference.image.probes:
        return None

    def shuffle(image: Image) -> None:
        @cache
        def live_sequences(number: int) -> list[RowSequence]:
            ordered = _by_end(image, image.with_discarded.modules[number])
            return [sequence for sequence in ordered if image.code.holds(sequence.start)]

        vars(image)[_SORT] = introsorted
        for number, module in enumerate(image.debug.modules):
            vars(module)["row_at"] = partial(_row, partial(live_sequences, number))

    return Effect(f"several functions are folded onto the address {shared:#x}", image=shuffle)


def _sampled_starts(scene: Scene[ProfgenReference]) -> list[int]:
    image, counters = scene.reference.image, scene.reference.counters
    sampled = sampled_functions(counters, image) if counters else ()
    return [start for function in sampled for start, _ in function.ranges]


def _credulous(image: Image) -> Callable[[int], tuple[Frame, ...]]:
    """The inline stacks of a symbolizer that takes discarded code for live."""

    @cache
    def prepare(module: Module) -> Pieces:
        vars(module)["row_at"] = partial(_row, cache(partial(_by_end, image, module)))
        unit = module.split_unit or module.unit
        return Pieces(function for function in module.subprograms if function.unit is unit)

    def frames_at(address: int) -> tuple[Frame, ...]:
        module = image.with_discarded.module_at(address)
        return module.frames_at(address, prepare(module)) if module else ()

    return frames_at


def _by_end(image: Image, module: Module) -> list[RowSequence]:
    ordered: list[RowSequence] = vars(image).get(_SORT, sorted)(module.sequences(), key=_end)
    return ordered


def _row(by_end: Callable[[], Sequence[RowSequence]], address: int) -> Row | None:
    """Only the first sequence that ends after the address is tried."""
    sequences = by_end()
    index = bisect_right(sequences, address, key=_end)
    if index == len(sequences) or address < sequences[index].start:
        return None
    return sequences[index].row_at(address)
