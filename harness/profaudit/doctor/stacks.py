"""Call stacks that missing frame pointers have broken.

A sample's branch records show its latest calls that have not returned. Its stack must begin with
their return addresses. Where it does not, the last function that it has right is to blame.
"""

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto

from profaudit.doctor import symptom
from profaudit.doctor.code import Code
from profaudit.doctor.examination import Examination
from profaudit.doctor.hardware import has_skidded
from profaudit.doctor.symbols import is_linked_in
from profaudit.doctor.symptom import Gravity, Symptom, problem_if
from profaudit.text import percent
from profref.image.arch import Kind
from profref.image.binary import Image
from profref.model.trace import Sample
from profref.profgen.samples import call_before, in_prologue_or_epilogue

_CALL, _RETURN = Kind.CALL, Kind.RETURN  # Looking up a member is slow.


class _Stack(Enum):
    SOUND = auto()
    LACKS_CALLER = auto()
    """The innermost function has no frame, so its caller is missing. The rest is right."""
    BROKEN = auto()
    LINKED_IN = auto()
    """It breaks in a static library, such as libc, which the user's flags do not reach."""


def stack_symptoms(exam: Examination, image: Image) -> Iterator[Symptom]:
    if text := exam.warning("file-offset-frames"):
        remedy = "pass the perf.data file itself, or add the dso column"
        yield Symptom(Gravity.PROBLEM, "file-offset-frames", text, remedy)
        return
    verdicts: Counter[_Stack] = Counter()
    for sample, bias, _, _ in exam.specimens:
        if (
            bias is not None
            and sample.stack
            and (verdict := _judge(sample, bias, exam.code, image))
        ):
            verdicts[verdict] += sample.weight
    if linked_in := verdicts.pop(_Stack.LINKED_IN, 0):
        yield Symptom(
            Gravity.NOTE,
            "frameless-libraries",
            f"{percent(linked_in / (linked_in + verdicts.total()))} of the call stacks that can be "
            "checked break in linked-in code with no debug info",
            "if that code is yours, build it with -fno-omit-frame-pointer",
        )
    if broken := verdicts[_Stack.BROKEN] / (verdicts.total() or 1):
        yield Symptom(
            problem_if(broken > symptom.BROKEN_STACKS),
            "broken-stacks",
            f"{percent(broken)} of the call stacks that can be checked are broken, "
            "most likely by missing frame pointers",
            "build with -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer, "
            "or pass --ignore-stack-samples",
        )
    if lacking := verdicts[_Stack.LACKS_CALLER] / (verdicts.total() or 1):
        yield Symptom(
            Gravity.NOTE,
            "frameless-leaves",
            f"{percent(lacking)} of the call stacks that can be checked lack one caller, "
            "because the sampled function had set up no frame pointer",
            "build with -mno-omit-leaf-frame-pointer",
        )


def _judge(sample: Sample, bias: int, code: Code, image: Image) -> _Stack | None:
    """None if the sample gives no evidence, or llvm-profgen would not use its stack."""
    leaf, *callers = (address - bias for address in sample.stack)
    if not image.code.at(leaf) or in_prologue_or_epilogue(leaf, image):
        return None
    if has_skidded(sample, bias, code):
        return None
    expected = _open_calls(sample, bias, code)
    verdict = _compare(leaf, callers, expected, code, image)
    if verdict is _Stack.SOUND:
        # A library's sound stacks say nothing of how the rest was built.
        return None if is_linked_in(leaf, image) else verdict
    if verdict and is_linked_in(_last_sound(leaf, callers, expected, code, image), image):
        return _Stack.LINKED_IN
    return verdict


def _compare(
    leaf: int, callers: list[int], expected: list[int], code: Code, image: Image
) -> _Stack | None:
    if any(_follows_no_call(address, code, image) for address in callers):
        return _Stack.BROKEN
    if not expected:
        return None if callers or _starts_program(leaf, image) else _Stack.BROKEN
    if callers[: len(expected)] == expected:
        return _Stack.SOUND
    if len(expected) > 1:
        return (
            _Stack.LACKS_CALLER if callers[: len(expected) - 1] == expected[1:] else _Stack.BROKEN
        )
    return None if callers or _starts_program(expected[0], image) else _Stack.BROKEN


def _last_sound(
    leaf: int, callers: list[int], expected: list[int], code: Code, image: Image
) -> int:
    """The address in the function whose frame should have led to the next one."""
    last = leaf
    for depth, address in enumerate(callers):
        contradicts = depth < len(expected) and address != expected[depth]
        if contradicts or _follows_no_call(address, code, image):
            break
        last = address
    return last


def _follows_no_call(address: int, code: Code, image: Image) -> bool:
    return code.holds(address) and call_before(address, image) is None


def _open_calls(sample: Sample, bias: int, code: Code) -> list[int]:
    """Their return addresses, innermost first, back to the first branch that is not known."""
    addresses, returned = [], 0
    for branch in sample.branches:
        instruction = code.at(branch.source - bias)
        if instruction is None:
            break
        if instruction.kind is _RETURN:
            returned += 1
        elif instruction.kind is _CALL and returned:
            returned -= 1
        elif instruction.kind is _CALL:
            addresses.append(instruction.end)
    return addresses


def _starts_program(address: int, image: Image) -> bool:
    """The first function rightly has no caller."""
    return any(0 <= address - s.address < s.size for s in image.symbols.named("_start"))
