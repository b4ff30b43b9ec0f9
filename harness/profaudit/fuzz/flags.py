"""The flags to convert a recording with."""

from profaudit.fuzz.dice import Dice
from profaudit.fuzz.recordings import FIRST_PID, Processes, Recording
from profaudit.truth import Stacks


def profgen_flags(dice: Dice, recording: Recording, has_probes: bool) -> tuple[str, ...]:
    form = dice.pick({"text": 8, "extbinary": 2})
    if dice.chance(0.1):
        counters = {"--use-offset=0": 0.3, "--use-first-loadable-segment-as-base": 0.1}
        flags = ["--skip-symbolization", "--format=text", *dice.some(counters)]
    else:
        flags = [f"--format={form}", *_profile_flags(dice, has_probes)]
        if form == "extbinary":
            flags += dice.some({"--use-md5": 0.2, "--populate-profile-symbol-list": 0.3})
    if recording.sampling.stacks is not Stacks.NONE:
        flags += _context_flags(dice, has_probes)
    return (*flags, *_process_flags(dice, recording))


def perf2bolt_flags(dice: Dice, recording: Recording, architecture: str) -> tuple[str, ...]:
    chances = {
        "--strict=0": 0.15,
        "--impute-trace-fall-through": 0.15,
        f"--max-samples={dice.randint(10, 200)}": 0.04,
    }
    if architecture == "aarch64" and recording.sampling.depth == 1:
        chances["--spe"] = 0.7
    elif dice.chance(0.1):
        chances = {"-nl": 1}
    elif dice.chance(0.15):
        chances["--profile-format=yaml"] = 1
    return (*dice.some(chances), *_process_flags(dice, recording))


def _process_flags(dice: Dice, recording: Recording) -> list[str]:
    has_two = recording.processes not in (Processes.ONE, Processes.AS_RUN)
    has_pids = recording.is_perf_data and has_two
    return [f"--pid={FIRST_PID + dice.randrange(2)}"] if has_pids and dice.chance(0.25) else []


def _profile_flags(dice: Dice, has_probes: bool) -> list[str]:
    chances = {
        "--fill-zero-for-all-funcs": 0.08,
        "--update-total-samples": 0.1,
        "--trim-cold-profile": 0.15,
        f"--profile-summary-cutoff-hot={dice.choice([500000, 900000, 999000])}": 0.1,
        f"--profile-summary-cold-count={dice.choice([0, 10, 100, 1000])}": 0.1,
    }
    if has_probes:
        chances |= {"--use-dwarf-correlation": 0.06, "--load-function-from-symbol=0": 0.1}
        chances["--mark-all-context-preinlined"] = 0.03
    return dice.some(chances)


def _context_flags(dice: Dice, has_probes: bool) -> list[str]:
    if dice.chance(0.08):
        return ["--ignore-stack-samples"]
    chances = {
        f"--compress-recursion={dice.pick({0: 1, 1: 1, 2: 2, 3: 1})}": 0.12,
        f"--csprof-max-context-depth={dice.randint(0, 4)}": 0.08,
        f"--csprof-max-unsymbolized-context-depth={dice.randint(0, 4)}": 0.05,
        f"--csprof-merge-cold-context={dice.randrange(2)}": 0.25,
        f"--csprof-max-cold-context-depth={dice.randint(1, 3)}": 0.1,
        "--generate-merged-base-profiles": 0.08,
        "--gen-cs-nested-profile=0": 0.3,
        "--csspgo-preinliner=0": 0.35,
    }
    if has_probes:
        chances |= {
            "--infer-missing-frames=0": 0.1,
            f"--max-search-depth={dice.randint(0, 3)}": 0.05,
            "--use-context-cost-for-preinliner=0": 0.08,
            "--csspgo-replay-preinline": 0.04,
            f"--sample-profile-hot-inline-threshold={dice.choice([0, 30, 300])}": 0.1,
            f"--sample-profile-cold-inline-threshold={dice.choice([20, 200])}": 0.08,
            f"--sample-profile-inline-limit-max={dice.choice([100, 500])}": 0.06,
        }
    return dice.some(chances)
