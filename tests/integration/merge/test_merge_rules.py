"""profref's merges against llvm-profdata and merge-fdata, on random parts.

MERGE_ROUNDS=N tries N times as many. Versions that CI lacks are tried where they are installed.
"""

import random
from dataclasses import replace

import pytest

from profref.diagnostics import Diagnostics
from profref.formats.bolt_yaml import read_yaml_profile
from profref.formats.fdata import read_fdata
from profref.formats.profile import ProfileFormat, as_kept, read_profile
from profref.merge import Part, merge_fdata, merge_samples, merge_yaml
from support import merges, require, run
from support.merges import MERGE_FDATA, PROFDATA, ROUNDS


def formats(kind):
    plain = [ProfileFormat.BINARY] if kind == "line" else []
    return [ProfileFormat.TEXT, ProfileFormat.EXTENSIBLE, *plain]


@pytest.mark.parametrize("huge", [False, True], ids=["small", "saturating"])
@pytest.mark.parametrize("kind", merges.KINDS)
@pytest.mark.parametrize("version", PROFDATA)
def test_sample_profiles_merge_as_in_llvm_profdata(tmp_path, version, kind, huge):
    tool = require(f"llvm-profdata-{version}")
    for round_ in ROUNDS:
        dice = random.Random(f"{version} {kind} {huge} {round_}")
        parts = []
        for number in range(dice.randrange(2, 6)):
            # A binary profile has a summary, which cannot hold a sum past 64 bits.
            stored_as = ProfileFormat.TEXT if huge else dice.choice(formats(kind))
            profile = merges.sample_profile(dice, kind, huge=huge)
            profile.symbols = frozenset(dice.sample(merges.NAMES, 2))
            path = merges.write_sample_profile(tmp_path / str(number), profile, stored_as)
            weight = dice.choice([1, 1, 2, 1000, 2**60 if huge else 7])
            parts.append(Part(str(path), read_profile(path, Diagnostics()), weight))
        wanted = dice.choice(formats(kind))
        md5 = wanted is ProfileFormat.EXTENSIBLE and dice.random() < 0.5
        flags = ["--sample", f"--{wanted}", *["--use-md5"] * md5, "-o", tmp_path / "merged"]
        inputs = [f"--weighted-input={part.weight},{part.name}" for part in parts]
        assert run(tool, "merge", *flags, *inputs).returncode == 0

        merged = merge_samples(parts)
        assert not merged.conflicts
        diagnostics = Diagnostics()
        theirs = read_profile(tmp_path / "merged", diagnostics)
        assert theirs == as_kept(merged.profile, wanted, md5=md5)
        assert huge or not diagnostics.warnings


@pytest.mark.parametrize("version", MERGE_FDATA)
def test_fdata_merges_as_in_merge_fdata(tmp_path, version):
    tool = require(f"merge-fdata-{version}")
    sound = [{}, {"bolted": True}]
    if version >= 22:  # The ledger has what the older ones do with these.
        sound += [{"loads": True, "misses": True}, {"basic": True}]
    for round_ in ROUNDS:
        for kind in sound:
            dice = random.Random(f"{version} {kind} {round_}")
            parts = []
            for number in range(dice.randrange(2, 10)):
                profile = merges.fdata_profile(dice, **kind)
                path = merges.write_fdata_profile(tmp_path / str(number), profile)
                parts.append(Part(str(path), profile, dice.choice([1, 1, 3])))
            inputs = [part.name for part in parts for _ in range(part.weight)]
            assert run(tool, *inputs, "-o", tmp_path / "merged").returncode == 0
            assert read_fdata(tmp_path / "merged") == merge_fdata(parts).profile


@pytest.mark.parametrize("version", sorted(set(MERGE_FDATA) - {19}))  # See merge-yaml-header.
def test_yaml_merges_as_in_merge_fdata(tmp_path, version):
    def by_number(profile):
        return replace(profile, functions=sorted(profile.functions, key=lambda each: each.fid))

    tool = require(f"merge-fdata-{version}")
    for round_ in ROUNDS:
        dice = random.Random(f"{version} {round_}")
        parts = []
        for number in range(dice.randrange(2, 6)):
            path = tmp_path / str(number)
            path.write_text(merges.yaml_text(dice, old=version < 22))
            parts.append(Part(str(path), read_yaml_profile(path)))
        done = run(tool, *(part.name for part in parts), "-o", tmp_path / "merged")
        assert done.returncode == 0, done.stderr
        theirs = read_yaml_profile(tmp_path / "merged")
        assert by_number(theirs) == by_number(merge_yaml(parts).profile)
