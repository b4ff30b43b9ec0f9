"""Kernels and modules. The expected profile is LLVM's, of the same code run as a program."""

import shutil
from dataclasses import replace

import pytest

from profaudit import api
from profref.diagnostics import InputError
from profref.image.elf import Elf
from profref.image.patches import Patches, PatchKind
from profref.model.trace import KERNEL_PID, BranchRecord, Mmap
from support import INPUTS, build, require, run
from support.causes import moved, recording, save

TWIN, HEADER = 0x100_0000, 0x1000
LINKED = 0xFFFF_FFFF_8100_0000
TEXT = LINKED + 0x2E0_0000
MODULE = 0xFFFF_FFFF_C0A3_1000
KERNEL = Mmap(KERNEL_PID, TEXT, 0x2000, TEXT, "[kernel.kallsyms]_text")
LOADED = Mmap(KERNEL_PID, MODULE, 0x3000, 0, "[stand_in]")


@pytest.fixture(params=["x86_64", "aarch64"])
def folder(request):
    return INPUTS / "machines" / request.param


def samples(folder, run="as-linked", text=TEXT):
    return moved(recording(folder / f"{run}.perfscript")[1], text - TWIN)


def profile(tool, binary, trace, out, *flags):
    done = run(
        tool, f"--binary={binary}", f"--perfscript={trace}", "--format=text", "-o", out, *flags
    )
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture
def twins(folder, tmp_path):
    trace = folder / "as-linked.perfscript"
    return profile(require("llvm-profgen-22"), folder / "twin", trace, tmp_path / "twin.prof")


def causes(result):
    return {cause.code: cause.text for cause in (*result.problems, *result.notes)}


@pytest.mark.parametrize(
    "mapping",
    [
        KERNEL,
        replace(KERNEL, path="[kernel.kallsyms]", file_offset=0),
        replace(KERNEL, path="/boot/vmlinux"),
        Mmap(KERNEL_PID, TEXT + HEADER, 0x1000, TEXT + HEADER, "[kernel.kallsyms]_stext"),
        Mmap(KERNEL_PID, 0, 2**64 - 1, TEXT + HEADER, "[kernel.kallsyms]_stext"),
    ],
    ids=["text", "no-symbol", "file", "stext", "from-zero"],
)
@pytest.mark.parametrize("name", ["trace", "trace.data"])
def test_each_form_of_the_kernels_record_places_it(folder, twins, tmp_path, mapping, name):
    trace = save(tmp_path / name, [mapping, LOADED, *samples(folder)])
    assert api.check(folder / "vmlinux", trace, profile=twins, flags=["--kernel"])


def test_an_mmap2_record_with_no_rights_places_the_kernel(folder, twins, tmp_path):
    trace = save(tmp_path / "trace", samples(folder))
    record = (
        f"PERF_RECORD_MMAP2 -1/0: [{TEXT:#x}(0x2000) @ {TEXT:#x} 00:00 0 0]: ---p {KERNEL.path}"
    )
    trace.write_text(f"{record}\n{trace.read_text()}")
    assert api.check(folder / "vmlinux", trace, profile=twins, flags=["--kernel"])


def test_a_record_of_hidden_addresses_places_nothing(folder, twins, tmp_path):
    trace = save(tmp_path / "trace", [replace(KERNEL, start=0, file_offset=0), *samples(folder)])
    with pytest.raises(InputError, match="no kernel is found"):
        api.check(folder / "vmlinux", trace, profile=twins, flags=["--kernel"])


def in_module(folder, run="as-linked"):
    """The module has the twin's code, but for the header and `_start`."""
    (start,) = Elf(folder / "twin").symbol_table.named("_start")
    own = [s for s in samples(folder, run, TWIN) if max(max(s.branches)[:2]) < start.address]
    return own, moved(own, MODULE - TWIN - HEADER)


@pytest.mark.parametrize(
    "path", ["[stand_in]", "/lib/modules/6.1/stand-in.ko", "/a/stand-in.ko.zst"]
)
def test_a_module_is_placed_by_its_own_record(folder, tmp_path, path):
    own, loaded = in_module(folder)
    plain = save(tmp_path / "plain", own)
    right = profile(require("llvm-profgen-22"), folder / "twin", plain, tmp_path / "right")
    other = replace(LOADED, start=MODULE + 0x8000, path="[stand_in_too]")
    events = [KERNEL, replace(LOADED, path=path), other, *loaded, *samples(folder)]
    binary = shutil.copy(folder / "stand-in.ko", tmp_path / "renamed.ko")
    ours = profile("profref-profgen", binary, save(tmp_path / "trace", events), tmp_path / "ours")

    def functions(file):
        return sorted(file.read_text().replace("\n ", "|").splitlines())

    assert functions(ours) == [each for each in functions(right) if not each.startswith("_start")]


