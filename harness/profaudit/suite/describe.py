"""`%describe FILE`: print all that a profile holds, so that a test can check a binary one."""

import sys
from pathlib import Path

from profref.diagnostics import Diagnostics, ProfrefError
from profref.formats.profile import read_profile_and_format
from profref.formats.text_profile import write_text_profile

_FLAGS = "context_sensitive", "probe_based", "preinlined", "flow_sensitive", "hashed_names"


def main() -> int:
    diagnostics = Diagnostics()
    try:
        profile, kind = read_profile_and_format(Path(sys.argv[1]), diagnostics)
    except ProfrefError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    flags = [flag.replace("_", "-") for flag in _FLAGS if getattr(profile, flag)]
    print(f"format: {kind}")
    print(f"flags: {' '.join(flags) or 'none'}")
    print(f"symbols: {' '.join(sorted(profile.symbols or ['none']))}", flush=True)
    write_text_profile(profile, sys.stdout.buffer)
    for warning in diagnostics.warnings:
        print(f"error: {warning.text}", file=sys.stderr)
    return 1 if diagnostics.warnings else 0
