"""The rules of `llvm-profdata merge --sample` and `merge-fdata`. See docs/merging.md.

A merge adds up its parts, each times its weight. Parts that are not of the same kind, or not of the
same code, have no sum: each such pair is a `Conflict`.
"""

from profref.merge.bolt_yaml import merge_yaml
from profref.merge.counts import merge_aggregates, merge_counters
from profref.merge.fdata import merge_fdata
from profref.merge.parts import Conflict, Merged, Mixture, Part
from profref.merge.samples import merge_samples

__all__ = [
    "Conflict",
    "Merged",
    "Mixture",
    "Part",
    "merge_aggregates",
    "merge_counters",
    "merge_fdata",
    "merge_samples",
    "merge_yaml",
]
