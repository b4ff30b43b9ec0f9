"""Ask llvm-profgen about seeded random inputs. Usage: PROFGEN OUTPUT"""

import json
import lzma
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from random import Random

FIXTURES = Path("../profgen")
UNIQUE = ".__uniq.26267048767521081047744692097241227776"
RAW = ["--csspgo-preinliner=0", "--gen-cs-nested-profile=0", "--csprof-merge-cold-context=0"]
OUTSIDE = 0x7F00_0000_1000
POISON = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"}
REPORTED = re.compile(r"\S+ of samples are from ranges that \w+ \w+|\S+x more samples")

# Each function, with the calls that the binary has in it. A profile may have others too.
LINE_CALLS = {
    "run": [("3", "scan")],
    "scan": [("3", "blend")],
    "blend": [("1", "clamp"), ("4", "clamp")],
    "clamp": [("2", "report")],
    "unused": [("0", "clamp")],
    "report": [],
    "absent": [],
}
SCAN, BLEND, CLAMP = (f"_ZL{len(name)}{name}j{UNIQUE}" for name in ("scan", "blend", "clamp"))
PROBE_CALLS = {
    "run": [("5", SCAN)],
    SCAN: [("5", BLEND)],
    BLEND: [("2", CLAMP), ("5", CLAMP)],
    CLAMP: [("3", "report")],
    "unused": [("2", CLAMP)],
    "report": [],
    "absent": [],
}
FREE_CALLS = {
    "run": [("2", "nothing"), ("3", "wrapper")],
    "wrapper": [("2", "nothing"), ("3", "store")],
    "nothing": [],
    "store": [],
}


def random_contexts(random, calls):
    """Chains of calls. None has a function twice: there LLVM may read freed memory."""
    contexts = {}
    for _ in range(random.randint(3, 9)):
        function, callers, seen = random.choice(list(calls)), "", set()
        while function not in seen and len(seen) < 5:
            seen.add(function)
            if random.random() < 0.85:
                contexts[callers + function] = calls[function]
            stray = random.choice(["1", "2", "7"]), random.choice(list(calls))
            site, callee = random.choice([*calls[function] * 2, stray])
            function, callers = callee, f"{callers}{function}:{site} @ "
    return contexts


def random_profile(random, calls, probes):
    def count():
        return random.choice([0, 1, 1, 2, 3, 5, 10, 20, 300])

    lines = []
    for context, sites in random_contexts(random, calls).items():
        body = {str(line): count() for line in random.sample(range(1, 8), random.randint(1, 4))}
        targets = {site: f" {callee}:{count()}" for site, callee in sites if random.random() < 0.6}
        body = {site: count() for site in targets} | body
        lines.append(f"[{context}]:{sum(body.values()) + 1}:{random.choice([0, count()])}")
        lines += [f" {site}: {times}{targets.get(site, '')}" for site, times in body.items()]
        lines += [" !CFGChecksum: 7"] * probes + [" !Attributes: 1"] * random.randrange(2)
    return "\n".join(lines) + "\n"


def some(random, share, choices):
    return [
        f"--{flag}={random.choice(v)}" for flag, v in choices.items() if random.random() < share
    ]


def size_flags(random):
    """Every call is cold, so a callee's size alone decides."""
    limit = random.choice([1, random.randrange(60), random.randrange(200)])
    return [
        "--profile-summary-cold-count=9999",
        "--profile-summary-hot-count=9999",
        f"--sample-profile-cold-inline-threshold={limit}",
    ]


def budget_flags(random):
    """Any callee will do, so the order of candidates and the caller's budget decide."""
    return [
        "--sample-profile-cold-inline-threshold=999",
        f"--sample-profile-inline-growth-limit={random.randint(1, 3)}",
        f"--sample-profile-inline-limit-min={random.choice([0, 1, 4, 30, 90])}",
        *some(random, 0.5, {"use-context-cost-for-preinliner": [0]}),
        *some(random, 0.3, {"sample-profile-inline-limit-max": [3, 6, 100]}),
        *some(random, 0.3, {"sort-profiled-scc-member": [0]}),
    ]


def heat_flags(random):
    """Sizes are from 1 to a few hundred, and so are these limits."""
    return [
        f"--sample-profile-hot-inline-threshold={random.choice([0, 1, 1, 2])}",
        f"--csspgo-preinliner-multiplier-for-previous-inlining={random.randint(1, 3)}",
        f"--sample-profile-cold-inline-threshold={random.choice([0, 0, 1, 2, 9])}",
        *some(random, 0.5, {"use-context-cost-for-preinliner": [0]}),
        *some(random, 0.6, {"profile-summary-cold-count": [0, 1, 2, 5]}),
    ]


def trimming_flags(random):
    choices = {
        "csspgo-preinliner": [0],
        "trim-cold-profile": [1],
        "csprof-merge-cold-context": [0, 1],
        "csprof-max-cold-context-depth": [2, 3],
        "profile-summary-hot-count": [5, 12, 23, 304],
        "generate-merged-base-profiles": [1],
        "mark-all-context-preinlined": [0, 1],
        "profile-density-cutoff-hot": [0, 500_000, 900_000, 1_000_000],
        "profile-density-threshold": [1, 5, 20],
    }
    return [*some(random, 0.5, choices), "--show-density"]


