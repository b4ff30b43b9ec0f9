"""Run the lit suite on the reference, then pytest, which takes any arguments. Sets itself up.

Tests that need LLVM, qemu, perf or a browser are skipped without it, unless CI is set.
"""

import sys

import environment

if __name__ == "__main__":
    environment.prepare("test", "dask")
    lit = environment.run("lit", "--succinct", "--verbose", "tests/")
    pytest = environment.run("pytest", "--quiet", "--numprocesses=auto", *sys.argv[1:])
    sys.exit(lit or pytest)
