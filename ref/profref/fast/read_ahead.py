"""Parsing a long trace on a second core, while the first counts it."""

from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from profref.diagnostics import Account, Diagnostics, ProfrefError, ResourceError
from profref.fast.parallel import forked_iter
from profref.model.trace import Event

_BATCH = 1000


class _End(NamedTuple):
    """What reading did besides giving events."""

    report: Diagnostics
    error: ProfrefError | None


def read_ahead(events: Iterator[Event], path: Path, diagnostics: Diagnostics) -> Iterator[Event]:
    """The same events, account and error as `events` gives. Its warnings come at the end."""
    batches = forked_iter(_batches(events, diagnostics))
    if batches is None:
        yield from events
        return
    with closing(batches):
        for batch in batches:
            if isinstance(batch, _End):
                break
            yield from batch
        else:
            raise ResourceError(f"{path}: the process that read it died", remedy="free some memory")
    diagnostics.add(batch.report)
    if batch.error:
        raise batch.error


def _batches(events: Iterator[Event], diagnostics: Diagnostics) -> Iterator[list[Event] | _End]:
    """Runs in the forked copy, with its own copy of `diagnostics`."""
    now, before = diagnostics.account, deepcopy(diagnostics.account)
    diagnostics.warnings, diagnostics.on_warning = [], None
    batch: list[Event] = []
    error = None
    try:
        for event in events:
            batch.append(event)
            if len(batch) == _BATCH:
                yield batch
                batch = []
    except ProfrefError as refusal:
        error = refusal
    yield batch
    added = Account(
        read=now.read - before.read,
        dropped=now.dropped - before.dropped,
        tallies=now.tallies - before.tallies,
    )
    yield _End(Diagnostics(added, diagnostics.warnings), error)
