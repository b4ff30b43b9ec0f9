"""Rewrite a trace in the form that another tool reads.

With --binary, only that binary's samples are kept, moved to its preferred address. That undoes
several processes, a renamed or deleted file, and a kernel's slide.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from profaudit import convert
from profaudit.doctor import hardware, remaps
from profaudit.doctor.code import Code
from profaudit.doctor.hardware import Artefact
from profaudit.results.status import ExitStatus
from profref.addrspace import PlacedSample, rebase
from profref.cli.command import printing_diagnostics, say
from profref.diagnostics import Diagnostics, Drop, InputError, UsageError
from profref.dialect import Dialect, for_llvm
from profref.formats.output import atomic_output, refuse_overwriting
from profref.formats.perfdata import write_perfdata
from profref.formats.perfscript import write_perfscript
from profref.formats.trace import Trace, open_trace
from profref.image.elf import Elf
from profref.model.fdata import Aggregate
from profref.model.trace import Event, Lost, Sample
from profref.versions import DEFAULT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--trace", type=Path, required=True, help="perf script text or perf.data; - reads stdin")
    add(
        "--to",
        required=True,
        choices=["perfscript", "perfdata", "preagg"],
        help="for llvm-profgen --perfscript; for perf and perf2bolt -p; for perf2bolt --pa",
    )
    add("-o", "--output", type=Path, required=True, help="the file to write; - is stdout")
    add("--binary", type=Path, help="keep this binary's samples, rebased; preagg needs it")
    add("--pid", type=int, help="keep one process's samples; needs --binary")
    add(
        "--llvm-version",
        type=int,
        default=DEFAULT,
        metavar="N",
        help="the perf2bolt to read preagg",
    )
    add(
        "--without",
        type=_artefacts,
        action="extend",
        default=[],
        metavar="WHAT,...",
        help=f"take out what the CPU added: {', '.join(Artefact)}; needs --binary",
    )
    add(
        "--find-remapped",
        action="store_true",
        help="find the binary's code in anonymous memory, such as huge pages; needs --binary",
    )
    add("--keep-deleted", action="store_true", help="leave ` (deleted)` on the names of files")
    add("--salvage", action="store_true", help="keep the sound records of a damaged trace")


def _artefacts(text: str) -> list[Artefact]:
    try:
        return [Artefact(name) for name in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(Artefact)}") from None


def run(args: argparse.Namespace) -> int:
    if args.rest:
        raise UsageError("convert takes nothing after `--`", remedy="see `profaudit convert -h`")
    for flag, is_given in (
        ("--to preagg", args.to == "preagg"),
        ("--pid", args.pid is not None),
        ("--without", args.without),
        ("--find-remapped", args.find_remapped),
    ):
        if is_given and args.binary is None:
            raise UsageError(f"{flag} needs --binary", remedy="pass the binary that was recorded")
    if args.find_remapped and (str(args.trace) == "-" or args.trace.is_fifo()):
        raise UsageError("--find-remapped reads the trace twice", remedy="save it as a file")
    refuse_overwriting(args.output, args.trace, args.binary)

    diagnostics = printing_diagnostics()
    elf = Elf(args.binary) if args.binary else None
    # Samples with no branches are of use only to perf2bolt.
    trace = open_trace(
        args.trace, diagnostics, salvage=args.salvage, need_branches=args.to == "perfscript"
    )
    with atomic_output(args.output) as out:
        if elf is None:
            events = _reporting_losses(trace, diagnostics)
            events = events if args.keep_deleted else convert.without_deleted_marks(events)
            _write(events, args.to, out, diagnostics)
        elif args.to == "preagg":
            placed = _place(trace, elf, args, diagnostics)
            _write_preaggregated(placed, elf, for_llvm(args.llvm_version), out, diagnostics)
        else:
            placed = _place(trace, elf, args, diagnostics)
            events = convert.at_preferred_address(
                placed, elf.layout, args.binary, kernel=elf.layout.is_kernel
            )
            _write(events, args.to, out, diagnostics)
    say(_summary(diagnostics, args.output))
    return ExitStatus.VERIFIED


def _write(events: Iterable[Event], form: str, out: BinaryIO, diagnostics: Diagnostics) -> None:
    if form == "perfdata":
        write_perfdata(events, out)
    else:
        write_perfscript(convert.for_one_address_space(events, diagnostics), out)


def _write_preaggregated(
    placed: Iterable[PlacedSample],
    elf: Elf,
    dialect: Dialect,
    out: BinaryIO,
    diagnostics: Diagnostics,
) -> None:
    from profref.bolt.counting import BranchCounter, count_hits
    from profref.bolt.owners import library_id
    from profref.formats.preaggregated import write_preaggregated

    # Hits are written only if no sample has branches, and that is known only at the end.
    branchless: dict[tuple[Sample, int], int] = {}
    counter = BranchCounter(elf.layout, diagnostics, heed_types=dialect.heeds_branch_types)
    for sample, bias in placed:
        if sample.branches:
            counter.add(sample, bias)
        else:
            key = Sample(ip=sample.ip, event=sample.event), bias
            branchless[key] = branchless.get(key, 0) + sample.weight
    aggregate = counter.finish().aggregate
    if diagnostics.account.used:
        diagnostics.account.dropped[Drop.NO_BRANCHES] += sum(branchless.values())
    else:
        hits = ((s._replace(weight=weight), bias) for (s, bias), weight in branchless.items())
        aggregate = count_hits(hits, elf.layout, diagnostics).aggregate
    if not dialect.trace_records:
        aggregate = _in_old_records(aggregate, elf, dialect)
    write_preaggregated(aggregate, out, library_id(elf) if dialect.heeds_build_ids else "")


def _in_old_records(aggregate: Aggregate, elf: Elf, dialect: Dialect) -> Aggregate:
    from profref.bolt.options import Options
    from profref.bolt.pipeline import open_program

    if aggregate.hits:
        raise UsageError(
            "that perf2bolt has no pre-aggregated record for samples without branches",
            remedy="convert to perfdata, and give perf2bolt -nl",
        )
    program = open_program(elf.path, Options(dialect, allow_stripped=True), Diagnostics())
    return convert.without_trace_records(aggregate, program.functions.containing)


def _place(
    trace: Trace, elf: Elf, args: argparse.Namespace, diagnostics: Diagnostics
) -> Iterator[PlacedSample]:
    """The binary's samples. There must be some: an empty result would pass for a converted one."""
    code, layout = Code(elf), elf.layout
    if args.find_remapped:
        once = open_trace(args.trace, Diagnostics(), salvage=args.salvage, need_branches=False)
        found = remaps.find_remaps(remaps.with_mappings(once), code)
        trace = Trace.of(remaps.restored(trace, found, layout), Diagnostics(), path=trace.path)
    placed = rebase(trace, layout, diagnostics, pid=args.pid, kernel=layout.is_kernel)
    if args.without:
        placed = hardware.without(args.without, placed, code, diagnostics)
    first = next(placed, None)
    if first is None:
        raise InputError(
            trace.path,
            f"none of its {diagnostics.account.read} samples ran in {elf.path}",
            remedy="`profaudit doctor` says where they went",
        )
    yield first
    yield from placed


def _reporting_losses(events: Iterable[Event], diagnostics: Diagnostics) -> Iterator[Event]:
    lost = 0
    for event in events:
        lost += event.records if isinstance(event, Lost) else 0
        yield event
    if lost:
        diagnostics.warn("lost-records", f"perf lost {lost} records while recording")


def _summary(diagnostics: Diagnostics, output: Path) -> str:
    account = diagnostics.account
    text = f"{output}: {account.read - account.dropped.total()} of {account.read} samples"
    drops = [f"{count} {reason}" for reason, count in account.dropped.most_common() if count]
    return text + (f" (left out: {', '.join(drops)})" if drops else "")
