"""The HTML report, as headless Chromium lays it out."""

import json
import re
from dataclasses import replace
from html import unescape

import pytest

from profaudit import api
from profaudit.report import html
from support import require, run
from support.gate import PROBE_STACKS

NAME = "<img src=x>&amp;"

MEASURE = """<script>
const all = selector => [...document.querySelectorAll(selector)];
const width = element => element.getBoundingClientRect().width;
document.title = JSON.stringify({
  heading: document.querySelector("h1").innerText,
  shares: all("#fates rect").map(rect => width(rect) / width(rect.parentNode)),
  functions: all("summary code").map(code => code.innerText),
  foreign: all("img, link, iframe, [src], script:not(:last-of-type)").length,
  cut: all(".hot td").filter(cell => cell.scrollWidth > cell.clientWidth).length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
});
</script>"""


def test_the_picture_is_to_scale_and_names_stay_text(tmp_path):
    chromium = require("chromium")
    profile, page = tmp_path / "profile", tmp_path / "report.html"
    profile.write_text(f"{NAME}:9:0\n 1: 9\n_Z3maxIiET_RKS0_:9:0\n 1: 9\n{'x' * 500}:9:0\n 1: 9\n")
    result = api.check(*PROBE_STACKS, profile=profile)
    # A method's own name comes last, so a long name must not be cut.
    result = replace(result, samples=replace(result.samples, hottest={"y" * 200: 1}))
    page.write_text(html.render(result) + MEASURE)

    options = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    done = run(chromium, *options.split(), f"--user-data-dir={tmp_path}/browser", page.as_uri())
    seen = json.loads(unescape(re.search("<title>(.*?)</title>", done.stdout)[1]))

    samples = result.samples
    counts = [samples.used, *samples.dropped.values()]
    assert len(counts) > 1
    assert seen["shares"] == pytest.approx([count / samples.read for count in counts], abs=0.005)
    assert seen["heading"] == "New divergence"
    assert {NAME, "int max<int>(int const&)"} <= set(seen["functions"])
    assert (seen["foreign"], seen["overflow"], seen["cut"]) == (0, 0, 0)
