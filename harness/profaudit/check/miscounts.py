"""Counts that LLVM gets wrong by policy, as the reference then does. Agreement proves less."""

from collections.abc import Iterator

from profref.diagnostics import Account, Notice

_BY_TALLY = {
    "calls-credited-twice": "call targets are too high by at least {:,} in all, because some "
    "calls are credited twice in a line profile with contexts",
    "lost-after-self-calls": "fall-through edges lack {:,} counts in all, each at the return from "
    "a function's call to itself",
    "invented-self-calls": "fall-throughs into a block that BOLT added read as calls of the "
    "function to itself, {:,} in all",
}


def followed_miscounts(account: Account) -> Iterator[Notice]:
    for tally, text in _BY_TALLY.items():
        if count := account.tallies[tally]:
            yield Notice(tally, f"as in LLVM, {text.format(count)}")
