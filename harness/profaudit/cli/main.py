"""Pick the subcommand, and import only that one: start-up time counts in a gate."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from profaudit.cli.options import Once, status_of
from profaudit.results.status import ExitStatus
from profref.cli.command import run_command, say, version
from profref.printable import printable

COMMANDS = {
    "check": "judge a profile, a tool, or an upgrade from one tool to another",
    "check-merge": "judge a merge of profiles, or a tool that merges",
    "diff": "compare two profiles",
    "doctor": "say where a recording's samples go, and why",
    "fit": "say how much of a profile applies to a build, and why not the rest",
    "convert": "rewrite a trace in the form that another tool reads",
    "suite": "run the lit suite on a tool",
    "record": "make branch samples under qemu, without LBR hardware",
    "fuzz": "search for programs and recordings that a tool converts wrongly",
    "reduce": "shrink a failing case to a lit test",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return run_command("profaudit", lambda: _dispatch(words), status_of, warns=False)
    except Exception:
        # Python would exit with 1, and a bug of ours would read as a verdict on the tool.
        import traceback

        say(f"{traceback.format_exc()}profaudit: internal error: nothing was verified")
        return ExitStatus.INCONCLUSIVE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["--version"]:
        print(f"profaudit {version()}")
        return ExitStatus.VERIFIED
    ours, rest = words, []
    if "--" in words:
        ours, rest = words[: words.index("--")], words[words.index("--") + 1 :]

    parser = _Parser(
        prog="profaudit", description="Did this converter make the right profile of these samples?"
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if ours[:1] == [name]:
            module = importlib.import_module(f"profaudit.cli.{name.replace('-', '_')}")
            command.description = module.__doc__
            command.set_defaults(run=module.run, rest=rest)
            command.register("action", None, Once)
            module.add_arguments(command)
    args = parser.parse_args(ours)
    return int(args.run(args))
