"""A folder that holds a case, a lit test of it, and all that lit needs to run it."""

import math
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from string import Template

from profaudit.converters import reference_for
from profaudit.converters.case import Case, Settings
from profaudit.converters.reference import BY_PRODUCTS, Reference
from profaudit.converters.runner import needs_perf_data
from profaudit.reduce.problem import Candidate
from profaudit.results.check import Judgement, Stage
from profaudit.suite.lit_runner import Outcome, run_lit
from profaudit.text import printable
from profaudit.tools import Tool, execute
from profref.diagnostics import ProfrefError, UnsupportedError
from profref.formats.detect import FileKind, detect, kind_of
from profref.formats.perfdata import write_perfdata
from profref.versions import NEWEST

TEST = "reduced.test"
INPUTS = "Inputs"

_SUFFIXES = {
    FileKind.PERF_DATA: ".data",
    FileKind.PERF_SCRIPT: ".perfscript",
    FileKind.PERF_TEXT: ".perftext",
    FileKind.PREAGGREGATED: ".preagg",
}
_TOOL = "\0tool"
_OUTPUT = Path("\0t")
"""lit's `%t`. No name has a NUL, so it stands for `%` until those in names have been escaped."""


def save_case(candidate: Candidate, original: Case, tool: Tool, folder: Path) -> Case:
    """Copies the binary and the files that go with it. The binary's name is in the trace."""
    inputs = folder / INPUTS
    inputs.mkdir()
    binary = _copy(original.binary, inputs)
    for suffix in (".dwp", ".debug"):
        if (companion := Path(f"{original.binary}{suffix}")).is_file():
            _copy(companion, inputs)
    flags = tuple(_with_file_copied(word, inputs) for word in candidate.words)
    content = candidate.content()
    trace = inputs / f"reduced{_SUFFIXES.get(kind_of(content[:65536]), '.txt')}"
    trace.write_bytes(content)
    if needs_perf_data(tool, trace) and candidate.samples:
        trace.unlink()
        with (trace := trace.with_suffix(".data")).open("wb") as out:
            write_perfdata((r for r in candidate.records if not isinstance(r, bytes)), out)
    return replace(original, binary=binary, trace=trace, flags=flags)


def _copy(file: Path, inputs: Path) -> Path:
    """A link to a file of another name stays one, since a finding may depend on that."""
    real = file.resolve()
    shutil.copyfile(real, inputs / real.name)
    if file.name != real.name and not (inputs / file.name).exists():
        (inputs / file.name).symlink_to(real.name)
    return inputs / file.name


def _with_file_copied(word: str, inputs: Path) -> str:
    name, equals, value = word.rpartition("=")
    is_file = not value.startswith("-") and not value.isdecimal() and Path(value).is_file()
    return f"{name}{equals}{_copy(Path(value), inputs)}" if is_file and value != "text" else word


def write_test(
    case: Case, tool: Tool, judgement: Judgement, settings: Settings, folder: Path
) -> None:
    """The test states what is right, so the tool fails it until it is fixed."""
    reference = reference_for(case, tool.kind, judgement.judged_as or NEWEST)
    commands = _plain_commands(reference, tool, judgement, settings, folder)
    commands = commands or _gate_commands(case)
    comments = [
        f"{judgement.subject} ({judgement.version or 'version unknown'}): {judgement.verdict}.",
        *(f"{finding.id}: {finding.title}" for finding in judgement.findings),
        "What is expected comes from profaudit's reference converter. See report.md.",
    ]
    lines = [*(f"# {_as_comment(comment)}" for comment in comments), ""]
    if any("yaml" in flag or flag == "-w" for flag in case.flags):
        lines.append("# REQUIRES: external")  # The reference writes no YAML.
    lines += [f"# RUN: {_as_lit(command, folder)}" for command in commands]
    (folder / TEST).write_text("\n".join(lines) + "\n", errors="surrogateescape")
    template = Template(Path(__file__).with_name("lit.cfg.template").read_text())
    timeout = math.ceil(settings.timeout_for(case))
    (folder / "lit.cfg.py").write_text(template.substitute(kind=tool.kind, timeout=timeout))


