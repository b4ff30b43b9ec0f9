"""Numbers and layouts. Names are the kernel's and perf's, without their prefixes."""

from enum import IntEnum, IntFlag
from struct import Struct

MAGIC = b"PERFILE2"
PIPE_HEADER_SIZE = 16
FILE_HEADER = Struct("<8sQQ QQ QQ 16x 32s")
"""Magic, header size, size of one attribute entry; attribute and data sections; feature bits."""
SECTION = Struct("<QQ")
"""Offset and size."""
ATTRIBUTE = Struct("<IIQ Q QQQ 24x QQ 8x Q")
"""Type, size, config; period; sample type, read format, flags; branch type and register masks."""
RECORD_HEADER = Struct("<IHH")
"""Type, misc, and size with this header."""
MAPPING = Struct("<ii QQQ")
"""Pid, tid; start, size, file offset. MMAP and MMAP2 both begin so."""
MAPPING_DETAILS = Struct("<B3x20s II")
"""MMAP2 goes on with a build id's size and bytes (or a device and inode); protection, flags."""
TASK = Struct("<iiii Q")
"""Pid, parent pid, tid, parent tid; time."""
BRANCH = Struct("<QQQ")
"""Source, target, flags."""
BRANCH_TYPE_SHIFT = 20
BUILD_ID = Struct("<i 20sB3x")
"""Pid, build id and its size. The file's name follows."""


class Record(IntEnum):
    """Every type that Linux and perf 7.2 define."""

    MMAP = 1
    LOST = 2
    COMM = 3
    EXIT = 4
    THROTTLE = 5
    UNTHROTTLE = 6
    FORK = 7
    READ = 8
    SAMPLE = 9
    MMAP2 = 10
    AUX = 11
    ITRACE_START = 12
    LOST_SAMPLES = 13
    SWITCH = 14
    SWITCH_CPU_WIDE = 15
    NAMESPACES = 16
    KSYMBOL = 17
    BPF_EVENT = 18
    CGROUP = 19
    TEXT_POKE = 20
    AUX_OUTPUT_HW_ID = 21
    CALLCHAIN_DEFERRED = 22
    # From here on, perf writes them, not the kernel.
    HEADER_ATTR = 64
    HEADER_EVENT_TYPE = 65
    HEADER_TRACING_DATA = 66
    HEADER_BUILD_ID = 67
    FINISHED_ROUND = 68
    ID_INDEX = 69
    AUXTRACE_INFO = 70
    AUXTRACE = 71
    AUXTRACE_ERROR = 72
    THREAD_MAP = 73
    CPU_MAP = 74
    STAT_CONFIG = 75
    STAT = 76
    STAT_ROUND = 77
    EVENT_UPDATE = 78
    TIME_CONV = 79
    HEADER_FEATURE = 80
    COMPRESSED = 81
    FINISHED_INIT = 82
    COMPRESSED2 = 83
    BPF_METADATA = 84
    SCHEDSTAT_CPU = 85
    SCHEDSTAT_DOMAIN = 86


class Field(IntFlag):
    """What a sample holds."""

    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    WEIGHT = 1 << 14
    DATA_SRC = 1 << 15
    IDENTIFIER = 1 << 16
    TRANSACTION = 1 << 17
    REGS_INTR = 1 << 18
    PHYS_ADDR = 1 << 19
    AUX = 1 << 20
    CGROUP = 1 << 21
    DATA_PAGE_SIZE = 1 << 22
    CODE_PAGE_SIZE = 1 << 23
    WEIGHT_STRUCT = 1 << 24


class ReadFormat(IntFlag):
    TOTAL_TIME_ENABLED = 1 << 0
    TOTAL_TIME_RUNNING = 1 << 1
    ID = 1 << 2
    GROUP = 1 << 3
    LOST = 1 << 4


class BranchType(IntFlag):
    """Which branches an event records, and how."""

    ANY = 1 << 3
    ANY_CALL = 1 << 4
    ANY_RETURN = 1 << 5
    IND_CALL = 1 << 6
    COND = 1 << 10
    CALL_STACK = 1 << 11
    IND_JUMP = 1 << 12
    CALL = 1 << 13
    HW_INDEX = 1 << 17
    COUNTERS = 1 << 19


KNOWN_BRANCH_TYPE_BITS = 20


class AttributeFlag(IntFlag):
    INHERIT = 1 << 1
    EXCLUDE_USER = 1 << 4
    EXCLUDE_KERNEL = 1 << 5
    EXCLUDE_HV = 1 << 6
    SAMPLE_ID_ALL = 1 << 18
    EXCLUDE_HOST = 1 << 19
    EXCLUDE_GUEST = 1 << 20
    DEFER_CALLCHAIN = 1 << 38


PRECISE_IP_SHIFT = 15


class Feature(IntEnum):
    """The optional header sections that matter here. The others only describe the machine."""

    BUILD_ID = 2
    EVENT_DESC = 12
    BRANCH_STACK = 15
    DIR_FORMAT = 24
    COMPRESSED = 27


MISC_CPUMODE_MASK = 7
MISC_KERNEL, MISC_USER, MISC_HYPERVISOR, MISC_GUEST_KERNEL, MISC_GUEST_USER = 1, 2, 3, 4, 5
GUEST_MODES = frozenset({MISC_GUEST_KERNEL, MISC_GUEST_USER})
MISC_PROC_MAP_PARSE_TIMEOUT = 1 << 12
MISC_MMAP_DATA = MISC_COMM_EXEC = MISC_FORK_EXEC = 1 << 13
MISC_MMAP_BUILD_ID = 1 << 14
MISC_BUILD_ID_SIZE = MISC_LOST_SAMPLES_BPF = 1 << 15
# The other uses of bits 13 and 14 say how a task was switched out, and whether an ip is exact.

AUX_INCOMPLETE = 1 | 4 | 8
"""The flags of an AUX record for truncated data, gaps and collisions."""

PROT_READ, PROT_WRITE, PROT_EXEC = 1, 2, 4
MAP_PRIVATE = 2
MISPREDICTED, PREDICTED = 1, 2

CONTEXT_HV = 2**64 - 32
CONTEXT_KERNEL = 2**64 - 128
CONTEXT_USER = 2**64 - 512
CONTEXT_USER_DEFERRED = 2**64 - 640
CONTEXT_MAX = 2**64 - 4095
"""From here up, an entry of a call chain is no address: it says whose frames come next."""

KERNEL_IMAGE = "[kernel.kallsyms]"
AUX_TRACES = {1: "Intel PT", 2: "Intel BTS", 3: "Arm CoreSight", 4: "Arm SPE"}
AUX_ARM_SPE = 4
EVENT_UPDATE_NAME = 2
COMPRESSION_ZSTD = 1
