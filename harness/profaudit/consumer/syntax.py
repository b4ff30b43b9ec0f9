"""The text that clang and llvm-bolt read.

profref's readers take a profile however it was saved, so that `diff` can compare it. The consumers
are stricter. Each function here is given a file that profref has read, and finds the first line
that the consumer would read otherwise. Patterns are compiled on use: a check needs few of them.
"""

import re
from codecs import BOM_UTF8

from profaudit.consumer.obstacle import Consumer, Effect, Obstacle, UseCode
from profref.formats.source import text_encoding


def _below(limit: int) -> bytes:
    """A pattern for the decimal numbers below `limit`."""
    digits = b"%d" % limit
    as_long = [
        rb"%s[0-%c]\d{%d}" % (digits[:place], digit - 1, len(digits) - place - 1)
        for place, digit in enumerate(digits)
        if digit > ord("0")
    ]
    shorter = rb"\d{1,%d}+" % (len(digits) - 1)
    return rb"(?:%s(?!\d)|0*(?:%s|%s)(?!\d))" % (shorter, shorter, b"|".join(as_long))


def _repeated(pattern: bytes) -> bytes:
    """Any number of times, never given back. The choice that cannot match is for Python before
    3.11.5, which otherwise keeps what a failed round has consumed."""
    return rb"(?:%s|(?!))*+" % pattern


# clang

_END = rb"(?:\r?\n|\Z)"
_PLACE = rb"(?:%s|\d++\.\d++): " % _below(2**16)
_COUNT_AND_TARGETS = rb"\d++(?: ++[^:\r\n][^\r\n]*\d)?"
_INLINEE = rb"(?![\d ])[^\r\n]*\d"
_METADATA = rb"!(?:CFGChecksum|Attributes):[^\r\n]*+"
_FUNCTION = rb"[^\s#][^\r\n]*\d"
_SAMPLE_LINES = _repeated(
    rb"(?: ++(?:%s(?:%s|%s)|%s)|%s| !Flat| *+(?:#[^\n]*+)?)%s"
    % (_PLACE, _COUNT_AND_TARGETS, _INLINEE, _METADATA, _FUNCTION, _END)
)
_BEFORE_FIRST_FUNCTION = _repeated(rb"(?:#[^\n]*+)?\r?\n")
_SPACED_INLINEE = rb" +[\d.]+:  +[^\d ]"
_MISREAD_SAMPLE_LINES = (
    # Each line of metadata sets the attributes anew.
    rb"\n( +)!Attributes:.*\n\1!CFGChecksum:",
    # Of a target that one line names twice, the last count stands.
    rb" (?<=\d )(\S+):\d+ (?:.* )?\1:\d+(?!\S)",
)


def in_sample_text(data: bytes) -> Obstacle | None:
    """Lines may end in CRLF. A space is significant wherever it is not between call targets."""

    def at(position: int, effect: Effect, code: UseCode | None = None) -> Obstacle:
        return _obstacle(data, position, Consumer.CLANG, effect, code)

    if text_encoding(data) != "utf-8":
        return Obstacle(UseCode.WIDE_TEXT, Consumer.CLANG, Effect.REFUSED)
    start = _end_of(_BEFORE_FIRST_FUNCTION, data)
    if data.startswith(b" ", start):
        return at(start, Effect.REFUSED, UseCode.STRAY_SPACE)
    if (stop := _end_of(_SAMPLE_LINES, data)) < len(data):
        return at(
            stop,
            Effect.MISREAD if re.compile(_SPACED_INLINEE).match(data, stop) else Effect.REFUSED,
        )
    if (mark := data.find(BOM_UTF8)) >= 0:
        return at(mark, Effect.MISREAD)  # It becomes a part of the next name.
    for pattern in _MISREAD_SAMPLE_LINES:
        if found := re.search(pattern, data):
            return at(found.start() + 1, Effect.MISREAD, UseCode.BAD_LINE)
    return None


# llvm-bolt

