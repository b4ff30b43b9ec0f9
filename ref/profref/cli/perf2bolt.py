"""`profref-perf2bolt`: a drop-in for perf2bolt."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from profref.cli.command import printing_diagnostics, run_command, version
from profref.cli.flags import help_text
from profref.cli.perf2bolt_flags import FLAGS, parse_options
from profref.diagnostics import Account, UnsupportedError, UsageError
from profref.dialect import for_llvm
from profref.formats.output import atomic_output, refuse_overwriting
from profref.printable import printable
from profref.versions import DEFAULT

if TYPE_CHECKING:
    from profref.bolt.pipeline import Conversion

NAME = "profref-perf2bolt"
USAGE = f"{NAME} BINARY -p DATA -o OUT [options]"


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(NAME, lambda: _run(sys.argv[1:] if arguments is None else arguments))


def _run(arguments: Sequence[str]) -> int:
    asked = {word.lstrip("-") for word in arguments if word.startswith("-")}
    if asked & {"h", "help", "help-hidden"}:
        print(help_text("perf2bolt - BOLT data aggregator (reference)", USAGE, FLAGS))
        return 0
    if "version" in asked:
        print(f"{NAME} {version()}, following LLVM version {DEFAULT}")
        return 0
    options = parse_options(arguments, for_llvm(DEFAULT))
    if not (options.binary and options.perfdata and options.output):
        given = {"the binary": options.binary, "-p": options.perfdata, "-o": options.output}
        missing = " and ".join(name for name, value in given.items() if not value)
        raise UsageError(f"expected {missing}", remedy=f"run it as {USAGE}")
    if options.yaml or options.save_profile:
        raise UnsupportedError(
            f"{'--profile-format=yaml' if options.yaml else '-w'}: profref does not write YAML, "
            "whose hashes depend on LLVM's names for opcodes",
            remedy="leave the flag out, and -o gets fdata; "
            "`profaudit check` verifies the counts of perf2bolt's YAML",
        )
    refuse_overwriting(options.output, options.binary, *options.perfdata, options.kallsyms)

    from profref.fast.bolt import convert
    from profref.formats.fdata import write_fdata

    diagnostics = printing_diagnostics()
    first, *others = options.perfdata
    conversion = convert(options.binary, first, options, diagnostics, others)
    for name, reason in conversion.unverified.items():
        diagnostics.warn("unverified", f"perf2bolt may treat {name} differently: {reason}")
    with atomic_output(options.output) as out:
        write_fdata(conversion.fdata, out)
    summary = _summary(conversion, diagnostics.account, str(options.output))
    print(
        *map(printable, summary),
        sep="\n",
        file=sys.stderr if str(options.output) == "-" else sys.stdout,
    )
    return 0


def _summary(conversion: "Conversion", account: Account, output: str) -> list[str]:
    from profref.bolt.statistics import statistics_line, unoptimizable_line

    fdata, statistics = conversion.fdata, conversion.statistics
    drops = "".join(f", {count} {drop}" for drop, count in account.dropped.most_common() if count)
    lines = [f"PERF2BOLT: read {account.read} samples: {account.used} used{drops}"]
    if not fdata.basic:
        runs = account.tallies["runs"]
        for text, tally in (
            ("traces mismatching disassembled function contents", "mismatched-runs"),
            ("out of range traces involving unknown regions", "out-of-range-runs"),
        ):
            count = account.tallies[tally]
            lines.append(f"PERF2BOLT: {text}: {count}" + (f" ({count / runs:.1%})" if runs else ""))
    lines.append(
        f"PERF2BOLT: wrote {len(fdata.branches) + len(fdata.hits)} objects "
        f"and {len(fdata.loads)} memory objects to {output}"
    )
    if statistics:
        lines.append(statistics_line(statistics))
        if statistics.unoptimizable:
            lines.append(unoptimizable_line(statistics))
    return lines
