"""Run `llvm-profdata merge` or `merge-fdata` on the parts."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from profaudit.consumer.loading import loading_obstacle
from profaudit.converters.reference import Run
from profaudit.converters.runner import read_run
from profaudit.merge.parts import Parts
from profaudit.tools import Tool
from profref.cli.flags import without_flags
from profref.diagnostics import UsageError

_MOST_REPEATS = 1000
_LONGEST_COMMAND = 100_000
"""In characters. The arguments of a longer one go in a response file."""


def run_tool(tool: Tool, parts: Parts, flags: Sequence[str], timeout: float | None) -> Run:
    kept = without_flags(flags, parts.family.flags, {"output", "sample"})
    command = [*tool.kind.merger.arguments, *kept]
    inputs = _weighted(parts) if tool.kind.merger.takes_weights else _repeated(parts)
    size = sum(each.path.stat().st_size for each in parts.inputs)
    with tempfile.TemporaryDirectory(prefix="profaudit-") as folder:
        out, listing, given = Path(folder, "merged"), Path(folder, "parts"), inputs
        if sum(map(len, inputs)) > _LONGEST_COMMAND:
            listing.write_text(shlex.join(inputs), errors="surrogateescape")
            given = [f"@{listing}"]
        done = tool.run([*command, *given, "-o", str(out)], timeout=timeout or 60 + size // 500_000)
        run = read_run(done, out, parts.read)
    return replace(run, command=shlex.join([str(tool.path), *command, *inputs, "-o", "merged"]))


def read_profile(path: Path, parts: Parts) -> Run:
    return Run(parts.read(path), obstacle=loading_obstacle(path))


def _weighted(parts: Parts) -> list[str]:
    """All in one form, which keeps their order."""
    return [f"--weighted-input={weight},{path}" for weight, path in parts.inputs]


def _repeated(parts: Parts) -> list[str]:
    for weight, path in parts.inputs:
        if weight > _MOST_REPEATS:
            raise UsageError(
                f"merge-fdata has no weights, so it would be given {path} {weight:,} times",
                remedy=f"keep the weights at most {_MOST_REPEATS:,}",
            )
    plain = ((f"./{p}" if str(p)[0] in "-@" else str(p), w) for w, p in parts.inputs)
    return [name for name, weight in plain for _ in range(weight)]
