"""Check a profile that llvm-profgen 22 made of a recorded run. Sets itself up."""

import sys

import environment

FIXTURE = "tests/inputs/basic/line"

if __name__ == "__main__":
    environment.prepare()
    sys.exit(
        environment.run(
            *("profaudit", "check", "--binary", FIXTURE),
            *("--trace", f"{FIXTURE}.perfscript", "--profile", f"{FIXTURE}.llvm22.prof"),
        )
    )
