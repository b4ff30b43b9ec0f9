import re
import runpy

import pytest

from support import ROOT

LINKS = runpy.run_path(str(ROOT / "tools" / "doc_links.py"))


@pytest.mark.parametrize("page", LINKS["PAGES"])
def test_rules_link_to_their_code(page):
    current = LINKS["linked"](page)
    assert (ROOT / "docs" / page).read_text() == current, "run tools/doc_links.py"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
