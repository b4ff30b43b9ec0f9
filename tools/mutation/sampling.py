"""A seeded sample of the mutants that cosmic-ray's operators can make."""

import ast
import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.operators.provider import OperatorProvider
from cosmic_ray.operators.remove_decorator import RemoveDecorator

from mutation.mutants import PACKAGES, REFERENCE, Change, Mutant

Position = tuple[int, int]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TYPE_NAME = re.compile(r"_?[A-Z][a-z]\w*")
_ENUM_MEMBER = re.compile(r"\w+\.[A-Z][A-Z\d_]+")
_IDENTITY_AS_EQUALITY = re.compile(r".*_(Is_Eq|Eq_Is|IsNot_NotEq|NotEq_IsNot)")
_CACHES = {"cache", "lru_cache"}
_CHECK_ONLY_KEYWORDS = {"dataclass": {"frozen", "slots"}, "zip": {"strict"}}


class Site(NamedTuple):
    """One mutation that an operator offers."""

    rank: str
    file: str
    operator: Any
    occurrence: int
    position: Position


def sample(root: Path, seed: int, size: int) -> tuple[list[Mutant], int]:
    """The mutants of lowest rank that compile, and how many sites there were to choose from.

    A rank is a hash of the seed and the mutated line, so an edit keeps the rest of the sample.
    """
    folder = root / REFERENCE
    paths = (path for package in PACKAGES for path in (folder / package).rglob("*.py"))
    sources = {path.relative_to(folder).as_posix(): path.read_text() for path in paths}
    sites = [site for file, source in sources.items() for site in sites_in(file, source, seed)]
    sites.sort(key=lambda site: site.rank)
    mutants = (mutant_at(site, sources[site.file]) for site in sites)
    return list(islice(filter(None, mutants), size)), len(sites)


def sites_in(file: str, source: str, seed: int) -> Iterator[Site]:
    tree, lines = ast.parse(source), source.splitlines()
    left_out, enum_tests = [*map(_span, _left_out(tree)), *_signatures(tree)], _enum_tests(tree)
    candidates = _candidates(source)
    repeats: Counter[str] = Counter()
    provider = OperatorProvider()
    # The operators with arguments need to be told which variables to tamper with.
    for name in (name for name in provider if not provider[name].arguments()):
        operator = provider[name]()
        skipped = left_out + enum_tests if _IDENTITY_AS_EQUALITY.fullmatch(name) else left_out
        nodes = candidates.get(name.partition("_")[0], candidates[""])
        positions = (start for node in nodes for start, _ in operator.mutation_positions(node))
        for occurrence, position in enumerate(positions):
            if not any(start <= position < end for start, end in skipped):
                key = f"{seed} {file} {name} {lines[position[0] - 1].strip()}"
                repeats[key] += 1
                rank = hashlib.sha256(f"{key} {repeats[key]}".encode()).hexdigest()
                yield Site(rank, file, operator, occurrence, position)


def mutant_at(site: Site, source: str) -> Mutant | None:
    """None if the result is not Python."""
    mutated = mutate_code(source, site.operator, site.occurrence)
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(mutated, site.file, "exec")
    except SyntaxError:
        return None
    if mutated == source:
        return None
    before, after = source.splitlines(), mutated.splitlines()
    if isinstance(site.operator, RemoveDecorator):
        line, new = site.position[0], ""
    else:
        line, new = next((n, text) for n, text in enumerate(after, 1) if text != before[n - 1])
    old = before[line - 1]
    scope, lines = _surroundings(_statements(source), line)
    change = Change(site.file, scope, " ".join(old.split()), " ".join(new.split()))
    return Mutant(site.rank[:8], f"{REFERENCE}/{site.file}", mutated.encode(), lines, change)


def _candidates(source: str) -> dict[str, list[Any]]:
    """The nodes to offer each family of operators. Offering all to all takes many seconds."""
    nodes = list(ast_nodes(get_ast(source)))
    signs = [node for node in nodes if node.type == "operator"]
    return {
        "": nodes,
        "ReplaceBinaryOperator": [sign for sign in signs if sign.value not in "()[]{},.:="],
        "ReplaceComparisonOperator": [node for node in nodes if node.type == "comparison"],
    }


def _left_out(tree: ast.AST) -> Iterator[ast.AST]:
    """Code that says nothing about what the reference computes."""
    for node in ast.walk(tree):
        match node:
            case ast.arg(annotation=ast.expr() as hint) | ast.AnnAssign(annotation=hint):
                yield hint
            case ast.FunctionDef(returns=ast.expr() as hint):
                yield hint
            case ast.Assign(targets=[ast.Name(id=name)]) if _TYPE_NAME.fullmatch(name):
                yield node
            case ast.Assert() | ast.If(test=ast.Name(id="TYPE_CHECKING")):
                yield node
            case ast.Call(func=ast.Name(id=name), keywords=keywords):
                yield from (k for k in keywords if k.arg in _CHECK_ONLY_KEYWORDS.get(name, ()))
        if isinstance(node, ast.ClassDef):
            yield from node.bases


def _signatures(tree: ast.AST) -> Iterator[tuple[Position, Position]]:
    """Decorators that only memoize, and the `*` that makes parameters keyword-only."""
    for node in ast.walk(tree):
        if not isinstance(node, _FUNCTIONS):
            continue
        for decorator in node.decorator_list:
            if ast.unparse(decorator).partition("(")[0] in _CACHES:
                yield (decorator.lineno, 0), _span(decorator)[1]
        if node.args.kwonlyargs:
            before = [*node.args.args, *node.args.defaults]
            start = max((_span(part)[1] for part in before), default=_span(node)[0])
            yield start, _span(node.args.kwonlyargs[0])[0]


def _enum_tests(tree: ast.AST) -> list[tuple[Position, Position]]:
    """Comparisons with a member of an enum, where `is` and `==` are the same."""
    return [
        _span(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        and _ENUM_MEMBER.fullmatch(ast.unparse(node.comparators[0]))
    ]


def _span(node: Any) -> tuple[Position, Position]:
    return (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)


@cache
def _statements(source: str) -> list[ast.stmt]:
    """Each after those that enclose it."""
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]


def _surroundings(statements: list[ast.stmt], line: int) -> tuple[str, range]:
    """The scope at `line`, and the lines of its statement, without any block under that."""
    names, lines = [], range(line, line + 1)
    for node in statements:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        if first <= line <= _span(node)[1][0]:
            if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                names.append(node.name)
            body = getattr(node, "body", None)
            lines = range(first, body[0].lineno if body else _span(node)[1][0] + 1)
    return ".".join(names), lines if line in lines else range(line, line + 1)
