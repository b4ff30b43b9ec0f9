"""The sessions that the README and the tutorial print, run as they stand."""

import doctest
import os
import re
import sys

from support import INPUTS, ROOT, require, require_toolchain, run

END = "-- end of output --"


def steps_of(page):
    """Each command of the `console` blocks, with what it prints. `...` stands for any text."""
    session = "".join(re.findall(r"(?s)```console\n(.*?)```", page))
    steps = re.findall(r"(?m)^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", session)
    return [(command.replace("\n> ", "\n"), output) for command, output in steps]


def replay(page, folder):
    steps = steps_of(page)
    assert steps
    script = "".join(f"{command}was=$?; echo {END}; (exit $was)\n" for command, _ in steps)
    path = f"{sys.prefix}/bin:{os.environ['PATH']}"
    done = run("bash", "-c", script, cwd=folder, env=os.environ | {"PATH": path}, timeout=600)
    for (command, wanted), found in zip(steps, done.stdout.split(f"{END}\n")[:-1], strict=True):
        is_true = doctest.OutputChecker().check_output(wanted, found, doctest.ELLIPSIS)
        assert is_true, f"$ {command}{found}{done.stderr}"


def test_the_readme_shows_a_real_report():
    require("llvm-profgen-22")
    replay((ROOT / "README.md").read_text(), INPUTS)


def test_the_tutorial(tmp_path):
    for tool in "llvm-profgen-22", f"qemu-{os.uname().machine}":
        require(tool)
    require_toolchain("clang-22")
    page = (ROOT / "docs/tutorial.md").read_text()
    (tmp_path / "app.c").write_text(re.search(r"(?s)```c\n(.*?)```", page)[1])
    replay(page, tmp_path)
