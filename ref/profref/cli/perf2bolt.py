"""`profref-perf2bolt`: a drop-in for perf2bolt."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from profref.bolt.options import Options
from profref.cli.command import printing_diagnostics, run_command, version
from profref.cli.flags import help_text
from profref.cli.perf2bolt_flags import FLAGS, parse_options
from profref.diagnostics import Account, Diagnostics, UnsupportedError, UsageError
from profref.dialect import for_llvm
from profref.formats.output import atomic_output, refuse_overwriting
from profref.printable import printable
from profref.versions import DEFAULT, features_of

if TYPE_CHECKING:
    from profref.bolt.pipeline import Conversion, Program
    from profref.bolt.program.functions import Function
    from profref.model.fdata import Aggregate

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
    inputs = options.binary, *options.perfdata, options.kallsyms
    refuse_overwriting(options.output, *inputs)
    yaml_files = [options.output] * options.yaml
    if options.save_profile and options.save_profile not in yaml_files:
        refuse_overwriting(options.save_profile, *inputs)
        if options.save_profile.resolve() == options.output.resolve():
            raise UsageError("-o and -w name one file", remedy="give each its own")
        yaml_files.append(options.save_profile)
    if yaml_files:
        _require_writable_yaml(options)

    from profref.fast import bolt
    from profref.formats.fdata import write_fdata

    diagnostics = printing_diagnostics()
    program = bolt.open_program(options.binary, options, diagnostics)
    aggregate = bolt.read_inputs(options.perfdata, program, options, diagnostics)
    conversion = bolt.attribute(aggregate, program, options, diagnostics.account).into(diagnostics)
    for name, reason in conversion.unverified.items():
        diagnostics.warn("unverified", f"perf2bolt may treat {name} differently: {reason}")
    if yaml_files:
        _write_yaml(aggregate, program, options, yaml_files, diagnostics)
    if not options.yaml:
        with atomic_output(options.output) as out:
            write_fdata(conversion.fdata, out)
    summary = [
        *(_fragment_lines(program) if options.verbosity else ()),
        *_summary(conversion, diagnostics.account, str(options.output)),
        *_density_lines(conversion, options, diagnostics),
    ]
    is_taken = "-" in map(str, (options.output, *yaml_files))
    print(*map(printable, summary), sep="\n", file=sys.stderr if is_taken else sys.stdout)
    return 0


def _require_writable_yaml(options: Options) -> None:
    if options.profile_write_pseudo_probes:
        raise UnsupportedError(
            "--profile-write-pseudo-probes: profref writes no probes into YAML",
            remedy="leave the flag out",
        )
    if "yaml" not in features_of("perf2bolt", options.llvm_version):
        raise UnsupportedError(
            f"profref does not write the YAML of LLVM {options.llvm_version}", remedy="write fdata"
        )


def _write_yaml(
    aggregate: "Aggregate",
    program: "Program",
    options: Options,
    files: Sequence[Path],
    diagnostics: Diagnostics,
) -> None:
    from profref.bolt.pipeline import as_yaml
    from profref.formats.bolt_yaml_writer import write_bolt_yaml

    profile = as_yaml(aggregate, program, options)
    if unhashed := [f.name for f in profile.functions if f.block_count and not f.hash]:
        diagnostics.warn(
            "no-hashes",
            f"the YAML has no hash for {len(unhashed)} of its {len(profile.functions)} functions, "
            f"such as {unhashed[0]}; llvm-bolt drops their counts without --profile-ignore-hash",
        )
    for file in files:
        with atomic_output(file) as out:
            write_bolt_yaml(profile, str(options.binary), out)


def _fragment_lines(program: "Program") -> list[str]:
    def printed(function: "Function") -> str:
        count = len(function.names)
        return function.name + f"(*{count})" * (count > 1)

    links = [(fragment, parent) for fragment in program.functions for parent in fragment.parents]
    links.sort(key=lambda link: link[1] in link[0].chosen_parents)
    return [f"BOLT-INFO: marking {printed(f)} as a fragment of {printed(p)}" for f, p in links]


def _density_lines(
    conversion: "Conversion", options: Options, diagnostics: Diagnostics
) -> list[str]:
    density, wanted = conversion.density, options.profile_density_threshold
    if density is None:
        return []
    if 0 < density < wanted:
        diagnostics.warn(
            "low-density",
            f"BOLT is estimated to optimize better with {wanted / density:.1f}x more samples. "
            "Sample more often, or for longer.",
        )
    share = options.profile_density_cutoff_hot / 10_000
    return [
        f"BOLT-INFO: Functions with density >= {density:.1f} "
        f"account for {share:.2f}% total sample counts."
    ]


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
