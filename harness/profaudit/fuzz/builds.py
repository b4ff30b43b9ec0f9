"""The ways to build a program."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from profaudit.converters import converter
from profaudit.fuzz.dice import Dice
from profaudit.fuzz.programs import FAR_SECTION, Program
from profaudit.fuzz.statements import Feature
from profaudit.fuzz.toolchain import OLDEST_CLANG, Compiler, Toolchain
from profaudit.tools import Tool, execute
from profref.versions import NEWEST

BINARY = "program"
UNOPTIMIZED = "program.unbolted"
LAUNCHER = "launcher"
TRAINING = "training.fdata"

_BUILD_SECONDS = 300
_PROBES = "-fpseudo-probe-for-profiling"
_FLOW_SENSITIVE = "-enable-fs-discriminator"
_BLOCK_SECTIONS = "-fbasic-block-sections=all"
_OLDEST_FOR_COROUTINES = 15
_OLDEST_FOR_FLOW_SENSITIVE = 19
_BEYOND_BRANCH_RANGE = 0x9000000
"""AArch64's `bl` reaches 128 MiB, so the linker adds thunks."""
_OF_PROGRAMS = ("-fPIE", "-pie", "-fno-pie", "-no-pie", "-static")
_OF_LIBRARIES = {"-Wl,-Bsymbolic": 0.3, "-fno-semantic-interposition": 0.3}

Command = tuple[str, ...]


class BuildError(Exception):
    """The compiler, the linker or llvm-bolt could not make this program in this way."""


@dataclass(frozen=True)
class Build:
    compile: Command
    bolt: Command = ()
    """Rewrites UNOPTIMIZED by TRAINING, a profile of it."""
    launcher: Command = ()
    """If BINARY is a shared library, this links LAUNCHER, which runs its `main`."""

    @property
    def has_probes(self) -> bool:
        return _PROBES in self.compile

    def script(self) -> str:
        commands = self.compile, self.bolt, self.launcher
        return "".join(shlex.join(each) + "\n" for each in commands if each)


def choose_build(dice: Dice, program: Program, toolchain: Toolchain, tool: Tool) -> Build:
    """Only builds that the tool's version is meant to read."""
    major = tool.major or NEWEST
    compiler = _compiler(dice, program, toolchain)
    linker = dice.pick({name: {"lld": 6, "bfd": 3}.get(name, 1) for name in compiler.linkers})
    is_for_bolt = not converter(tool.kind).uses_source
    bolts = [each for each in toolchain.bolts if each.major == major or not is_for_bolt]
    is_bolted = bool(bolts) and dice.chance(0.35 if is_for_bolt else 0.08)
    has_relocations = dice.chance(0.85 if is_bolted else 0.6 if is_for_bolt else 0.2)
    flags = [
        *_language(program),
        *_optimization(dice, compiler, toolchain.architecture, linker),
        *(["-g0"] if is_for_bolt else _debug_info(dice, compiler, major)),
        *_linking(dice, program, toolchain.architecture, linker),
        *(["-Wl,-q"] if has_relocations else _folding(dice, linker)),
    ]
    if _PROBES in flags and _FLOW_SENSITIVE in flags:
        is_bolted = False  # llvm-bolt garbles the section when it rewrites such probes.
    if linker == "bfd" and any(FAR_SECTION in flag for flag in flags):
        is_bolted = False  # llvm-bolt 19 cuts a section short if an empty one has its file offset.
    unworkable = tuple(_unworkable(flags, compiler, linker, is_for_bolt))
    flags = [flag for flag in flags if not flag.startswith(unworkable)]
    libraries = ["-lsupc++"] if program.is_cxx and Feature.EXCEPTIONS in program.features else []
    if program.uses_libc and not is_bolted and dice.chance(0.25):
        flags = [flag for flag in flags if flag not in _OF_PROGRAMS]
        flags += ["-fPIC", "-shared", *dice.some(_OF_LIBRARIES)]
        command = (*compiler.command, *flags, *program.units, *libraries, "-o", BINARY)
        launcher = (*compiler.command, f"./{BINARY}", "-o", LAUNCHER)
        return Build((*toolchain.fixed_addresses, *command), launcher=launcher)
    output = UNOPTIMIZED if is_bolted else BINARY
    command = (*compiler.command, *flags, *program.units, *libraries, "-o", output)
    if not is_bolted:
        return Build((*toolchain.fixed_addresses, *command))
    rewrite = (
        bolts[0].optimizer,
        UNOPTIMIZED,
        "-o",
        BINARY,
        *_bolt_flags(dice, is_for_bolt, has_relocations),
    )
    return Build((*toolchain.fixed_addresses, *command), rewrite)


