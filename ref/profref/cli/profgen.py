"""`profref-profgen`: a drop-in for llvm-profgen."""

import sys
from collections.abc import Sequence
from pathlib import Path

from profref.cli.command import print_version, printing_diagnostics, run_command
from profref.cli.flags import help_text
from profref.cli.profgen_flags import FLAGS, parse_options
from profref.diagnostics import Account, Diagnostics, UsageError
from profref.fast import profgen as fast
from profref.formats.counters_text import read_counters, write_counters
from profref.formats.output import atomic_output, refuse_overwriting
from profref.formats.profile import read_profile
from profref.formats.text_profile import write_text_profile
from profref.formats.trace import Recording
from profref.image.binary import Image
from profref.model.counters import CounterProfile
from profref.model.profile import Profile
from profref.model.trace import Mmap
from profref.printable import printable
from profref.profgen import pipeline
from profref.profgen.density import density_of
from profref.profgen.options import Options, OutputFormat

NAME = "profref-profgen"


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(NAME, lambda: _run(parse_options(sys.argv[1:] if argv is None else argv)))


def _run(options: Options) -> int:
    if options.help:
        usage = f"{NAME} --binary=FILE --perfscript=FILE --output=FILE [options]"
        print(help_text("profref's reference for llvm-profgen", usage, FLAGS))
        return 0
    if options.version:
        print_version(NAME)
        return 0
    if options.binary is None:
        raise UsageError("no binary is given", remedy="pass --binary=FILE")
    diagnostics = printing_diagnostics()
    if options.show_disassembly_only:
        _print_disassembly(_open_image(options.binary, options, diagnostics), options)
        return 0
    if options.show_source_locations:
        raise UsageError(
            "--show-source-locations has nothing to annotate", remedy="add --show-disassembly-only"
        )
    source = _source(options)
    if options.output is None:
        raise UsageError("no output is given", remedy="pass --output=FILE")
    refuse_overwriting(options.output, source, options.binary, options.debug_binary, options.dwp)
    image = _open_image(options.binary, options, diagnostics)
    _convert(source, options.output, image, options, diagnostics)
    if options.stats:
        _print_statistics(diagnostics.account)
    return 0


def _open_image(binary: Path, options: Options, diagnostics: Diagnostics) -> Image:
    image = pipeline.open_image(binary, options, diagnostics)
    if options.show_detailed_warning:
        from profref.image.warnings import binary_warnings

        for notice in binary_warnings(image, detailed=True):
            diagnostics.warn(notice.code, notice.text)
    return image


def _source(options: Options) -> Path:
    given = (
        options.perfscript,
        options.perfdata,
        options.unsymbolized_profile,
        options.llvm_sample_profile,
    )
    sources = [path for path in given if path is not None]
    if len(sources) != 1:
        raise UsageError(
            "more than one input is given" if sources else "Perf input file is missing",
            remedy="pass one of --perfscript, --perfdata, --unsymbolized-profile "
            "and --llvm-sample-profile",
        )
    return sources[0]


def _convert(
    source: Path, output: Path, image: Image, options: Options, diagnostics: Diagnostics
) -> None:
    counters = None
    if options.llvm_sample_profile:
        raw = read_profile(source, diagnostics)
    else:
        counters = _counters(source, image, options, diagnostics)
        if options.skip_symbolization:
            with atomic_output(output) as out:
                write_counters(counters, out, pipeline.offset_base(image, options))
            return
        raw = fast.symbolize(counters, image, options).into(diagnostics)
    profile = pipeline.finish_in_place(raw, counters, image, options).into(diagnostics)
    if options.show_density:
        cutoff = options.profile_density_cutoff_hot
        print(
            f"Functions with density >= {density_of(profile, cutoff):.1f} "
            f"account for {cutoff / 10_000:.2f}% total sample counts."
        )
    _write_profile(profile, output, options, diagnostics)


def _counters(
    source: Path, image: Image, options: Options, diagnostics: Diagnostics
) -> CounterProfile:
    if options.unsymbolized_profile:
        return read_counters(source, pipeline.offset_base(image, options), diagnostics)
    recording = Recording(source, options.salvage)
    on_mmap = _print_mmap if options.show_mmap_events else None
    return fast.count(recording, image, options, on_mmap, keep_samples=False).into(diagnostics)


def _write_profile(
    profile: Profile, output: Path, options: Options, diagnostics: Diagnostics
) -> None:
    extensible = options.format is OutputFormat.EXTBINARY
    if options.use_md5 and not extensible:
        diagnostics.warn("md5-ignored", "-use-md5 is ignored. It needs --format=extbinary.")
    with atomic_output(output) as out:
        if options.format is OutputFormat.TEXT:
            write_text_profile(profile, out)
        else:
            from profref.formats.binary_profile import write_binary_profile

            md5 = options.use_md5 and extensible
            write_binary_profile(profile, out, extensible=extensible, md5=md5)


def _print_disassembly(image: Image, options: Options) -> None:
    from profref.image.listing import disassembly

    for line in disassembly(
        image,
        functions=options.disassemble_functions,
        source_locations=options.show_source_locations,
        canonical_names=options.show_canonical_fname,
        probes=options.show_pseudo_probe,
        intel_syntax=options.x86_asm_syntax == "intel",
    ):
        print(line)


def _print_mmap(mapping: Mmap) -> None:
    print(f"Mmap: Binary {printable(mapping.path)} loaded at {mapping.start:#x}: ")


def _print_statistics(account: Account) -> None:
    rows = [
        (account.read, "Number of samples read"),
        (account.used, "Number of samples used"),
        *((n, f"Number of samples dropped: {drop}") for drop, n in sorted(account.dropped.items())),
        (account.tallies["stack-samples"], "Number of stack samples read"),
        (
            account.tallies["invalid-return-address"],
            "Number of stack samples with an invalid return address",
        ),
    ]
    width = max(len(str(count)) for count, _ in rows)
    for count, description in rows:
        print(f"{count:>{width}} profref - {description}", file=sys.stderr)
