# `lit .` tests the reference converter, and `lit . -Dprofgen=EXE` tests EXE.

import atexit
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import lit.formats

KIND = "profgen"
TIMEOUT = "60"

scratch = tempfile.mkdtemp(prefix="lit-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)


def ours(name):
    return shutil.which(name, path=Path(sys.executable).parent) or name


def converter(kind):
    name = lit_config.params.get(kind) or ours(f"profref-{kind}")
    found = shutil.which(name)
    if found is None:
        lit_config.fatal(f"{name}: no such program; name a converter with -D{kind}=EXE")
    path = Path(found).absolute()
    if path.resolve().name.startswith("llvm-bolt"):  # It converts only under this exact name.
        link = Path(scratch, "perf2bolt")
        link.symlink_to(path)
        return str(link)
    return str(path)


config.name = "reduced"
config.suffixes = [".test"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(Path(__file__).resolve().parent)
config.test_exec_root = scratch
config.environment = {**os.environ, "LC_ALL": "C"}

tool = converter(KIND)
limit = ["timeout", "--kill-after=2", lit_config.params.get("timeout", TIMEOUT)]
config.available_features = {"external"} if KIND in lit_config.params else set()
config.substitutions = [
    (f"%{KIND}", shlex.join([*limit, tool])),
    ("%tool", shlex.quote(tool)),
    ("%check", shlex.join([ours("profaudit"), "check", "--timeout", limit[-1]])),
]
