"""Point the links of the rule pages at the lines where their functions now are.

A page writes [`name`], [`Class.method`] or [`module.name`]; this rewrites the link definitions
at its end. Run it after moving code. A test fails while a link is stale.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = {"profgen.md": ("addrspace/*.py", "profgen/*.py", "dialect.py")}

_REFERENCE = re.compile(r"\[`([\w.]+)`\](?![(:])")
_DEFINITION = re.compile(r"^\[`[\w.]+`\]: .*\n", re.MULTILINE)


def linked(page: str) -> str:
    """The text of a page, with current link definitions."""
    places: dict[str, list[str]] = {}
    for pattern in PAGES[page]:
        for path in (ROOT / "ref" / "profref").glob(pattern):
            for name, line in _definitions(path):
                for key in (name, f"{path.stem}.{name}"):
                    places.setdefault(key, []).append(f"../{path.relative_to(ROOT)}#L{line}")
    text = _DEFINITION.sub("", (ROOT / "docs" / page).read_text()).rstrip() + "\n\n"
    for name in dict.fromkeys(_REFERENCE.findall(text)):
        if len(places.get(name, ())) != 1:
            raise SystemExit(f"docs/{page}: {name} does not name exactly one definition")
        text += f"[`{name}`]: {places[name][0]}\n"
    return text


def _definitions(path: Path) -> Iterator[tuple[str, int]]:
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node.lineno
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                if isinstance(member, ast.FunctionDef):
                    yield f"{node.name}.{member.name}", member.lineno


if __name__ == "__main__":
    for page in PAGES:
        (ROOT / "docs" / page).write_text(linked(page))
