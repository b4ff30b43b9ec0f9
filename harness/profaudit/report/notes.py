"""The reference's warnings in plain words. The drop-ins print them as LLVM's tools do."""

from collections.abc import Iterable
from dataclasses import replace

from profaudit.text import percent
from profref.diagnostics import Notice

_SHARES = {
    "range-ends-off-branch": "{} of the ranges' weight does not end at a branch",
    "range-outside-functions": "{} of the ranges' weight is in no function, as the PLT is",
    "range-crosses-functions": "{} of the ranges' weight runs from one function into another",
    "impossible-range": "{} of the ranges' weight cannot have run straight, and is not counted",
    "external-leaf": "{} of the samples were taken in a call out of the binary",
    "paired-external": "{} of the branches leave the binary and come back, as a library call does",
    "unpaired-external": "{} of the branches leave or enter the binary alone, as an interrupt does",
    "call-not-on-stack": "{} of the branches are calls that the sampled stack does not show",
    "invalid-return-address": "{} of the call stacks are cut short, most likely by code that has "
    "no frame pointer",
}


def in_plain_words(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    return tuple(dict.fromkeys(map(_plain, notices)))


def _plain(notice: Notice) -> Notice:
    if notice.code not in _SHARES or "part" not in notice.facts:
        return notice
    share = notice.facts["part"] / notice.facts["whole"]
    return replace(notice, text=_SHARES[notice.code].format(percent(share)))
