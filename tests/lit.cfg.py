"""The lit suite's configuration. docs/suite.md lists the parameters and substitutions."""

# lit defines `config` and `lit_config`.
# ruff: noqa: F821

import atexit
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import lit.formats
from profaudit.suite.features import features, reference_features
from profaudit.tools import ToolKind, identify
from profref.diagnostics import ProfrefError
from profref.dialect import for_llvm, policies
from profref.versions import DEFAULT

HERE = Path(__file__).resolve().parent
parameters = lit_config.params

if "scratch" in parameters:
    Path(parameters["scratch"]).mkdir(parents=True, exist_ok=True)
scratch = Path(tempfile.mkdtemp(prefix="profaudit-lit-", dir=parameters.get("scratch"))).resolve()
if "scratch" not in parameters:
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)


def python(module):
    """Our own commands run on lit's interpreter, so they need not be on the PATH."""
    return [sys.executable, "-P", "-c", f"import sys, {module}; sys.exit({module}.main())"]


def shell(name, script):
    return shlex.join(["sh", "-c", script, name])


sides = []
"""For each policy, the prefix of the lines that this version must write."""


def converter(kind):
    """The command for one of the two converters, and the features that it has."""
    if kind in parameters:
        try:
            tool = identify(parameters[kind])
        except ProfrefError as error:
            lit_config.fatal(str(error))
        if tool.kind is not kind:
            lit_config.fatal(f"-D{kind}={tool.name}: that is a {tool.kind}")
        command, available = [str(tool.launcher(scratch))], features(tool)
        major = tool.major or DEFAULT
    else:
        command, available = python(f"profref.cli.{kind}"), reference_features(kind)
        major = int(parameters.get("llvm-version", DEFAULT))
        command += [f"--llvm-version={major}"] * (major != DEFAULT)
    for policy in policies():
        if policy.tool == kind:
            holds = getattr(for_llvm(major), policy.name)
            sides.append((f"%{{{policy.name.replace('_', '-')}}}", "YES" if holds else "NO"))
    limit = ["timeout", "--kill-after=2", parameters.get("timeout", "60")]
    return shlex.join([*limit, *command]), available


def filecheck():
    if "filecheck" not in parameters:
        return shlex.join([sys.executable, "-P", "-m", "filecheck"])
    found = shutil.which(parameters["filecheck"])
    if found is None:
        lit_config.fatal(f"-Dfilecheck={parameters['filecheck']}: no such program")
    return shlex.quote(str(Path(found).absolute()))


profgen, config.available_features = converter(ToolKind.PROFGEN)
perf2bolt, config.perf2bolt_features = converter(ToolKind.PERF2BOLT)

config.name = "profaudit"
config.suffixes = [".test"]
config.excludes = [path.name for path in HERE.iterdir() if path.name != "lit"]
config.test_source_root = str(HERE)
config.test_exec_root = str(scratch)
# Each test starts in an empty folder of its own.
config.test_format = lit.formats.ShTest(preamble_commands=['mkdir -p "%t.d"', 'cd "%t.d"'])
# A wrapper script may need any variable. lit passes on only a few, unless told otherwise.
config.environment = {**os.environ, "LC_ALL": "C"}
if config.environment.pop("PYTHONDONTWRITEBYTECODE", None):
    # Compiling the reference anew for each of its runs would double their time.
    config.environment.setdefault("PYTHONPYCACHEPREFIX", str(scratch / "bytecode"))

RAW_CONTEXTS = "--csspgo-preinliner=0 --gen-cs-nested-profile=0 --csprof-merge-cold-context=0"
config.substitutions = [
    *sides,
    ("%profgen", profgen),
    ("%perf2bolt", perf2bolt),
    ("%inputs", shlex.quote(str(HERE / "inputs"))),
    ("%raw-contexts", RAW_CONTEXTS),
    # Unlike `not`, this is not satisfied by a crash or a timeout.
    ("%refused", shell("refused", '"$@"; test $? = 1')),
    # With a line before and after each file, CHECK-NEXT leaves no line unchecked.
    ("%show", shell("show", 'for f; do echo "--- $f"; cat "$f" || exit; done; echo "--- end"')),
    ("%extract", shell("%s", 'sed -n "s/^$1://p" "$0"')),
    ("%tidy", "sed -e 's/ *$//' -e '/^Disassembly of [/]/s,/.*/,,'"),
    # lit's own diff starts an interpreter.
    ("%same", shell("same", 'diff -u "$@"')),
    ("%describe", shlex.join(python("profaudit.suite.describe"))),
    ("%check", 'FileCheck "%s" --match-full-lines --strict-whitespace'),
    (r"(?<![\w/-])FileCheck(?![\w-])", filecheck()),
]
