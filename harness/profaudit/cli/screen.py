"""Print a report's lines: coloured on a terminal, and the same words, plain, anywhere else."""

import sys
from collections.abc import Iterable

from profaudit.report.terminal import Line, plain
from profaudit.text import printable


def show(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty():
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(plain(lines).encode(encoding, "backslashreplace").decode(encoding))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in lines:
        console.print(Text(printable(line.text), style=line.style))
