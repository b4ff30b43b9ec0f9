"""Random parts of one program, to be merged. They share few names and places, so they overlap."""

import io
import os
import shutil
import zlib

from profref.formats.fdata import write_fdata
from profref.formats.profile import ProfileFormat
from profref.limits import MAX_COUNT
from profref.model import fdata
from profref.model.profile import Attribute, Frame, Location, Profile
from support.sample_profiles import to_bytes

NAMES = ("main", "step", "_Z4workPi", "leaf.__uniq.12", "größe")
KINDS = ("line", "probe", "line-context", "probe-context", "probe-nested")
ROUNDS = range(int(os.environ.get("MERGE_ROUNDS", 1)))


def installed(command, in_ci, others):
    return [*in_ci, *(version for version in others if shutil.which(f"{command}-{version}"))]


PROFDATA = installed("llvm-profdata", (16, 19, 22), (17, 18, 20, 21, 23))
MERGE_FDATA = installed("merge-fdata", (15, 16, 19, 22), (23,))


def count(dice, huge=False):
    if huge and dice.random() < 0.3:
        return dice.randrange(MAX_COUNT // 8, MAX_COUNT + 1)
    return dice.choice([0, dice.randrange(1, 50), dice.randrange(1, 10**6)])


def sample_profile(dice, kind="line", *, huge=False):
    """With indirect calls, and inlinees three deep."""
    probes, contexts, nested = "probe" in kind, "context" in kind, "nested" in kind
    profile = Profile(context_sensitive=contexts, probe_based=probes, preinlined=nested)

    def location():
        return Location(dice.randrange(1, 4), 0 if probes else dice.choice([0, 0, 3, 4097]))

    def fill(function, depth):
        function.total = count(dice, huge)
        function.checksum = zlib.crc32(function.name.encode()) if probes else 0
        if contexts or nested:
            function.attributes = dice.choice([Attribute.NONE, Attribute.WAS_INLINED])
        if nested and depth:
            function.attributes |= Attribute.SHOULD_BE_INLINED
        function.body = {location(): count(dice, huge) for _ in range(3)} | {Location(9): 1}
        place = location()
        for callee in dice.sample(NAMES, dice.randrange(4)):
            function.body.setdefault(place, 0)
            function.calls.setdefault(place, {})[callee] = count(dice, huge)
        for _ in range(0 if contexts or depth == 3 else dice.randrange(depth == 0, 3)):
            fill(function.inlinee(location(), dice.choice(NAMES)), depth + 1)

    for name in dice.sample(NAMES, dice.randrange(1, len(NAMES))):
        callers = [Frame("main", location()) for _ in range(dice.randrange(3) * contexts)]
        function = profile.at((*callers, Frame(name)))
        function.head = count(dice, huge)
        fill(function, 0)
    return profile


def write_sample_profile(path, profile, kind=ProfileFormat.TEXT, **options):
    path.write_bytes(to_bytes(profile, kind, **options))
    return path


def fdata_profile(dice, *, basic=False, loads=False, bolted=False, misses=False):
    def place():
        return fdata.Location(dice.choice(["main", "step/1", "a b", ""]), dice.randrange(3) * 13)

    if basic:
        hits = {place(): 1 + count(dice) for _ in range(8)}
        return fdata.Fdata(hits=hits, basic=True, bolted=bolted)
    branches = {
        fdata.Edge(place(), place()): fdata.Taken(3 + count(dice), dice.randrange(3) * misses)
        for _ in range(20)
    }
    memory = {fdata.Edge(place(), place()): 1 + count(dice) for _ in range(20 * loads)}
    return fdata.Fdata(branches, memory, bolted=bolted)


def write_fdata_profile(path, profile):
    out = io.BytesIO()
    write_fdata(profile, out)
    path.write_bytes(out.getvalue())
    return path


def yaml_text(dice, *, targets=1, old=False):
    """With `targets` above 1, a call instruction may have several. `old` is as LLVM 16 writes."""
    lines = [
        "---\nheader:\n  profile-version: 1\n  binary-name: app\n  binary-build-id: ab12",
        "  profile-flags: [ lbr ]\n  profile-events: ''",
        *([] if old else ["  dfs-order: false\n  hash-func: xxh3"]),
        "functions:",
    ]
    for fid in sorted(dice.sample(range(1, 5), dice.randrange(1, 4))):
        lines.append(f"  - name: f{fid}\n    fid: {fid}\n    hash: 0x{fid}F")
        lines.append(f"    exec: {count(dice)}\n    nblocks: 3\n    blocks:")
        for bid in sorted(dice.sample(range(3), dice.randrange(1, 4))):
            calls = [
                f"{{ off: {offset}, fid: {callee}, cnt: {1 + count(dice)}, mis: 1 }}"
                for offset in dice.sample([2, 7], dice.randrange(3))
                for callee in sorted(dice.sample(range(1, 5), dice.randrange(targets) + 1))
            ]
            successors = [
                f"{{ bid: {each}, cnt: {1 + count(dice)}, mis: {dice.randrange(2)} }}"
                for each in dice.sample(range(3), dice.randrange(1, 3))
            ]
            lines.append(f"      - bid: {bid}\n        insns: {bid + 4}")
            lines += [] if old else [f"        hash: 0x{bid}A"]
            lines.append(f"        exec: {count(dice)}\n        calls: [ {', '.join(calls)} ]")
            lines.append(f"        succ: [ {', '.join(successors)} ]")
    return "\n".join([*lines, "...\n"])