def test_a_module_that_has_no_record_is_refused(folder, tmp_path):
    trace = save(tmp_path / "trace", [KERNEL, *in_module(folder)[1]])
    for tool, *arguments in (
        ("profref-profgen", f"--binary={folder}/stand-in.ko", f"--perfscript={trace}"),
        ("profref-perf2bolt", folder / "stand-in.ko", "-p", trace),
    ):
        done = run(tool, *arguments, "-o", tmp_path / "out")
        assert done.returncode and "where the module stand_in was loaded" in done.stderr


@pytest.mark.parametrize("binary", ["vmlinux", "stand-in.ko"])
def test_the_tables_of_patch_sites_are_read(folder, binary):
    elf = Elf(folder / binary)
    sites = Patches(elf).between(elf.layout.base, elf.layout.base + 0x2000)
    key, other = PatchKind.STATIC_KEY, PatchKind.ALTERNATIVE
    assert [site.kind for site in sites] == [PatchKind.TRACING_CALL, key, key, other]


def diagnose(folder, tmp_path, events, binary="vmlinux", **options):
    return api.doctor(folder / binary, save(tmp_path / "trace", [KERNEL, *events]), **options)


def test_patched_code_is_named_with_the_ranges_that_llvm_drops(folder, tmp_path):
    result = diagnose(folder, tmp_path, samples(folder, "patched"))
    found = causes(result)
    assert not found.keys() & {"code-mismatch", "impossible-runs"}
    for kind in "static key", "tracing call", "alternative":
        assert kind in found["patched-kernel"]

    flags = "--kernel", "--skip-symbolization"
    counters = profile(
        require("llvm-profgen-22"), folder / "vmlinux", tmp_path / "trace", tmp_path / "out", *flags
    )
    lines = [line for line in counters.read_text().split() if "-" in line and "->" not in line]
    kept = sum(int(line.rpartition(":")[2]) for line in lines)
    ranges = sum(len(sample.branches) - 1 for sample in samples(folder, "patched"))
    assert result.samples.own_counts_kept == pytest.approx(100 * kept / ranges)


def test_a_module_is_patched_too(folder, tmp_path):
    events = [LOADED, *in_module(folder, "patched")[1]]
    found = causes(diagnose(folder, tmp_path, events, "stand-in.ko"))
    assert "tracing call" in found["patched-kernel"] and "code-mismatch" not in found


def test_code_that_ran_as_it_was_linked_is_not_called_patched(folder, tmp_path):
    result = diagnose(folder, tmp_path, samples(folder))
    assert result and "patched-kernel" not in causes(result)


def test_patch_sites_do_not_excuse_a_rebuild(folder, tmp_path):
    result = diagnose(folder, tmp_path, samples(folder, "patched"), "rebuilt")
    assert "code-mismatch" in {cause.code for cause in result.problems}


def test_an_interrupt_in_a_kernel_is_no_misfit_and_splits_its_sample(folder, tmp_path):
    (handler,) = Elf(folder / "twin").symbol_table.named("asm_sysvec_timer")
    entry, clean, struck = handler.address - TWIN + TEXT, samples(folder), []
    for sample in clean:
        records = sample.branches
        at = records[8].target
        there_and_back = BranchRecord(entry, at), BranchRecord(at, entry)
        struck.append(sample._replace(branches=(*records[:8], *there_and_back, *records[8:])))
    assert "code-mismatch" not in causes(diagnose(folder, tmp_path, struck))

    options = "--binary", folder / "vmlinux", "--to", "perfscript", "--without", "interrupts"
    run("profaudit", "convert", "--trace", tmp_path / "trace", *options, "-o", tmp_path / "out")
    sizes = [len(sample.branches) for sample in recording(tmp_path / "out")[1]]
    assert sizes == [9, 8] * len(clean)


def test_an_overridden_weak_function_is_still_part_of_its_namesake(tmp_path):
    """Its unit has no other code that runs, and no symbol leads there."""
    weak, strong = tmp_path / "weak.c", tmp_path / "strong.c"
    weak.write_text(
        "void other(void) {}\n__attribute__((weak)) int run(void) {\n\n\n\n\nreturn 1; }"
    )
    strong.write_text("int run(void) { for (volatile int i = 0; i < 99; i++); return 0; }")
    binary, trace = tmp_path / "prog", tmp_path / "trace"
    flags = "-O1", "-g", "-nostdlib", "-static", "-fuse-ld=lld"
    build("clang-22", *flags, weak, strong, INPUTS / "start.c", "-o", binary)
    require("qemu-x86_64")
    assert run("profaudit", "record", "-o", trace, "--period=3", "--", binary).returncode == 0
    right = profile(require("llvm-profgen-22"), binary, trace, tmp_path / "right")
    assert "\n 5: 0\n" in right.read_text()
    assert api.diff(right, profile("profref-profgen", binary, trace, tmp_path / "ours"))
