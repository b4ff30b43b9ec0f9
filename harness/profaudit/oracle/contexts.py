"""Under which callers llvm-profgen's counters put each instruction and branch."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from profaudit.oracle.evidence import as_decoded, profgen_samples
from profaudit.oracle.relation import Relation, judge
from profaudit.truth.arch import Flow
from profaudit.truth.truthfile import Truth
from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.counters import EXTERNAL, CallSites, CounterContext, CounterProfile
from profref.model.profile import Frame
from profref.profgen import discriminators

Place = tuple[int, ...]
"""An instruction's address, or a branch's source and target."""


class Sighting(NamedTuple):
    """One step, as a sample holds it."""

    step: int
    stack: int | None
    """None if the sample does not determine it."""
    hidden: int
    """How many of the stack's outermost calls the sample knows nothing of."""
    with_range: bool


def judge_contexts(truth: Truth, image: Image, counters: CounterProfile) -> list[Relation]:
    """Counts whose stack is determined lie under that stack. The others may lie under any."""
    expected: Counter[tuple[CounterContext, Place]] = Counter()
    free: Counter[Place] = Counter()
    visible = cache(lambda stack, hidden: _visible_calls(truth.calls(stack)[hidden:], image))
    callers = cache(lambda calls, address: _callers(calls, address, image))
    for (step, stack, hidden, with_range), count in Counter(_sightings(truth, image)).items():
        for place in _places(truth, image, step, with_range):
            if place[0] == EXTERNAL:
                expected[(), place] += count
            elif stack is None:
                free[place] += count
            else:
                expected[callers(visible(stack, hidden), place[0]), place] += count

    actual: Counter[tuple[CounterContext, Place]] = Counter()
    for context, each in counters.contexts.items():
        key = context if image.probes else context[:-1]
        for branch, count in each.branches.items():
            actual[key, branch] += count
        for (first, last), count in each.ranges.items():
            for instruction in image.code.between(first, last):
                actual[key, (instruction.address,)] += count
    return [
        judge(
            "contexts",
            expected,
            actual,
            _name,
            slack=lambda key: free[key[1]],
            undetermined=free.total(),
        )
    ]


def _sightings(truth: Truth, image: Image) -> Iterator[Sighting]:
    depths = [0] * len(truth.stacks)
    for index, stack in enumerate(truth.stacks[1:], start=1):
        depths[index] = depths[stack.caller] + 1
    misleads = cache(lambda stack, step: _misleads(truth, image, stack, step))
    for number, window in profgen_samples(truth, image):
        determined = number not in truth.skipping_samples
        hidden = depths[truth.stack_history[window.stop]] - truth.sampled_frames[number]
        for time in reversed(window):
            step, stack_index = truth.step_history[time], truth.stack_history[time]
            if time in truth.unwinds or misleads(stack_index, step):
                determined = False
            # A frame that the sampled stack lacks stays unknown, also once it has been replaced.
            hidden = min(hidden, depths[stack_index])
            if determined:
                yield Sighting(step, stack_index, hidden, time > window.start)
            else:
                yield Sighting(step, None, 0, time > window.start)


def _misleads(truth: Truth, image: Image, stack: int, step: int) -> bool:
    """Whether a branch across the binary's border looks like something that it is not."""
    (*_, source), flow, target = truth.steps[step]
    leaves, enters = not image.code.at(target), not image.code.at(source)
    if leaves and not enters:
        # After a callback's tail call out, the return to its external caller is never seen.
        from_outside = stack != 0 and not image.code.at(truth.stacks[stack].call)
        return from_outside and flow not in (Flow.CALL, Flow.RETURN)
    if enters and not leaves:
        # Only its target says whether a branch from outside was a return.
        before = image.code.before(target)
        return bool(before and before.kind is Kind.CALL) != (flow is Flow.RETURN)
    return False


def _places(truth: Truth, image: Image, step: int, with_range: bool) -> Iterator[Place]:
    instructions, _, target = truth.steps[step]
    inside = bool(image.code.at(instructions[-1]))
    if image.code.at(target):
        yield (instructions[-1] if inside else EXTERNAL, target)
    if inside and with_range:
        yield from ((address,) for address in as_decoded(instructions, image))


def _visible_calls(calls: CallSites, image: Image) -> CallSites:
    """A context starts after the last call in external code."""
    for index in reversed(range(len(calls))):
        if not image.code.at(calls[index]):
            return calls[index + 1 :]
    return calls


def _callers(calls: CallSites, address: int, image: Image) -> CounterContext:
    """With lines, each call and the instruction stand for their inlined frames too."""
    if image.probes:
        return calls
    inlined = [image.frames_at(each) for each in (*calls, address)]
    if not all(inlined):
        return ()
    return tuple(
        Frame(
            function,
            discriminators.decode(location, image.flow_sensitive, image.probe_marks).location,
        )
        for frames in inlined
        for function, location in frames
    )[:-1]


def _name(key: tuple[CounterContext, Place]) -> str:
    callers, place = key
    path = " @ ".join(hex(each) if isinstance(each, int) else str(each) for each in callers)
    return f"{' -> '.join(map(hex, place))} under [{path}]"
