"""Make the fast paths meet their boundaries on small inputs."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from profref.diagnostics import ProfrefError


@contextmanager
def small_sizes(batch_size=3, slot_bits=2):
    sizes = {
        "fast.reading.SHORTEST_FILE": 0,
        "fast.bolt.WORTH_ARRAYS": 0,
        "fast.symbolizing.WORTH_ARRAYS": 0,
        "fast.pairs.SLOT_BITS": slot_bits,
        "fast.pairs.MOST_WAITING": 50,
        "fast.perfdata.BATCH_SIZE": batch_size,
        "fast.perfscript.BLOCK_SIZE": 3000,
        "fast.perfscript.WORTH_FORKING": 0,
        **{f"fast.{each}.SHORTEST_BATCH": 2 for each in ("batch", "perfdata", "perfscript")},
        "fast.parallel.usable_cores": lambda: 2,
        "formats.source.BLOCK_SIZE": 512,
    }
    with ExitStack() as patches:
        for name, size in sizes.items():
            patches.enter_context(patch(f"profref.{name}", size))
        yield


def counted_singly(counter):
    return patch.object(counter, "add", autospec=True, side_effect=counter.add)


def outcome(stage, *arguments):
    """A stage's error; or its value, account, warnings and an excerpt that has thinned."""
    try:
        with patch("profref.model.excerpt.MOST_KEPT", 5):
            staged = stage(*arguments)
    except ProfrefError as error:
        return str(error), error.code
    # A reader is a block ahead of the counter, so the order of their warnings is not fixed.
    staged.diagnostics.warnings.sort(key=lambda notice: notice.code)
    return staged