def run(command: Sequence[str], folder: Path) -> None:
    # With this name for it, the temporary folder's own gets into no binary.
    here = {"PWD": "/proc/self/cwd"}
    done = execute(command, timeout=_BUILD_SECONDS, directory=folder, environment=here)
    if not done.succeeded:
        errors = (line for line in done.output.splitlines() if "error" in line.lower())
        raise BuildError(next(errors, f"{shlex.join(command)} {done.describe()}")[:300])


def _unworkable(
    flags: list[str], compiler: Compiler, linker: str, is_for_bolt: bool
) -> Iterator[str]:
    """The starts of the flags that do not go with the rest."""
    if _PROBES in flags:
        yield _BLOCK_SECTIONS  # clang cannot assemble the two together.
    if compiler.clang == OLDEST_CLANG:
        yield "-Wl,--no-rosegment"  # Its lld then fills the end of .eh_frame with traps.
    if linker == "gold" and "-Wl,-q" in flags:
        yield "-Wl,--gc-sections"  # An internal error.
    if linker == "bfd" and not is_for_bolt:
        # That gives `unsorted-sections`, whose effect on contexts has no predictor.
        yield "-Wl,--section-start"


def _compiler(dice: Dice, program: Program, toolchain: Toolchain) -> Compiler:
    able = list(toolchain.compilers)
    if Feature.COROUTINES in program.features:
        able = [each for each in able if (each.clang or NEWEST) >= _OLDEST_FOR_COROUTINES] or able
    return dice.pick({each: 6 if each is able[0] else 1.5 - bool(each.clang) / 2 for each in able})


def _language(program: Program) -> list[str]:
    flags = ["-w", "-fno-stack-protector", "-fno-builtin"]
    if not program.is_cxx:
        return flags
    throws = Feature.EXCEPTIONS in program.features
    return [*flags, "-std=c++20", "-fno-rtti", *([] if throws else ["-fno-exceptions"])]


def _optimization(dice: Dice, compiler: Compiler, architecture: str, linker: str) -> list[str]:
    level = dice.pick({"-O0": 1.5, "-O1": 1.5, "-O2": 4, "-O3": 2, "-Os": 1.5})
    chances = {"-fno-optimize-sibling-calls": 0.15, "-ffunction-sections": 0.5}
    if dice.chance(0.85):
        chances |= {"-fno-omit-frame-pointer": 1, "-mno-omit-leaf-frame-pointer": 0.7}
    if architecture == "x86_64":
        chances |= {"-fcf-protection": 0.1, "-fno-plt": 0.1, "-mavx2": 0.1}
    else:
        protection = dice.choice(["pac-ret", "pac-ret+leaf", "bti", "standard"])
        chances |= {"-mno-outline-atomics": 1, f"-mbranch-protection={protection}": 0.35}
        chances["-march=armv8.3-a"] = 0.08
    if not compiler.clang:
        # Left alone, gcc gives link-time symbols random names.
        chances |= {"-flto -frandom-seed=1": 0.15, "-freorder-blocks-and-partition": 0.3}
    else:
        chances["-Oz" if architecture == "x86_64" else "-Oz -moutline"] = 0.06
        if linker == "lld":
            chances[dice.choice(["-flto=thin", "-flto=full"])] = 0.25
        if architecture == "x86_64":
            chances[dice.pick(_SPLITTING)] = 0.15 * (compiler.clang >= _OLDEST_FOR_FLOW_SENSITIVE)
    return [level, *" ".join(dice.some(chances)).split()]


