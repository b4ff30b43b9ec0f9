"""Judge a converter's output by what really ran. docs/truth.md states each relation.

    truth = read_truth(path, binary)
    relations = judge_counters(truth, image, counters)  # Made with COUNTER_FLAGS.
    all(relation.holds for relation in relations)

The expected numbers come from the truth. The image only says what the binary holds: where
instructions, functions and probes are, and what was inlined.
"""

from profaudit.converters.profgen import COUNTER_FLAGS
from profaudit.oracle.counters import judge_counters
from profaudit.oracle.edges import judge_fdata
from profaudit.oracle.entries import judge_entry_counts
from profaudit.oracle.evidence import read_truth
from profaudit.oracle.reference import judge_reference_perf2bolt, judge_reference_profgen
from profaudit.oracle.relation import Relation, Violation

__all__ = [
    "COUNTER_FLAGS",
    "Relation",
    "Violation",
    "judge_counters",
    "judge_entry_counts",
    "judge_fdata",
    "judge_reference_perf2bolt",
    "judge_reference_profgen",
    "read_truth",
]
