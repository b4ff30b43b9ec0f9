"""What a converter loses by reading a kernel's file, where the samples ran its patched code."""

from collections import Counter
from collections.abc import Iterator

from profaudit.doctor.examination import Examination
from profaudit.doctor.symptom import Gravity, Symptom
from profaudit.text import percent
from profref.image.patches import PatchKind


def patch_symptoms(exam: Examination) -> Iterator[Symptom]:
    code = exam.code
    if not code.patches:
        return
    kinds: Counter[PatchKind] = Counter()
    for (source, target), weight in exam.branches.items():
        if (patch := code.patches.at(source)) and not code.fits_file(source, target):
            kinds[patch.kind] += weight
    records, blocked = kinds.total(), 0
    for (start, end), weight in exam.runs.items():
        if code.can_run(start, end) and (patch := next(code.patched_branches(start, end), None)):
            kinds[patch.kind] += weight
            blocked += weight
    if not kinds:
        return
    own = sum(weight for (source, _), weight in exam.branches.items() if code.holds(source))
    loss = blocked / (exam.runs.total() or 1)
    text = (
        f"the kernel has patched its own code ({', '.join(k for k, _ in kinds.most_common())}): "
        f"{percent(records / own)} of the branch records are of branches that "
        f"the file lacks, and {percent(loss)} of the ranges run through a call or a jump that is "
        "only in the file"
    )
    # perf2bolt follows a range through a call, and the reference does not judge the rest.
    drops_ranges = exam.reference.uses_source
    yield Symptom(
        Gravity.LOSS if drops_ranges else Gravity.NOTE,
        "patched-kernel",
        text + ", so llvm-profgen drops them" * drops_ranges,
        "a kernel built without CONFIG_FUNCTION_TRACER and CONFIG_JUMP_LABEL patches far less",
        loss * drops_ranges,
    )
