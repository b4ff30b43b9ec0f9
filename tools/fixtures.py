"""Rebuild the committed fixtures from their manifests. tests/inputs/manifest.toml has the rules."""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template

INPUTS = Path(__file__).resolve().parents[1] / "tests" / "inputs"
TIMEOUT = 600


class FixtureError(Exception):
    pass


@dataclass(frozen=True)
class Fixture:
    area: str
    name: str
    about: str
    outputs: list[str]
    run: str

    def __str__(self) -> str:
        return f"{self.area}/{self.name}"

    def is_named_by(self, name: str) -> bool:
        return f"{self}/".startswith(name.rstrip("/") + "/")


def read_fixtures(inputs: Path, names: list[str]) -> list[Fixture]:
    """Those that `names` select, or all. Other areas' manifests are not read."""
    fixtures = []
    for manifest in sorted(inputs.glob("*/**/manifest.toml")):
        area = manifest.parent.relative_to(inputs)
        if names and not any(Path(name).parts[:1] == area.parts[:1] for name in names):
            continue
        try:
            tables = tomllib.loads(manifest.read_text())["fixture"]
            fixtures += [Fixture(str(area), **table) for table in tables]
        except (tomllib.TOMLDecodeError, KeyError, TypeError) as error:
            raise FixtureError(
                f"{manifest}: expected [[fixture]] tables of name, about, outputs and run: {error}"
            ) from error
    for name in names:
        if not any(fixture.is_named_by(name) for fixture in fixtures):
            raise FixtureError(f"no area or fixture is named {name}; see --list")
    return [f for f in fixtures if not names or any(map(f.is_named_by, names))]


def environment(root: Path) -> dict[str, str]:
    variables = {"ROOT": str(root), "PYTHON": sys.executable}
    for name, value in tomllib.loads((root / "manifest.toml").read_text())["variables"].items():
        variables[name] = Template(value).substitute(variables)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return {**os.environ, **variables, "PATH": path, "LC_ALL": "C"}


@cache
def fixed_addresses() -> list[str]:
    """clang 22 orders the functions in `.pseudo_probe` by where its own heap happens to be."""
    prefix = ["setarch", "--addr-no-randomize"]
    if shutil.which(prefix[0]):
        trial = subprocess.run([*prefix, "true"], capture_output=True, timeout=TIMEOUT)
        if trial.returncode == 0:
            return prefix
    print("warning: setarch failed, so probe binaries may vary between runs", file=sys.stderr)
    return []


def build(fixture: Fixture, root: Path) -> None:
    """Run the recipe in `root`, a copy of the inputs, so that a failure damages nothing."""
    folder = root / fixture.area
    for output in fixture.outputs:
        (folder / output).unlink(missing_ok=True)
    result = subprocess.run(
        [*fixed_addresses(), "bash", "-euxo", "pipefail", "-c", fixture.run],
        cwd=folder,
        env=environment(root),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=TIMEOUT,
    )
    if result.returncode:
        log = result.stdout.decode(errors="replace")
        raise FixtureError(f"{fixture}: the recipe exited with {result.returncode}:\n{log}")
    for output in fixture.outputs:
        if not (folder / output).is_file():
            raise FixtureError(f"{fixture}: the recipe did not write {output}")
        if os.fsencode(root) in (folder / output).read_bytes():
            raise FixtureError(f"{fixture}: {output} holds a path of this machine")


def rebuild(fixtures: list[Fixture], inputs: Path, *, write: bool) -> int:
    """Returns how many outputs came out different."""
    different = 0
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(inputs, Path(scratch).resolve() / "inputs", symlinks=True)
        for fixture in fixtures:
            build(fixture, root)
            changed = []
            for output in fixture.outputs:
                new, old = root / fixture.area / output, inputs / fixture.area / output
                if not old.exists() or old.read_bytes() != new.read_bytes():
                    changed.append(output)
                    if write:
                        old.parent.mkdir(parents=True, exist_ok=True)
                        shutil.copy(new, old)
            verb = "wrote" if write else "differs in"
            print(f"{fixture}: {verb} {', '.join(changed)}" if changed else f"{fixture}: unchanged")
            different += len(changed)
    return different


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="AREA[/NAME]", help="default: all")
    parser.add_argument("--list", action="store_true", help="only say what each fixture is")
    parser.add_argument("--check", action="store_true", help="write nothing; fail on a difference")
    parser.add_argument("--inputs", type=Path, default=INPUTS, help="default: tests/inputs")
    args = parser.parse_args()
    try:
        fixtures = read_fixtures(args.inputs, args.names)
        if args.list:
            print(*(f"{fixture}: {fixture.about}" for fixture in fixtures), sep="\n")
            return 0
        different = rebuild(fixtures, args.inputs, write=not args.check)
    except (FixtureError, subprocess.TimeoutExpired) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 1 if args.check and different else 0


if __name__ == "__main__":
    sys.exit(main())
