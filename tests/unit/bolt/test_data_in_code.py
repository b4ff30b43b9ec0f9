"""Which bytes are a function's code, and which are its padding or data."""

from profref.bolt.program.binary import Program
from profref.bolt.program.functions import Function, Functions
from profref.bolt.program.graph import Outline, build_graph
from profref.bolt.program.names import name_symbols
from profref.image.arch import Instruction, Kind
from profref.image.elf import Elf, Machine
from profref.image.symbols import STB_LOCAL, STT_FUNC, STT_NOTYPE, Symbol
from support.bolt import FIXTURES
from support.bolt_tables import NULL, TEXT, Binary


def test_data_at_a_functions_start_is_in_no_block():
    outline = Outline(end=12, labels=(), entries=(8,), landing_pads=(), targets={}, traps=())
    graph = build_graph([Instruction(8, 4, Kind.RETURN, None)], {8: 0}, outline)
    assert [graph.number_at(address) for address in (7, 8, 11, 12)] == [None, 0, 0, None]


def test_one_byte_of_data_may_end_a_stretch_of_code():
    program = Program(Elf(FIXTURES / "arm"))
    start = program.elf.entry
    program._mapping = [start, start + 4], [False, True]
    assert [len(code.data) for code in program.without_islands(start, start + 5)] == [4]


def test_a_function_holds_its_bytes_and_reaches_over_its_padding():
    function = Function(1000, 2, None, ["f"], reach=4)
    functions, addresses = Functions([function]), range(999, 1006)
    assert [a for a in addresses if functions.containing(a)] == [1000, 1001]
    assert [a for a in addresses if functions.reaching(a)] == [1000, 1001, 1002, 1003]


def test_islands_cut_code_at_any_byte():
    program = Program(Elf(FIXTURES / "arm"))
    program._mapping = [2, 5, 6, 7, 8, 20, 22], [False, True, False, False, True, False, True]
    program.code = lambda address, size: range(address, address + size)
    for start in range(1, 24):
        for end in range(start + 1, 25):
            found = list(program.without_islands(start, end))
            code = range(1, 5), range(6, 8), range(20, 22)
            cut = (range(max(start, part.start), min(end, part.stop)) for part in code)
            assert found == [part for part in cut if part]


def test_data_runs_from_its_mapping_symbol_to_the_next_or_to_a_function():
    def local(name, offset, type=STT_NOTYPE):
        return Symbol(name, TEXT + offset, 0, type, STB_LOCAL, 1)

    marks = local("$d", 4), local("$x", 12), local("$d", 16)
    labels = local("early", 0), local("inside", 8), local("f", 20, STT_FUNC), local("late", 24)
    for symbols in [*marks, *labels], [*marks, *labels[1:]]:
        program = Program.__new__(Program)
        program.elf, program.functions = Binary([NULL, *symbols]), []
        program.elf.machine = Machine.AARCH64
        program.symbols = name_symbols(program.elf)
        found = [offset for offset in range(-4, 32, 4) if program.is_island(TEXT + offset)]
        assert found == [4, 8, 16]
