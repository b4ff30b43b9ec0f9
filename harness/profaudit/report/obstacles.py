"""The words for what stands between a profile and its consumer."""

from profaudit.consumer.obstacle import Effect, Obstacle, UseCode
from profaudit.results.check import Cause
from profaudit.text import percent

_AS_WRITTEN = "give the file as the converter wrote it"
_EXTBINARY = "write it as extbinary, the default format"
_FOR_PROFILING = "build with -fdebug-info-for-profiling, and record that build"

_EFFECTS = {
    Effect.REFUSED: "refuses the profile",
    Effect.READ_IN_PART: "reads only part of the profile",
    Effect.MISREAD: "misreads the profile",
    Effect.NOT_APPLIED: "does not apply the profile",
}

_FACTS = {
    UseCode.COMPRESSED: ("the file is compressed", "decompress it"),
    UseCode.WIDE_TEXT: ("the text is UTF-16 or UTF-32", "save it as UTF-8"),
    UseCode.BYTE_ORDER_MARK: ("it starts with a byte order mark", "save it without one"),
    UseCode.LINE_ENDS: ("a line does not end in a bare line feed", _AS_WRITTEN),
    UseCode.STRAY_SPACE: ("it has a stray space or a blank line", _AS_WRITTEN),
    UseCode.BAD_LINE: ("a line is not in the form that it expects", _AS_WRITTEN),
    UseCode.COUNTERS: (
        "the file holds counters, not a profile",
        "convert it with --unsymbolized-profile; to check counters, give `-- --skip-symbolization`",
    ),
    UseCode.COMPACT: ("the compact binary format went with LLVM 17", _EXTBINARY),
    UseCode.UNMARKED_HASHES: ("its names are MD5 hashes, but are not marked so", _EXTBINARY),
    UseCode.FLOW_SENSITIVE: (
        "its discriminators are flow-sensitive, and this format cannot say so",
        f"{_EXTBINARY}, or compile with `-mllvm -profile-isfs`",
    ),
    UseCode.HEADER_ORDER: (
        "`boltedcollection` stands before `no_lbr`",
        "swap the first two lines",
    ),
    UseCode.BRANCH_AFTER_LOAD: (
        "a branch record follows a memory record",
        "move the memory records to the end",
    ),
    UseCode.COUNT_TOO_LARGE: ("a count is too large for it", "merge with smaller weights"),
    UseCode.YAML_START: ("the YAML does not start with `---`", _AS_WRITTEN),
}

_SHARES = {
    UseCode.LINE_TABLES_ONLY: (
        "clang cannot apply {} of the weight: the binary has line tables alone, which lack "
        "the mangled names and the first lines of functions",
        _FOR_PROFILING,
    ),
    UseCode.SHORT_NAMES: (
        "clang cannot apply {} of the weight: the debug info has short names where clang looks "
        "up mangled ones",
        "build with clang and -fdebug-info-for-profiling, and record that build",
    ),
    UseCode.NEEDS_LTO: (
        "{} of the weight is nested under callers in other source files, where clang may find "
        "it only with LTO",
        "compile with -flto=thin, or convert with --csspgo-preinliner=0",
    ),
    UseCode.CFI: (
        "{} of the calls have no target, so clang cannot promote them: they pass through the "
        "jump tables of CFI",
        "record a build without -fsanitize=cfi-icall",
    ),
    UseCode.RETPOLINE: (
        "{} of the calls have no target, so clang cannot promote them: they pass through "
        "retpolines",
        "record a build without retpolines",
    ),
}


def cause_of(obstacle: Obstacle) -> Cause:
    if obstacle.share is not None:
        text, remedy = _SHARES[obstacle.code]
        text = f"{text.format(percent(obstacle.share))} ({', '.join(obstacle.functions)})"
    else:
        fact, remedy = _FACTS[obstacle.code]
        place = f" (line {obstacle.line:,})" if obstacle.line else ""
        text = f"{obstacle.consumer} {_EFFECTS[obstacle.effect]}: {fact}{place}"
    return Cause(obstacle.code.value, text, remedy)
