"""Check that a converter turned perf samples into the right profile."""
