import pytest

from profref.image.arch import Kind
from profref.image.warnings import binary_warnings
from support.elf_fixtures import FIXTURES, address_of, llvm_listing, open_image


def between_symbols(image, first, end):
    return image.code.between(address_of(image, first), address_of(image, end) - 1)


def test_x86_kinds_follow_the_source():
    image = open_image("sweep")
    instructions = between_symbols(image, "_start", "data")
    start = address_of(image, "_start")
    assert [(i.size, i.kind, i.target) for i in instructions] == [
        *((size, Kind.PLAIN, None) for size in (1, 2, 1, 1, 2, 1, 2, 2, 3)),
        (2, Kind.RETURN, None),
        (2, Kind.PLAIN, None),
        (3, Kind.INDIRECT_JUMP, None),
        (3, Kind.CALL, None),
        (5, Kind.CALL, start),
        (2, Kind.CONDITIONAL, start),
        (6, Kind.CONDITIONAL, start),
        (2, Kind.JUMP, start),
        (2, Kind.PLAIN, None),
    ]


def test_aarch64_kinds_follow_the_source():
    image = open_image("sweep-aarch64")
    start, later = address_of(image, "_start"), address_of(image, "later")
    assert [(i.kind, i.target) for i in image.code.between(0, 2**40)] == [
        (Kind.PLAIN, None),
        (Kind.CALL, start),
        (Kind.CALL, None),
        (Kind.CONDITIONAL, later),
        (Kind.CONDITIONAL, start),
        (Kind.CONDITIONAL, later),
        (Kind.JUMP, later),
        (Kind.INDIRECT_JUMP, None),
        (Kind.RETURN, None),
        (Kind.PLAIN, None),
        (Kind.RETURN, None),
        (Kind.INDIRECT_JUMP, None),
        (Kind.CALL, None),
        *[(Kind.PLAIN, None)] * 4,
    ]
    assert image.code.undecodable(later + 12)


def test_needs_extension_is_what_llvm_cannot_decode():
    image = open_image("sweep-aarch64")
    lines = [line for line in llvm_listing("sweep-aarch64") if isinstance(line, tuple)]
    unknown = {int(address, 16) for address, is_unknown, _ in lines if is_unknown}
    needs_extension = image.code.architecture.needs_extension
    decoded = [instruction.address for instruction in image.code.between(0, 2**40)]
    beyond = [address for address in decoded if needs_extension(image.elf.read(address, 4))]
    assert beyond == [address for address in decoded if address in unknown]
    assert len(beyond) == 7


@pytest.mark.parametrize("name", ["sweep", "gcc"])
def test_each_lookup_on_a_fresh_image(name):
    lines = [line for line in llvm_listing(name) if isinstance(line, tuple)]
    starts = [int(address, 16) for address, unknown, _ in lines if not unknown]
    for address in range(starts[0] - 2, starts[-1] + 12, 1 if name == "sweep" else 7):
        at, before, after = (
            getattr(open_image(name).code, lookup)(address) for lookup in ("at", "before", "after")
        )
        assert (at is not None) == (address in starts)
        assert (before and before.address) == max((s for s in starts if s < address), default=None)
        assert (after and after.address) == min((s for s in starts if s > address), default=None)


def test_what_is_not_code():
    image = open_image("sweep")
    data, overrun = address_of(image, "data"), address_of(image, "overrun")
    assert image.code.at(address_of(image, "_start") - 1) is None
    assert image.code.at(address_of(image, "stub")) is None
    undecodable = [a for a in range(data - 4, overrun + 4) if image.code.undecodable(a)]
    assert undecodable == list(range(data, overrun - 1))


def test_invalid_instructions_are_reported_in_llvms_words():
    llvm = (FIXTURES / "sweep.warnings").read_text().splitlines()
    ours = [f"warning: {notice.text}" for notice in binary_warnings(open_image("sweep"))]
    assert ours == [line for line in llvm if "nvalid instructions" in line]
    assert len(ours) == 2
