import pytest

from profref.image.binary import Reading
from profref.image.names import canonical_name, source_function, symbol_function
from profref.image.warnings import binary_warnings
from support.elf_fixtures import address_of, open_image


def spans(image, *names):
    symbols = [symbol for name in names for symbol in image.symbols.named(name)]
    return sorted((symbol.address, symbol.address + symbol.size) for symbol in symbols)


def range_of(image, symbol):
    return image.functions.range_at(address_of(image, symbol))


@pytest.mark.parametrize("name", ["gcc", "gcc-dwarf2", "gcc-split"])
def test_a_cold_part_is_no_entry(name):
    image = open_image(name)
    hot, cold = range_of(image, "second"), range_of(image, "second.cold")
    assert (hot.is_entry, cold.is_entry) == (True, False)
    assert hot.function is cold.function
    assert sorted(hot.function.ranges) == spans(image, "second", "second.cold")


@pytest.mark.parametrize("name", ["dwarf4", "gcc", "split5"])
def test_namesakes_in_another_unit_are_one_function(name):
    image = open_image(name)
    first, second = spans(image, "twin")
    assert image.functions.range_at(first[0]).function.ranges == [first, second]
    assert image.functions.range_at(second[0]).is_entry


def test_a_range_ends_where_its_padding_starts():
    image = open_image("dwarf4")
    ((start, end),) = spans(image, "same_a")
    assert image.functions.range_at(end - 1).start == start
    assert image.functions.range_at(end) is None


def test_all_functions_have_code_and_dwarf():
    functions = open_image("dwarf4").functions
    expected = {"twin", "same_a", "same_b", "run", "complain", "second", "small"}
    assert {function.name for function in functions.all()} == functions.symbol_list() == expected
    assert functions.named("inner") is functions.named("_start") is None


def test_of_folded_functions_the_first_owns_the_code():
    image = open_image("folded")
    assert address_of(image, "same_a") == address_of(image, "same_b")
    # gcc lists a unit's functions last to first.
    assert range_of(image, "same_a").function.name == "same_b"
    assert {"same_a", "same_b"} & image.functions.symbol_list() == {"same_b"}
    assert [notice.text for notice in binary_warnings(image)] == [
        "Duplicated symbol start address at   4001e0 same_b and same_a",
        "Found 1 start addresses with multiple symbols",
    ]


def test_discarded_code_is_nowhere():
    image = open_image("discarded")
    assert image.functions.named("unused") is None
    assert image.frames_at(1) == ()
    assert [frame.function for frame in image.with_discarded.frames_at(1)] == ["unused"]


def test_a_coroutine_is_one_function_entered_at_its_ramp():
    image = open_image("parts-line")
    parts = [range_of(image, f"_Z5countv{suffix}") for suffix in ("", ".resume", ".destroy")]
    assert [(part.function.name, part.is_entry) for part in parts] == [
        ("_Z5countv", True),
        ("_Z5countv", False),
        ("_Z5countv", False),
    ]
    assert image.frames_at(parts[1].start)[0].function == "_Z5countv"
    as_written = open_image("parts-line", reading=Reading(line_name=str))
    assert range_of(as_written, "_Z5countv.resume").function.name == "_Z5countv.resume"


def test_with_probes_symbols_fill_the_gaps_in_dwarf():
    image = open_image("parts-probe")
    bare, cold = range_of(image, "bare_alias"), range_of(image, "bare.cold")
    assert (bare.function.name, bare.is_entry, cold.is_entry) == ("bare", True, False)
    assert bare.function.ranges == spans(image, "bare", "bare.cold")
    assert image.functions.aliases(bare.function) == ["bare_alias"]
    assert image.functions.profile_name(bare.function) == "bare"


@pytest.mark.parametrize("option", ["use_probes", "functions_from_symbols"])
def test_otherwise_they_do_not(option):
    assert range_of(open_image("parts-probe", **{option: False}), "bare") is None


def test_probes_name_a_function_whose_dwarf_lacks_the_linkage_name():
    image = open_image("parts-probe")
    (function,) = (f for f in image.functions.all() if f.name == "count")
    assert image.functions.profile_name(function) == "_Z5countv"
    without_symbols = open_image("parts-probe", functions_from_symbols=False).functions
    assert without_symbols.profile_name(without_symbols.named("count")) == "count"


def test_only_the_unit_of_an_address_is_read():
    image = open_image("dwarf5")
    assert image.frames_at(range_of(image, "small").start)
    assert ["subprograms" in vars(module) for module in image.debug.modules] == [False, True]


@pytest.mark.parametrize(
    ("name", "canonical", "of_symbol", "of_source"),
    [
        ("f.llvm.12", "f", "f", "f.llvm.12"),
        ("f.part.0.llvm.12", "f", "f", "f.part.0.llvm.12"),
        ("f.llvm.12.part.0", "f.llvm.12", "f.llvm.12", "f.llvm.12.part.0"),
        ("f.__uniq.7.llvm.1", "f.__uniq.7", "f.__uniq.7", "f.__uniq.7.llvm.1"),
        ("f.isra.0.cold", "f.isra.0.cold", "f", "f.isra.0.cold"),
        ("f.cold.1", "f.cold.1", "f.cold.1", "f.cold.1"),
        ("f.__uniq.7.resume", "f.__uniq.7.resume", "f.__uniq.7", "f.__uniq.7"),
        ("f.resumed", "f.resumed", "f", "f.resumed"),
    ],
)
def test_suffixes(name, canonical, of_symbol, of_source):
    assert canonical_name(name) == canonical
    assert symbol_function(name) == of_symbol
    assert source_function(name) == of_source