def _plain_commands(
    reference: Reference, tool: Tool, judgement: Judgement, settings: Settings, folder: Path
) -> list[list[str]] | None:
    """Convert, and compare with a file, so that LLVM's developers need nothing of ours.

    None if no one text is the right output for both the tool and the reference's own command.
    """
    case, first = reference.case, judgement.first_divergence
    assert first
    is_tied = any(note.code == "hash-order" for note in judgement.notes)
    if first.stage in BY_PRODUCTS or judgement.unverified or is_tied or case.salvage:
        return None
    expected = folder / INPUTS / "expected"
    if not _write_expected(reference, tool, first.stage, settings, expected):
        expected.unlink(missing_ok=True)
        return None
    convert = [f"%{tool.kind}", *reference.tool_arguments(tool, first.stage, case.trace, _OUTPUT)]
    if reference.has_fixed_order:
        return [convert, ["diff", "-u", str(expected), str(_OUTPUT)]]
    expected.write_bytes(b"".join(sorted(expected.read_bytes().splitlines(keepends=True))))
    in_order = f"{_OUTPUT}.sorted"
    return [
        convert,
        ["sort", "-o", in_order, str(_OUTPUT)],
        ["diff", "-u", str(expected), in_order],
    ]


def _write_expected(
    reference: Reference, tool: Tool, stage: Stage, settings: Settings, path: Path
) -> bool:
    module = f"profref.cli.{tool.kind}"
    command = [sys.executable, "-P", "-c", f"import sys, {module}; sys.exit({module}.main())"]
    arguments = reference.tool_arguments(tool, stage, reference.case.trace, path)
    patience = replace(settings, timeout=None).timeout_for(reference.case)
    if not execute([*command, *arguments], timeout=patience).succeeded:
        return False
    try:
        is_text = detect(path) is not FileKind.BINARY_PROFILE
        return (
            is_text and not reference.compare(stage, reference.read_output(stage, path)).differing
        )
    except ProfrefError:
        return False


def _gate_commands(case: Case) -> list[list[str]]:
    words = ["%check", "--binary", str(case.binary), "--trace", str(case.trace), "--tool", _TOOL]
    words += ["--salvage"] if case.salvage else []
    return [[*words, "--", *case.flags]]


def _as_lit(command: list[str], folder: Path) -> str:
    """The paths that lit substitutes may have spaces in them. It quotes commands itself."""
    program, *arguments = command
    words = (_as_word(word.replace(str(folder), "\0S")) for word in arguments)
    return " ".join([program, *words])


def _as_word(word: str) -> str:
    if word == _TOOL:
        return "%tool"
    if re.search("[\n\r]", word):
        raise UnsupportedError(
            f"a lit test cannot hold the line break in {word!r}", remedy="rename the file"
        )
    escaped = word.replace("%", "%%").replace("\0", "%")
    return (
        '"' + re.sub(r'["\\]', r"\\\g<0>", escaped) + '"' if "\0" in word else shlex.quote(escaped)
    )


def _as_comment(text: str) -> str:
    """lit obeys its keywords anywhere in a line."""
    return re.sub(r"(?<=[A-Z])(?=:)|(?<=END)(?=\.)", " ", printable(text).replace("\n", r"\n"))


def run_test(folder: Path, tool: Tool | None, patience: float) -> Outcome:
    """With no tool, it runs on the reference."""
    with tempfile.TemporaryDirectory(prefix="profaudit-") as name:
        scratch = Path(name)
        parameters = {str(tool.kind): str(tool.launcher(scratch))} if tool else {}
        results = run_lit(
            [folder], scratch, parameters=parameters, pattern=None, jobs=1, timeout=patience
        )
    return results[0].outcome
