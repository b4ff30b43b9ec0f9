"""Real executions, recorded under qemu-user: branch samples, and what really happened.

Record once, then sample as often as you like:

    execution = record(["./prog", "input"], timeout=60)
    for sampling in (Sampling(period=97), Sampling(period=31, depth=16, stacks=Stacks.WALKED)):
        write_perfscript(execution, sampling, out)

Nothing here imports profref: an oracle that shares the reference's code shares its bugs.
"""

from profaudit.truth.errors import RecordError, UnrecordableError
from profaudit.truth.execution import Execution, Origin
from profaudit.truth.perfscript import write_perfscript
from profaudit.truth.qemu import record
from profaudit.truth.sampling import Sample, Sampling, Stacks, samples
from profaudit.truth.steps import Mapping, Step

__all__ = [
    "Execution",
    "Mapping",
    "Origin",
    "RecordError",
    "Sample",
    "Sampling",
    "Stacks",
    "Step",
    "UnrecordableError",
    "record",
    "samples",
    "write_perfscript",
]