def profile_cases(kind, flags_of, count):
    binaries = [
        (FIXTURES / "inline", LINE_CALLS),
        (FIXTURES / "inline-probe", PROBE_CALLS),
        (Path("free"), FREE_CALLS),
    ]
    for seed in range(count):
        random, (binary, calls) = Random(f"{kind} {seed}"), binaries[seed % 3]
        flags = flags_of(random) + some(random, 0.6, {"gen-cs-nested-profile": [0]})
        text = random_profile(random, calls, probes=calls is not LINE_CALLS)
        yield kind, binary, flags, "llvm-sample-profile", text


def recursive_cases(tool, count):
    """Two functions that call each other and themselves. Not those where LLVM reads freed memory,
    which shows as another result once the allocator overwrites what is freed."""
    for seed in range(count):
        random, contexts = Random(f"recursion {seed}"), {}
        for _ in range(random.randint(2, 5)):
            callers = ""
            for function in random.choices("fg", [3, 1], k=random.randint(2, 4)):
                if random.random() < 0.8:
                    contexts.setdefault(callers + function, 2 ** len(contexts))
                callers += f"{function}:{random.randint(1, 3)} @ "
        text = "".join(
            f"[{context}]:{total}:{random.choice([0, 9])}\n 5: 1\n"
            f" !Attributes: {random.choice([0, 0, 2])}\n"
            for context, total in contexts.items()
        )
        flags = ["--gen-cs-nested-profile=0", "--use-context-cost-for-preinliner=0"]
        flags.append(f"--profile-summary-cold-count={random.choice([5, 99])}")
        case = "recursion", Path("free"), flags, "llvm-sample-profile", text
        with suppress(subprocess.SubprocessError):
            if ask(tool, *case, env=POISON, timeout=1) == ask(tool, *case, timeout=1):
                yield case


def damaged(random, sample, addresses):
    """As if records were lost, code elsewhere ran, or the stack walk went astray."""
    *stack, records = sample.strip("\n").split("\n")
    stack = [int(frame, 16) for frame in stack]
    records = [[int(end, 16) for end in record.split("/")[:2]] for record in records.split()]
    for _ in range(random.randrange(4)):
        at, frame = random.randrange(len(records)), random.randrange(len(stack))
        match random.randrange(7):
            case 0 if at:
                del records[at]
            case 1:
                records[at : at + 1] = [OUTSIDE, records[at][1]], [records[at][0], OUTSIDE]
            case 2:
                records[at][random.randrange(2)] = OUTSIDE
            case 3 if frame:
                stack[frame:frame] = [OUTSIDE] * random.randint(1, 2)
            case 4 if frame:
                stack[frame] = random.choice(addresses)
            case 5 if frame:
                del stack[frame]
            case 6:
                stack[0] = random.choice([*addresses, OUTSIDE])
                records[0] = [records[0][0] if stack[0] == OUTSIDE else OUTSIDE, stack[0]]
    lines = [f"\t{frame:16x}" for frame in stack]
    lines.append("".join(f" {source:#x}/{target:#x}/P/-/-/0 " for source, target in records))
    return "\n".join(lines) + "\n"


def trace_cases(kind, names, choices, count):
    for seed in range(count):
        random, name = Random(f"{kind} {seed}"), names[seed % len(names)]
        mmap, *samples = (FIXTURES / f"{name}.stacks.perfscript").read_text().split("\n\n")
        addresses = sorted({int(a, 16) for a in re.findall(r"0x(\w+)/", "".join(samples))})
        chosen = random.sample([sample for sample in samples if sample.strip()], 4)
        text = "".join(f"{random.randint(1, 9)}\n{damaged(random, s, addresses)}" for s in chosen)
        flags = RAW + some(random, 0.25, choices)
        yield kind, FIXTURES / name, flags, "perfscript", f"{mmap}\n{text}"


def cases(tool):
    yield from recursive_cases(tool, 90)
    yield from profile_cases("sizes", size_flags, 60)
    yield from profile_cases("budgets", budget_flags, 60)
    yield from profile_cases("heat", heat_flags, 60)
    yield from profile_cases("trimming", trimming_flags, 45)
    choices = {
        "ignore-stack-samples": [1],
        "compress-recursion": [0, 1, 2],
        "csprof-max-context-depth": [0, 1, 2],
        "update-total-samples": [1],
    }
    yield from trace_cases("lines", ["calls", "inline", "recursion", "cold"], choices, 40)
    choices["max-search-depth"] = [0, 1, 2]
    names = ["calls-probe", "inline-probe", "recursion-probe", "tail-probe"]
    yield from trace_cases("probes", names, choices, 40)


def ask(tool, kind, binary, flags, source, text, env=None, timeout=60):
    Path("in").write_text(text)
    command = [tool, f"--binary={binary}", f"--{source}=in", "--format=text", "--output=out"]
    log = subprocess.run(
        [*command, *flags], capture_output=True, text=True, timeout=timeout, env=env, check=True
    )
    return {
        "kind": kind,
        "binary": str(binary),
        "flags": flags,
        "source": source,
        "input": text,
        "output": Path("out").read_text(),
        "report": log.stdout.splitlines() + REPORTED.findall(log.stderr),
    }


if __name__ == "__main__":
    tool, output = sys.argv[1:]
    answers = [ask(tool, *case) for case in cases(tool)]
    Path(output).write_bytes(lzma.compress(json.dumps(answers, indent=0).encode()))
