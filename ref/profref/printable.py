"""Text from inputs, made safe to show."""

import re

_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029"
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_UNPRINTABLE = f"[{_CONTROLS}{_DIRECTION_MARKS}\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """Names, paths and a tool's messages can hold any bytes; a terminal or XML cannot."""

    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        if 0xDC80 <= code <= 0xDCFF:  # A byte that is not UTF-8.
            code -= 0xDC00
        return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"

    return text if text.isprintable() else re.sub(_UNPRINTABLE, escape, text)
