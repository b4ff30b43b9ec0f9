"""Shrink a failing case while the same finding holds. See docs/fuzzing.md."""
