"""LLVM reads the binary profiles that we write, and we read those that it writes."""

import re

import pytest

import support
from profref.diagnostics import Diagnostics
from profref.formats.profile import ProfileFormat, as_kept, read_profile_and_format
from profref.model.profile import Attribute
from support.sample_profiles import to_bytes

INPUTS = support.INPUTS / "profgen"
TEXT, PLAIN, EXTENSIBLE = ProfileFormat.TEXT, ProfileFormat.BINARY, ProfileFormat.EXTENSIBLE
UNNESTED = ["--gen-cs-nested-profile=0"]


def succeed(tool, *arguments):
    done = support.run(support.require(tool), *arguments)
    assert done.returncode == 0, done.stderr
    return done


def profgen(version, trace, output, *flags):
    binary = trace.removesuffix(".stacks")
    files = [f"--binary={INPUTS / binary}", f"--perfscript={INPUTS / trace}.perfscript"]
    succeed(f"llvm-profgen-{version}", *files, f"--output={output}", *flags)
    diagnostics = Diagnostics()
    profile, kind = read_profile_and_format(output, diagnostics)
    assert profile.functions and not diagnostics.warnings
    return profile, kind


def cases():
    for version in 13, 14, 15, 16, 19, 22:
        yield version, "calls-probe-13.stacks", ["--format=extbinary"]
    for version in 14, 16, 22:
        yield version, "inline.stacks", ["--format=extbinary"]
        yield version, "inline", ["--format=binary"]
        yield version, "inline.stacks", ["--format=extbinary", "--use-md5"]
    yield 16, "inline", ["--format=compbinary"]
    yield 22, "inline-probe.stacks", ["--format=extbinary", *UNNESTED]


@pytest.mark.parametrize(("version", "trace", "flags"), list(cases()), ids=str)
def test_a_binary_profile_reads_as_its_text_does(tmp_path, version, trace, flags):
    binary, kind = profgen(version, trace, tmp_path / "binary", *flags)
    text, _ = profgen(version, trace, tmp_path / "text", "--format=text", *flags[1:])
    # LLVM 13 also lists the attributes of functions that have none.
    written = (tmp_path / "text").read_bytes().replace(b" !Attributes: 0\n", b"")
    assert to_bytes(text, TEXT) == written
    assert f"--format={kind}" == flags[0]
    text.preinlined = binary.preinlined  # Text has no such flag.
    assert binary.functions == as_kept(text, kind, md5="--use-md5" in flags).functions


@pytest.mark.parametrize("layout", ["--compress-all-sections", "--split-layout"])
def test_we_read_what_llvm_profdata_writes(tmp_path, layout):
    text, _ = profgen(22, "inline-probe", tmp_path / "text", "--format=text")
    merged = tmp_path / "merged"
    options = ["--sample", "--extbinary", layout, "-o", merged]
    succeed("llvm-profdata-22", "merge", *options, tmp_path / "text")
    assert read_profile_and_format(merged, Diagnostics()) == (text, EXTENSIBLE)


@pytest.mark.parametrize(
    ("trace", "flags", "options"),
    [
        ("inline", ["--populate-profile-symbol-list"], {"compress": True}),
        ("inline", ["--format=binary"], {}),
        ("inline-fs", [], {}),
        ("names-probe.stacks", [], {}),
        ("inline-probe.stacks", UNNESTED, {}),
        ("inline.stacks", ["--use-md5", *UNNESTED], {}),
    ],
    ids=str,
)
def test_llvm_sees_in_ours_what_it_sees_in_its_own(tmp_path, trace, flags, options):
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    ours.write_bytes(to_bytes(*profgen(22, trace, theirs, *flags), **options))

    def seen(path):
        show = ["llvm-profdata-22", "show", "--sample", path]
        # Asked for a symbol list that is not there, llvm-profdata crashes.
        symbols = ["--show-prof-sym-list"] if "--populate-profile-symbol-list" in flags else []
        content = succeed(*show, "--detailed-summary", *symbols).stdout
        text = succeed("llvm-profdata-22", "merge", "--sample", "--text", path, "-o", "-").stdout
        sections = (
            "" if "--format=binary" in flags else succeed(*show, "--show-sec-info-only").stdout
        )
        section_flags = re.findall(r"(\w+) - .*Flags: \{(?:compressed,?)?(.*)\}", sections)
        return content, text, section_flags

    assert seen(ours) == seen(theirs)


@pytest.mark.parametrize(
    ("trace", "flags", "mode", "options"),
    [
        ("inline", [], "-fdebug-info-for-profiling", {"md5": True}),
        ("inline-probe.stacks", [], "-fpseudo-probe-for-profiling", {"compress": True}),
        ("inline-probe.stacks", UNNESTED, "-fpseudo-probe-for-profiling", {}),
    ],
    ids=str,
)
def test_clang_compiles_alike_with_ours_and_theirs(tmp_path, trace, flags, mode, options):
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    profile, _ = profgen(22, trace, theirs, *flags)
    ours.write_bytes(to_bytes(profile, EXTENSIBLE, **options))

    def compile_with(path):
        source = ["-O2", "-g", mode, f"-ffile-prefix-map={INPUTS}/=", INPUTS / "inline.c"]
        use = [f"-fprofile-sample-use={path}", "-Rpass-analysis=sample-profile"]
        done = succeed("clang-22", *source, *use, "-S", "-emit-llvm", "-o", "-")
        assert re.search(r"Applied [1-9]\d* samples", done.stderr)
        return done.stdout

    assert "branch_weights" in (code := compile_with(ours))
    assert code == compile_with(theirs)


def test_a_summary_without_the_marks_it_was_made_with_draws_no_warning(tmp_path):
    flags = ["--csspgo-preinliner=0", "--generate-merged-base-profiles"]
    text, _ = profgen(22, "inline-probe.stacks", tmp_path / "text", "--format=text", *flags)
    binary, _ = profgen(22, "inline-probe.stacks", tmp_path / "binary", *flags)
    nested = (function for top in text.functions.values() for function in top.walk())
    assert any(Attribute.DUPLICATED_INTO_BASE in function.attributes for function in nested)
    assert binary == as_kept(text, EXTENSIBLE)


def test_clang_emits_probes_without_optimization(tmp_path):
    """The -O0 fixture has probes. This shows that the compiler still gives it them."""
    program = tmp_path / "calls"
    sources = INPUTS / "calls.c", support.INPUTS / "start.c"
    flags = ["-O0", "-g", "-fpseudo-probe-for-profiling", "-nostdlib", "-static", "-fuse-ld=lld"]
    support.build("clang-22", *flags, *sources, "-o", program)
    files = [f"--binary={program}", f"--perfscript={sources[0]}", f"--output={tmp_path}/unused"]
    listing = support.run(
        "profref-profgen", *files, "--show-disassembly-only", "--show-pseudo-probe"
    )
    for function in "even", "odd", "rare", "unused", "walk", "run":
        assert f"FUNC: {function} Index: 1 " in listing.stdout
