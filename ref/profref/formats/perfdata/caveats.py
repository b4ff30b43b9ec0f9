"""What a reader must say of a recording whose samples are not all that they seem."""

from profref.diagnostics import Diagnostics
from profref.formats.perfdata.abi import BranchType, Field
from profref.formats.perfdata.header import Header

_BRANCH_FILTERS = (
    BranchType.ANY_CALL
    | BranchType.ANY_RETURN
    | BranchType.IND_CALL
    | BranchType.COND
    | BranchType.CALL_STACK
    | BranchType.IND_JUMP
    | BranchType.CALL
)
_COPIED_STACK = Field.CALLCHAIN | Field.REGS_USER | Field.STACK_USER

_TALLIED = {
    "guest-samples": "samples ran in a virtual machine, and are left out as `perf script` leaves"
    " them out; record inside the guest to profile it",
    "missing-deferred-stacks": "samples have no user stack, because its CALLCHAIN_DEFERRED record"
    " is missing",
    "incomplete-maps": "processes have mappings missing, because perf gave up reading their"
    " /proc/PID/maps; record with a larger --proc-map-timeout",
    "incomplete-aux-data": "buffers of hardware trace were cut short or have gaps; record with a"
    " longer period, or a larger --mmap-pages",
    "unknown-records": "records of unknown types were skipped, and may have held samples",
}
"""A warning's code, which is also its tally, and the text that follows the number."""


def warn_of_caveats(header: Header, diagnostics: Diagnostics) -> None:
    path = header.path
    for event in header.events:
        kinds = event.branch_type
        filtered = BranchType.ANY not in kinds and kinds & _BRANCH_FILTERS
        if Field.BRANCH_STACK in event.fields and filtered:
            diagnostics.warn(
                "filtered-branches",
                f"{path}: {event.name} recorded only some kinds of branch ({filtered.name}),"
                " so the code between two of them is not a straight run; record with `-b`",
            )
    if any(_COPIED_STACK in event.fields for event in header.events):
        diagnostics.warn(
            "dwarf-stacks",
            f"{path}: its user stacks are copies of memory (`--call-graph dwarf`), which only perf"
            " can unwind; for calling contexts, pass the output of `perf script`",
        )
    for code, text in _TALLIED.items():
        if count := diagnostics.account.tallies[code]:
            diagnostics.warn(code, f"{path}: {count} {text}")
