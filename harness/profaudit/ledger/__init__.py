"""The known bugs of the tools: one TOML file each, named after its id. See docs/ledger.md.

Beside them are their predictors. A predictor takes a `Study` and returns None if the bug's trigger
is absent. Otherwise it returns an `Effect`: how the bug alters a stage, or makes the tool fail.
"""

from profaudit.ledger.entries import Entry, Reproducer, ledger

__all__ = ["Entry", "Reproducer", "ledger"]
