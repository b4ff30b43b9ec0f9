"""The ledger of known divergences: one TOML file each, named after its id. See docs/ledger.md."""

from profaudit.findings.ledger import COMMANDS, MEASURED, Entry, Reproducer, ledger

__all__ = ["COMMANDS", "MEASURED", "Entry", "Reproducer", "ledger"]