_HEADERS = rb"(no_lbr%s ?\n)?(?:boltedcollection\n)?" % _repeated(rb" ?[^ \n]++ ?")
_NAME_AND_OFFSET = rb" ++(?:[^ \\]++|\\.)++ [ ]*+[0-9a-fA-F]++ ++"
_CODE, _DATA = rb"[012]" + _NAME_AND_OFFSET, rb"[345]" + _NAME_AND_OFFSET
_COUNT = _below(2**63) + rb" *+"
_BRANCHES = _repeated(_CODE + _CODE + _COUNT + _COUNT + rb"\n")
_HITS = _repeated(_CODE + _COUNT + rb"\n")
_LOADS = _repeated(_DATA + _DATA + _COUNT + rb"\n")
_HUGE_COUNT = rb".* \d{19,20}(?: +\d+)? *\n"
_YAML_EVENTS = rb"(?m)^ +profile-events:.*,"
_YAML_UNKNOWN_WORD = (
    rb"(?m)^ +(?:profile-flags: *+\[(?!(?: *+(?:lbr|sample|memevent) *+,?)*+\s*+\])"
    rb"|hash-func: *+(?!['\"]?(?:std-hash|xxh3)\b))"
)


def in_fdata(data: bytes) -> Obstacle | None:
    """The headers in one order, the branches or samples, then the loads. llvm-bolt refuses a bad
    record. But at a line that does not start as the next record may, it stops with a warning."""

    def at(position: int, effect: Effect, code: UseCode | None = None) -> Obstacle:
        return _obstacle(data, position, Consumer.BOLT, effect, code)

    if text_encoding(data) != "utf-8":
        return Obstacle(UseCode.WIDE_TEXT, Consumer.BOLT, Effect.REFUSED)
    first = _end_of(_HEADERS, data)
    loads = _end_of(_HITS if data.startswith(b"no_lbr") else _BRANCHES, data, first)
    stop = _end_of(_LOADS, data, loads)
    rest = data[stop:]
    if stop > first and not rest.strip():
        return None
    if rest.startswith(b"no_lbr") and first:
        return at(stop, Effect.REFUSED, UseCode.HEADER_ORDER)
    if rest.startswith((b"0", b"1", b"2")) and stop > loads:
        return at(stop, Effect.READ_IN_PART, UseCode.BRANCH_AFTER_LOAD)
    if not rest[:1].isdigit():
        return at(stop, Effect.READ_IN_PART if stop > first else Effect.REFUSED)
    return at(
        stop, Effect.REFUSED, UseCode.COUNT_TOO_LARGE if re.match(_HUGE_COUNT, rest) else None
    )


def in_bolt_yaml(data: bytes) -> Obstacle | None:
    """llvm-bolt takes any file for fdata that does not start with exactly the line `---`."""
    if text_encoding(data) != "utf-8":
        return Obstacle(UseCode.WIDE_TEXT, Consumer.BOLT, Effect.REFUSED)
    if not data.startswith(b"---\n"):
        is_altered = data.removeprefix(BOM_UTF8).startswith(b"---")
        code = None if is_altered else UseCode.YAML_START
        return _obstacle(data, 0, Consumer.BOLT, Effect.REFUSED, code)
    header = data.partition(b"\nfunctions:")[0]
    if found := re.search(_YAML_EVENTS, header) or re.search(_YAML_UNKNOWN_WORD, header):
        return _obstacle(data, found.start(), Consumer.BOLT, Effect.REFUSED, UseCode.BAD_LINE)
    return None


def _end_of(pattern: bytes, data: bytes, start: int = 0) -> int:
    match = re.compile(pattern).match(data, start)
    return match.end() if match else start


def _obstacle(
    data: bytes, position: int, consumer: Consumer, effect: Effect, code: UseCode | None
) -> Obstacle:
    """Without a `code`, the line at `position` shows what is wrong with it."""
    end = data.find(b"\n", position) + 1 or len(data)
    code = code or _flaw_of(data[position:end], consumer)
    return Obstacle(code, consumer, effect, line=data.count(b"\n", 0, position) + 1)


def _flaw_of(line: bytes, consumer: Consumer) -> UseCode:
    text = line.removesuffix(b"\n")
    if consumer is Consumer.CLANG and line.endswith(b"\r\n"):
        text = text[:-1]
    if BOM_UTF8 in text:
        return UseCode.BYTE_ORDER_MARK
    if b"\r" in text or (consumer is Consumer.BOLT and text == line and text):
        return UseCode.LINE_ENDS
    is_indented = consumer is Consumer.BOLT and text.startswith(b" ")
    if is_indented or line == b"\n" or text.endswith(b" ") or b"\t" in text or b":  " in text:
        return UseCode.STRAY_SPACE
    return UseCode.BAD_LINE
