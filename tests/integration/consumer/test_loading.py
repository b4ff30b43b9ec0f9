"""Each form of a profile that profref reads goes to the real consumer, which must do as we say."""

import gzip
import re

import pytest

from profaudit.consumer.loading import loading_obstacle
from profaudit.consumer.obstacle import Effect
from profref.diagnostics import Diagnostics
from profref.formats.bolt_yaml import read_bolt_yaml
from profref.formats.fdata import read_fdata
from profref.formats.profile import read_profile
from support import INPUTS, require, run

BOM = "\ufeff".encode()
SAMPLES = b"""\
run:900:1
 7: 150 checksum:110 fibonacci:40
 8: 150
checksum:800:110
 3.1: 300
 4: mix_twice:200
  0: 200
 !Attributes: 1
"""
BRANCHES = b"1 run 0 1 leaf 0 0 5\n1 leaf 0 1 run 0 0 7\n"
LOAD = b"4 run 0 3 [unknown] 8 1\n"
HITS = b"no_lbr cycles:u\n1 run 0 5\n1 leaf 0 7\n"
YAML = (INPUTS / "bolt/walk.yaml").read_bytes()


def saved_otherwise(text):
    """The ways in which any text is changed on its way between machines."""
    first, rest = text.split(b"\n", 1)
    return {
        "as written": text,
        "gzip": gzip.compress(text, mtime=0),
        "utf-16": text.decode().encode("utf-16"),
        "byte order mark": BOM + text,
        "crlf": text.replace(b"\n", b"\r\n"),
        "cr": text.replace(b"\n", b"\r"),
        "no last line end": text[:-1],
        "blank first line": b"\n" + text,
        "blank second line": first + b"\n\n" + rest,
        "blank last line": text + b"\n",
        "spaces as second line": first + b"\n  \n" + rest,
        "space after the first line": first + b" \n" + rest,
        "space after the other lines": first + b"\n" + rest.replace(b"\n", b" \n"),
    }


def cases(forms):
    return pytest.mark.parametrize("data", forms.values(), ids=forms)


@cases(
    saved_otherwise(SAMPLES)
    | {
        f"{old} to {new}": SAMPLES.replace(old.encode(), new.encode(), 1)
        for old, new in [
            ("run", "# made today\nrun"),
            ("run", " # made today\nrun"),
            ("\n 8", "\n  # a remark\n 8"),
            ("\n 8", "\n\t\n 8"),
            (" 8: ", " 8:  "),
            (" 8: ", " 65535: "),
            (" 8: ", " 65536: "),
            (" 8: ", " 0000008: "),
            (" fibonacci", "   fibonacci"),
            (" checksum:110", " :110"),
            (" fibonacci:40", " fibonacci:30 fibonacci:10"),
            (": mix_twice", ":  mix_twice"),
            ("mix_twice", "1234"),
            ("\nchecksum", "\n !Flat\nchecksum"),
            ("\nchecksum", "\n !Flat \nchecksum"),
            ("\nchecksum", "\n\ufeffchecksum"),
            ("Attributes: 1", "Attributes:1 "),
            ("Attributes: 1", "Attributes: 1\n !CFGChecksum: 0"),
        ]
    }
)
def test_clang_reads_a_text_profile_as_we_say(tmp_path, data):
    """llvm-profdata has clang's reader, and writes down what it read."""
    (path := tmp_path / "profile").write_bytes(data)
    (source := tmp_path / "empty.c").touch()
    ours = read_profile(path, Diagnostics()).functions
    effect = None
    if run(
        require("clang-22"), "-O1", "-c", source, f"-fprofile-sample-use={path}", cwd=tmp_path
    ).returncode:
        effect = Effect.REFUSED
    else:
        text = run(require("llvm-profdata-22"), "merge", "--sample", "--text", path).stdout
        (copy := tmp_path / "copy").write_text(text.replace("\ufeff", "?").replace(":  ", ": ?"))
        if read_profile(copy, Diagnostics()).functions != ours:
            effect = Effect.MISREAD
    assert effect_on(path) is effect


@cases(
    saved_otherwise(BRANCHES)
    | {f"basic, {name}": data for name, data in saved_otherwise(HITS).items()}
    | {
        "indented": BRANCHES + b" " + BRANCHES,
        "tab after a line": BRANCHES.replace(b"5\n", b"5\t\n"),
        "joined with a byte order mark": BRANCHES + BOM + BRANCHES,
        "load last": BRANCHES + LOAD,
        "load first": LOAD + BRANCHES,
        "largest count": BRANCHES.replace(b" 5\n", b" %d\n" % (2**63 - 1)),
        "too large a count": BRANCHES.replace(b" 5\n", b" %d\n" % 2**63),
        "bolted": b"boltedcollection\n" + BRANCHES,
        "bolted, with a space": b"boltedcollection \n" + BRANCHES,
        "bolted twice": b"boltedcollection\n" * 2 + BRANCHES,
        "only a header": b"boltedcollection\n",
        "bolted, then basic": b"boltedcollection\n" + HITS,
        "basic, then bolted": HITS.replace(b"\n", b"\nboltedcollection\n", 1),
        "no event": HITS.replace(b" cycles:u", b""),
        "two spaces before the event": HITS.replace(b" c", b"  c"),
    }
)
def test_llvm_bolt_reads_fdata_as_we_say(tmp_path, data):
    (path := tmp_path / "profile").write_bytes(data)
    read_fdata(path)
    assert effect_on(path) is bolt_effect(path)


@cases(
    saved_otherwise(YAML)
    | {
        "no marker": YAML.removeprefix(b"---\n"),
        "crlf after the marker": b"---\n" + YAML[4:].replace(b"\n", b"\r\n"),
        "two events": YAML.replace(b"''", b"'a,b'"),
        "two flags": YAML.replace(b"[ lbr ]", b"[ lbr, memevent ]"),
        "unknown flag": YAML.replace(b"[ lbr ]", b"[ lbr, other ]"),
        "unknown hash": YAML.replace(b"xxh3", b"md5"),
    }
)
def test_llvm_bolt_reads_yaml_as_we_say(tmp_path, data):
    (path := tmp_path / "profile").write_bytes(data)
    read_bolt_yaml(path)
    assert effect_on(path) is bolt_effect(path)


def effect_on(path):
    obstacle = loading_obstacle(path)
    return obstacle.effect if obstacle else None


def bolt_effect(path):
    command = INPUTS / "bolt/walk", "--data", path, "-o", path.with_name("out")
    result = run(require("llvm-bolt-22"), *command, errors="replace")
    if result.returncode:
        return Effect.REFUSED
    stop = re.search(r"invalid profile data detected at line (\d+)", result.stderr)
    unread = path.read_bytes().split(b"\n")[int(stop[1]) - 1 :] if stop else []
    return Effect.READ_IN_PART if b"".join(unread).strip() else None