_SPLITTING = {
    _BLOCK_SECTIONS: 1.0,
    "-mllvm -hot-cold-split": 1.0,
    "-fsplit-machine-functions -mllvm -mfs-split-ehcode": 1.0,
    "-mllvm -enable-partial-inlining": 0.5,
}


def _debug_info(dice: Dice, compiler: Compiler, major: int) -> list[str]:
    flags = ["-g", dice.choice(["-gdwarf-4", "-gdwarf-5"])]
    if not compiler.clang:
        return [*flags, "-fdebug-prefix-map=/proc/self/cwd=."]
    chances = {"-gline-tables-only": 0.2, "-funique-internal-linkage-names": 0.25}
    # The encoding of probes has changed, so a tool need not read a newer compiler's.
    if compiler.clang <= major and dice.chance(0.55):
        chances[_PROBES] = 1
    else:
        chances["-fdebug-info-for-profiling"] = 0.8
    if min(compiler.clang, major) >= _OLDEST_FOR_FLOW_SENSITIVE:
        chances[f"-mllvm {_FLOW_SENSITIVE}"] = 0.15
    return [*flags, "-fdebug-compilation-dir=.", *" ".join(dice.some(chances)).split()]


def _linking(dice: Dice, program: Program, architecture: str, linker: str) -> list[str]:
    flags = [f"-fuse-ld={linker}"]
    pie, fixed = ["-fPIE", "-pie"], ["-fno-pie", "-no-pie"]
    if program.uses_libc:
        flags += dice.choices([pie, fixed, ["-fno-pie", "-static"]], [6, 3, 1])[0]
    elif linker != "gold" and dice.chance(0.5):
        flags += ["-nostdlib", *pie, "-Wl,--no-dynamic-linker"]
    else:
        flags += ["-nostdlib", "-fno-pie", "-static"]
    page = dice.choice([4096, 16384, 65536])
    chances = {f"-z,max-page-size={page}": 0.5, "--gc-sections": 0.2, "--build-id": 0.3}
    if linker != "gold":
        chances[dice.choice(["-z,separate-code", "-z,noseparate-code"])] = 0.6
    if linker == "lld":
        chances["--no-rosegment"] = 0.08
    if program.uses_libc:
        chances["-z,now"] = 0.4
    if Feature.FAR_CODE in program.features and linker != "gold":
        far = _BEYOND_BRANCH_RANGE if architecture == "aarch64" else 0x1000000
        chances[f"--section-start={FAR_SECTION}={far:#x}"] = 0.8
    return [*flags, *(f"-Wl,{option}" for option in dice.some(chances))]


def _folding(dice: Dice, linker: str) -> list[str]:
    folds = linker != "bfd" and dice.chance(0.35)
    return ["-ffunction-sections", "-Wl,--icf=all"] if folds else []


def _bolt_flags(dice: Dice, is_for_bolt: bool, has_relocations: bool) -> list[str]:
    chances = {
        "--enable-bat" if is_for_bolt else "--update-debug-sections": 1,
        f"--reorder-blocks={dice.pick({'ext-tsp': 4, 'reverse': 1, 'normal': 1})}": 0.9,
        "--split-functions --split-all-cold": 0.7,
        "--split-eh": 0.3,
        "--reorder-functions=exec-count": 0.4 * has_relocations,
        "--icf": 0.15,
        f"--lite={dice.randrange(2)}": 0.4,
        "--peepholes=all": 0.1,
        "--use-old-text": 0.1,
    }
    fixed = [f"--data={TRAINING}", "--no-huge-pages", "--no-threads"]
    return [*fixed, *" ".join(dice.some(chances)).split()]
