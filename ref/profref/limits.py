"""Bounds on input, far above real use. Past one, input is refused before it can exhaust memory.

docs/inputs.md states them for users.
"""

MIB = 1 << 20

MAX_COUNT = 2**64 - 1
"""Every profile format stores a count in 64 bits."""

MAX_LINE_LENGTH = 64 * MIB
"""Characters in a line of any text format. A sample of 32 branches takes about 1,400."""

MAX_MESSAGE_LENGTH = 1 << 16
"""Characters in a line of a trace that is neither branches nor a comment."""

MAX_BRANCHES = 1 << 20
"""Branches in one sample. Hardware records up to 64."""

MAX_STACK_DEPTH = 1 << 18
"""Frames in one sample. The kernel's default limit is 127."""

MAX_DECOMPRESSED_SIZE = 512 * MIB
"""Bytes that one compressed file, section or record may grow to, if it is held in memory."""

MAX_NESTING = 10_000
"""Inlinees within inlinees in a profile. As text, each level adds a space to every line."""

MAX_HEADER_SIZE = 128 * MIB
"""Bytes of event descriptions and build ids in perf.data."""

MAX_UNORDERED_EVENTS = 1 << 19
"""Events of perf.data that wait to be sorted. Past this, the older half goes ahead."""

MAX_WRITTEN_COPIES = 1 << 20
"""The weight of a sample that is written to perf.data, which has no counts."""
